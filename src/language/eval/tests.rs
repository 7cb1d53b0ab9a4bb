//! Tests the values, errors and limits of full evaluation.

use super::*;
use crate::base::diagnostic::Source;
use crate::codegen::project::tests::{in_memory, lines};
use crate::language::syntax::parse_expression;

/// The value of `text` as JSON, or its error, in a project of `files` and with a limit of `steps`.
fn evaluate_with(files: &[(&str, &str)], steps: u64, text: &str) -> String {
    let project = in_memory(files).unwrap();
    let mut evaluator = Evaluator::new(project.world(), project.root());
    evaluator.steps_left.set(steps);
    evaluator.bind("global", Value::object([("region", Value::from("eu")), ("none", Value::NULL)]));
    let value = parse_expression(&Source::new("e", text)).and_then(|expr| evaluator.evaluate(&expr));
    value.map_or_else(|error| lines(&error.into()), |value| value.to_json().unwrap())
}

fn evaluate(text: &str) -> String {
    evaluate_with(&[], MAX_STEPS, text)
}

#[test]
fn values_are_those_of_terramate() {
    for (text, expected) in [
        ("0.1 + 0.2", "0.3"),
        ("2 + 3 * 4 % 5 - -1", "5"),
        (r#""1" + 1"#, "2"),
        (r#"1 == "1""#, "false"),
        (r#""e\u0301" == "\u00e9""#, "true"),
        (r#"true ? 1 : "a""#, r#""1""#),
        ("true ? 1 : global.missing", "1"),
        (r#"true ? 1 : "a${global.missing}""#, r#""1""#),
        (r#"true ? [1] : ["a", "b"]"#, r#"["1"]"#),
        (r#"[1, 2]["1"]"#, "2"),
        ("{ a = 1, a = 2, (global.region) = 3, null = 4 }", r#"{"a":2,"eu":3,"null":4}"#),
        ("[for k, v in { b = 1, a = 2 } : k]", r#"["a","b"]"#),
        (r#"{ for v in ["a", "b", "a"] : v => 1... }"#, r#"{"a":[1,1],"b":[1]}"#),
        ("[{ a = [1, 2] }, { a = [3, 4] }].*.a.0", "[1,3]"),
        ("[{ a = [1, 2] }, { a = [3, 4] }].*.a[0]", "[1,2]"),
        ("[global.none[*], global.region[*]]", r#"[[],["eu"]]"#),
        (r#""%{ for i, v in [true, 2] ~} ${i}=${v},%{ endfor }""#, r#""0=true,1=2,""#),
        (r#""${[1]}""#, "[1]"),
        ("tm_max([1, 5, 2]...)", "5"),
        ("tm_try(global.missing, [][0], 3)", "3"),
        ("[tm_can(global.region), tm_can(global.none.a)]", "[true,false]"),
        (r#"tm_ternary(false, global.missing, "any type")"#, r#""any type""#),
    ] {
        assert_eq!(evaluate(text), expected, "{text}");
    }
}

#[test]
fn errors_point_at_their_cause() {
    let texts = [
        "global.regoin",
        "globals.region",
        r#"global["regoin"]"#,
        "upper(global.region)",
        "tm_uper(1)",
        "tm_upper([])",
        r#""a${global.none}""#,
        "true ? 1 : [1]",
        "false && global.missing",
        "[1][2]",
        "{ global.region = 1 }",
        r#"{ for v in [1, 2] : "k" => v }"#,
        "[for v in 1 : v]",
        r#"tm_hcl_expression("a")"#,
    ];
    insta::assert_snapshot!(texts.map(evaluate).join("\n"), @r#"
    e:1:8: `global.regoin` is not defined [did you mean `region`?]
    e:1:1: there is no variable `globals` here [did you mean `global`?]
    e:1:8: there is no key "regoin" [did you mean `region`?]
    e:1:1: there is no function `upper` [did you mean `tm_upper`?]
    e:1:1: there is no function `tm_uper` [did you mean `tm_upper`?]
    e:1:10: `tm_upper`: cannot convert this tuple to string
    e:1:5: null cannot be part of a string
    e:1:1: the two results of this conditional have no common type [`tm_ternary(condition, a, b)` allows different types]
    e:1:17: `global.missing` is not defined
    e:1:5: there is no element 2 in a list of 1
    e:1:3: this key is ambiguous [put it in parentheses to use its value, or in quotes to use it as a name]
    e:1:21: two elements give the key "k" [put `...` after the value to group them]
    e:1:11: `for` needs a collection, but this is a number
    e:1:1: `tm_hcl_expression` works only in the `content` of `generate_hcl`
    "#);
}

#[test]
fn a_limit_is_not_caught_by_try() {
    let loops = "tm_try([for a in tm_range(100) : [for b in tm_range(100) : 1 if false]], 0)";
    assert!(evaluate_with(&[], 1_000, loops).contains("takes too long"));
    assert!(evaluate_with(&[], 100_000, loops).starts_with("[[],"));
}

#[test]
fn the_step_limit_keeps_its_kind_through_calls_and_templates() {
    let project = in_memory(&[("t", "%{ for n in range(1000) }${n}%{ endfor }")]).unwrap();
    let mut evaluator = Evaluator::new(project.world(), project.root());
    evaluator.steps_left.set(1_000);
    let expr = parse_expression(&Source::new("e", r#"tm_templatefile("t", {})"#)).unwrap();
    assert!(is_too_long(&evaluator.evaluate(&expr).unwrap_err()));
}

#[test]
fn a_template_file_that_includes_itself_ends_in_an_error() {
    let endless =
        || evaluate_with(&[("t", r#"a${templatefile("t", {})}"#)], MAX_STEPS, r#"tm_templatefile("t", {})"#);
    let found = std::thread::Builder::new().stack_size(16 << 20).spawn(endless).unwrap().join().unwrap();
    assert!(found.contains("nested too deeply") && found.len() < 1_000, "{found}");
}

#[test]
fn a_template_file_may_recurse_until_a_condition_fails() {
    let files = [("t", r#"${n}%{ if n > 0 }${templatefile("t", { n = n - 1 })}%{ endif }"#)];
    assert_eq!(evaluate_with(&files, MAX_STEPS, r#"tm_templatefile("t", { n = 3 })"#), r#""3210""#);
}

#[test]
fn a_shared_value_costs_every_stack_the_same_steps() {
    let expr = parse_expression(&Source::new("e", "[for n in [1, 2, 3] : \"${n}${region}\"]")).unwrap();
    let definition =
        Definition::new("global", vec!["a".into()], expr.span.clone(), Assigned::Expression(expr));
    let steps = ["eu", "eu", "us", "us"].map(|region| {
        let mut evaluator = Evaluator::without_functions();
        evaluator.bind("region", region.into());
        definition.evaluate(&mut evaluator).unwrap();
        MAX_STEPS - evaluator.steps_left.get()
    });
    assert!(steps[0] > 10 && steps == [steps[0]; 4], "{steps:?}");
}

#[test]
fn an_experiment_may_be_named_twice() {
    let root = "terramate {\n  config {\n    experiments = [\"tmgen\", \"tmgen\"]\n  }\n}\n";
    assert!(in_memory(&[("root.tm", root)]).unwrap().world().experiment_enabled("tmgen"));
}
