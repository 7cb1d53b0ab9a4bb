//! Tests that evaluation with unknown values keeps what is known, and never rules out the real result.

use super::Dialect;
use crate::base::diagnostic::{Result, Source, Span};
use crate::language::eval::Evaluator;
use crate::language::syntax::{Call, Name, Step, parse_expression};
use crate::language::value::{Text, Value};

/// A language whose variables are `a`, `b` and so on.
struct Variables(Vec<Value>);

impl Dialect for Variables {
    fn variable<'s>(
        &self,
        _: &Evaluator,
        name: &Name,
        steps: &'s [Step],
        _: &Span,
    ) -> Result<(Value, &'s [Step])> {
        Ok((self.0[usize::from(name.as_bytes()[0] - b'a')].clone(), steps))
    }

    fn call(&self, _: &Evaluator, _: &Call, _: &[Value], _: &Span) -> Result<Option<Value>> {
        Ok(None)
    }
}

fn evaluate(code: &str, variables: Vec<Value>) -> Value {
    let expr = parse_expression(&Source::new("e", code)).unwrap();
    Evaluator::without_functions().for_dialect(&Variables(variables)).evaluate(&expr).unwrap()
}

#[test]
fn what_is_known_of_a_string_survives() {
    for (code, expected) in [
        (r#""x/${a}/y""#, "x/*/y"),
        (r#"a ? "x" : "y""#, "x y"),
        (r#"upper(a ? "x" : "y")"#, "X Y"),
        (r#"join("/", ["x", a, 1 + 2])"#, "x/*/3"),
        (r#"format("%s-%03d-%s", a, 7, b)"#, "*-007-p *-007-q"),
        (r#"{ p = "x", q = "y", r = "z" }[b]"#, "x y"),
        (r#"{ p = "x", q = "y" }[a]"#, "x y"),
        (r#"merge({ id = a }, { name = "n" }).name"#, "n"),
        (r#"merge({ name = "n" }, a).name"#, "* n"),
        (r#"[for it in a : "x/${it}"][0]"#, "x/*"),
        (r#"try({ p = "x" }[b], "fallback")"#, "fallback x"),
        (r#"try({ p = "x", q = "y" }[b], "fallback")"#, "x y"),
        (r#"{ good = "x", bad = {}.missing }.good"#, "x"),
        (r#"dirname("${a}/x/y")"#, "*/x"),
        (r#"b == "r" ? "x" : "y""#, "y"),
        (r#"{ it = a } == null"#, "false"),
        (r#"md5(a)"#, "*"),
    ] {
        let variables = vec![Value::unknown(), Value::one_of(["p".into(), "q".into()])];
        let texts: Vec<_> = evaluate(code, variables).texts().iter().map(Text::to_string).collect();
        assert_eq!(texts.join(" "), expected, "{code}");
    }
}

/// A random expression that builds a string from the string `a`, the list `b` and the map `c`.
fn random_string_expression(random: &mut fastrand::Rng, depth: usize) -> String {
    if depth == 0 {
        return random.choice([r#""p""#, r#""q""#, r#""""#, "a"]).unwrap().to_owned();
    }
    let [x, y, z] = [(); 3].map(|()| random_string_expression(random, depth - 1));
    let list = match random.usize(..6) {
        0 => "b".to_owned(),
        1 => format!("concat([{y}], b)"),
        2 => format!("[for it in b : \"${{it}}-\" if it != {y}]"),
        3 => format!("flatten([[{y}], b])"),
        4 => format!("compact([{y}, {z}])"),
        _ => format!("formatlist(\"%s%s\", b, {y})"),
    };
    let map = match random.usize(..4) {
        0 => "c".to_owned(),
        1 => format!("merge(c, {{ p = {y} }})"),
        2 => format!("{{ p = {y}, ({z}) = \"r\" }}"),
        _ => format!("{{ for key, it in c : key => {y} }}"),
    };
    match random.usize(..11) {
        0 => format!("\"${{{x}}}/${{{y}}}\""),
        1 => format!("({x} == {y} ? {z} : \"r\")"),
        2 => format!("upper({x})"),
        3 => format!("format(\"%s.%s\", {x}, {y})"),
        4 => format!("join({x}, {list})"),
        5 => format!("try({map}[{x}], \"none\")"),
        6 => format!("lookup({map}, {x}, \"none\")"),
        7 => format!("coalesce({x}, {y}, \"none\")"),
        8 => format!("try({list}[1], \"none\")"),
        9 => format!("(length({map}) > 1 ? {x} : \"few\")"),
        _ => format!("(can({map}[{x}]) ? \"yes\" : \"no\")"),
    }
}

#[test]
fn whatever_a_run_gives_is_among_the_possibilities() {
    let mut random = fastrand::Rng::with_seed(33);
    let json = |text: &str| evaluate(text, Vec::new());
    let pools = [
        [r#""p""#, r#""q""#, r#""""#].map(json),
        [r#"["p"]"#, r#"["q", "p"]"#, r#"["", "r", "p"]"#].map(json),
        [r#"{ p = "q" }"#, r#"{ q = "", r = "p" }"#, r#"{}"#].map(json),
    ];
    for _ in 0..3000 {
        let depth = random.usize(1..3);
        let code = random_string_expression(&mut random, depth);
        let real: Vec<Value> = pools.iter().map(|pool| random.choice(pool).unwrap().clone()).collect();
        let partly_unknown = real.iter().zip(&pools).map(|(value, pool)| match random.usize(..3) {
            0 => Value::unknown(),
            1 => Value::one_of([value.clone(), random.choice(pool).unwrap().clone()]),
            _ => value.clone(),
        });
        let possible = evaluate(&code, partly_unknown.collect()).texts();
        if let Some(result) = evaluate(&code, real.clone()).as_str() {
            assert!(
                possible.iter().any(|text| text.may_equal(&result.into())),
                "{code} is {result:?}: {possible:?}"
            );
        }
    }
}
