//! Tests parsing, syntax errors, layout and printing, by cases and on random input.

use fastrand::Rng;

use super::*;
use crate::base::diagnostic::{Result, Source};
use crate::language::eval::Evaluator;
use crate::language::value::{Number, Value};

const SAMPLES: [&str; 6] = [
    include_str!("../../../fixtures/language/folding/stack.tm.hcl"),
    include_str!("../../../fixtures/language/strings/stack.tm.hcl"),
    include_str!("../../../fixtures/language/lists/stack.tm.hcl"),
    include_str!("../../../fixtures/language/blocks/stack.tm.hcl"),
    include_str!("../../../fixtures/meaning/stack.tm.hcl"),
    include_str!("../../../fixtures/preserved/stack.tm.hcl"),
];

fn parse(text: &str) -> Result<Body> {
    parse_body(&Source::new("f", text))
}

#[track_caller]
fn value(text: &str) -> Value {
    let body = parse(&format!("x = {text}\n")).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    Evaluator::without_functions().evaluate(&body.attributes[0].value).unwrap()
}

/// One case for each rule of the mask: hcl-edit alone refuses or misreads these.
#[test]
fn valid_text_is_read_as_hcl_reads_it() {
    for (text, json) in [
        ("{for k in [\"a\"] : k => true\n? 1 : 2}", r#"{"a":1}"#),
        ("(!\ntrue)", "false"),
        ("[for\r\nv in [1] : v]", "[1]"),
        ("{a=1,a=2}", r#"{"a":2}"#),
        ("{a=[1]==[] ? 1 : null\n(\"k\")=2}", r#"{"a":null,"k":2}"#),
        ("{a=[1]\n-1=2}", r#"{"-1":2,"a":[1]}"#),
        ("{a: true ? 1 : 2 # comment\n b: 3}", r#"{"a":1,"b":3}"#),
        ("-[1][0]", "-1"),
        ("<<E\nE x\nE", r#""E x\n""#),
        ("[<<E\nE\n,<<E\na\nE\n]", r#"["","a\n"]"#),
        ("<<-E\n    a\n\n  %{ if true }b%{ endif }\n  E", r#""  a\n\nb\n""#),
        ("<<E\na\n ${~ 1 ~} \n b\nE", r#""a\n1 b\n""#),
        ("\"%{if true}a\\nb%{endif}\"", r#""a\nb""#),
        ("[for for in [1] : \"a${for }\"]", r#"["a1"]"#),
        ("\"$$${a} %%{b} $$ \\u00e9\"", r#""$${a} %{b} $$ é""#),
        ("[1.e3, 18446744073709551617, [5, 6].01]", "[1000,18446744073709551617,6]"),
        ("{ͺ=1}.ͺ", "1"),
        ("1 /* a\rb */ + 2", "3"),
    ] {
        assert_eq!(value(text).to_json().unwrap(), json, "{text:?}");
    }
    assert!(matches!(parse("x = -1[*]").unwrap().attributes[0].value.kind, ExprKind::Unary(..)));
    assert_eq!(&*parse("\u{feff}x = <<E\nno final newline\nE").unwrap().attributes[0].name, "x");
}

#[test]
fn invalid_text_gets_an_error_in_its_own_terms() {
    let texts = [
        "x = {a = 1 b = 2}",
        "x = {a\n}",
        "x = {a = }",
        "x = {for = 1}",
        "x = [for]",
        "x = [for a inb : a]",
        "x = [for a in b : a iftrue]",
        "x = [,]",
        "x = [1 2]",
        "x = f(1,,)",
        "x = 1.5.2",
        "x = a.0.1",
        "x = a.*.b.*.c",
        "x = a[\n*]",
        "x = a.\nb",
        "x = [1] +\n2",
        "x = 1 +",
        "x = a ? b\n",
        "x = \"a\nb\"",
        "x = \"\\q\"",
        "x = \"${}\"",
        "x = \"${a, b}\"",
        "x = \"%{ if a }\"",
        "x = \"%{ endif }\"",
        "x = \"%{ while a }\"",
        "x = 'a'",
        "x = <<E\ntext\n",
        "x = 1\nx = 2",
        "x = 1 y = 2",
        "x",
        "b {\n  x = (1\n}",
        "b {\n",
        "}",
        "b \"${a}\" {}",
        "/* open",
    ];
    let errors = texts.map(|text| format!("{text:?}\n    {}", parse(text).expect_err(text)));
    insta::assert_snapshot!(errors.join("\n"), @r#"
    "x = {a = 1 b = 2}"
        f:1:14: expected a comma or a new line between the object's items, found `=`
    "x = {a\n}"
        f:1:7: expected `=` after the key, found the end of the line
    "x = {a = }"
        f:1:10: expected a value, found `}`
    "x = {for = 1}"
        f:1:10: expected a variable name after `for`, found `=`
    "x = [for]"
        f:1:9: expected a variable name after `for`, found `]`
    "x = [for a inb : a]"
        f:1:12: expected `in`, found `inb`
    "x = [for a in b : a iftrue]"
        f:1:23: expected `if`, found `iftrue`
    "x = [,]"
        f:1:6: expected an expression, found `,`
    "x = [1 2]"
        f:1:8: expected `,` or `]`, found `2`
    "x = f(1,,)"
        f:1:9: expected an expression, found `,`
    "x = 1.5.2"
        f:1:5: a number is required, and "1.5.2" is not one
    "x = a.0.1"
        f:1:7: indexes after dots cannot be chained; write `[0][1]`
    "x = a.*.b.*.c"
        f:1:10: `.*` cannot follow `.*`
    "x = a[\n*]"
        f:1:7: expected `[*]` on one line, found the end of the line
    "x = a.\nb"
        f:1:7: an attribute cannot go on after the end of its line
    "x = [1] +\n2"
        f:1:10: an attribute cannot go on after the end of its line
    "x = 1 +"
        f:1:8: the text ends too soon
    "x = a ? b\n"
        f:1:10: expected `:`, found the end of the line
    "x = \"a\nb\""
        f:1:5: this string is not closed on its line
    "x = \"\\q\""
        f:1:6: this is not a valid escape
    "x = \"${}\""
        f:1:8: expected an expression, found `}`
    "x = \"${a, b}\""
        f:1:9: expected `}`, found `,`
    "x = \"%{ if a }\""
        f:1:6: this directive has no matching `%{ endif }`
    "x = \"%{ endif }\""
        f:1:6: this directive closes nothing
    "x = \"%{ while a }\""
        f:1:9: expected `if`, `else`, `endif`, `for` or `endfor`, found `while`
    "x = 'a'"
        f:1:5: strings take double quotes
    "x = <<E\ntext\n"
        f:1:5: this `<<E` is never closed
    "x = 1\nx = 2"
        f:2:1: `x` is set twice in this block
    "x = 1 y = 2"
        f:1:7: expected a new line, found `y`
    "x"
        f:1:2: the text ends too soon
    "b {\n  x = (1\n}"
        f:2:7: this `(` is never closed
    "b {\n"
        f:1:3: this `{` is never closed
    "}"
        f:1:1: this `}` closes nothing
    "b \"${a}\" {}"
        f:1:4: a label must be plain text; `tm_dynamic` can compute labels
    "/* open"
        f:1:1: this comment is never closed
    "#);
}

#[test]
fn nesting_has_a_limit() {
    let depth = 5_000;
    let deep = move || {
        [
            format!("x = {}{}", "[".repeat(depth), "]".repeat(depth)),
            format!("x = {}1", "!".repeat(depth)),
            format!("x = 1{}", "+1".repeat(depth)),
            format!("x = a{}", "[*]".repeat(depth)),
            format!("x = \"{}{}\"", "%{if a}".repeat(depth), "%{endif}".repeat(depth)),
            format!("{}{}", "b {\n".repeat(depth), "}\n".repeat(depth)),
        ]
        .map(|text| parse(&text).unwrap_err().message.clone())
    };
    for message in std::thread::Builder::new().stack_size(16 << 20).spawn(deep).unwrap().join().unwrap() {
        assert!(message.contains("the limit is"), "{message}");
    }
}

#[test]
fn only_comments_may_hold_bytes_that_are_not_utf8() {
    let original = b"# caf\xe9 \x1a\nx=1\n";
    let source = decode("f", original.to_vec()).unwrap();
    assert_eq!(encode_like(original, format(&source.text).unwrap()), b"# caf\xe9 \x1a\nx = 1\n");
    let error = decode("f", b"\nx = \"caf\xe9\"".to_vec()).err().unwrap();
    assert_eq!(error.to_string(), "f:2:9: the byte 0xE9 is not UTF-8");
    assert!(decode("f", b"\xff\xfe#\0".to_vec()).err().unwrap().hint.as_ref().unwrap().contains("UTF-16"));
    for without_mark in [&b"x\0 \0=\0"[..], b"#\0\n\0x\0", b"\0#\0\n"] {
        let error = parse_file("f", without_mark.to_vec()).err().unwrap();
        assert!(error.message.contains("the character `\\0`"), "{error}");
    }
    assert!(decode("f", b"# a\rstack {}\r".to_vec()).err().unwrap().message.contains("CR alone"));
}

#[test]
fn layout_is_that_of_terramate_fmt() {
    let messy = "b  \"l\"{\n\ta=-1 # one\nlonger=f( x , y ... )[ 0 ] . z//two\n\né=[for k,v in[1]:k-1]\nm={\nk=!x}\nh=<<E\n  ${ a }\n E\nn=[{\n}]\n}\n";
    let tidy = "b \"l\" {\n  a      = -1              # one\n  longer = f(x, y...)[0].z //two\n\n  é = [for k, v in [1] : k-1]\n  m = {\n  k = !x }\n  h = <<E\n  ${a}\n E\n  n = [{\n  }]\n}\n";
    assert_eq!(format(messy).unwrap(), tidy);
    assert_eq!(
        format("b /* kept */ \"l\" { x = a .0 .1 .e2 .b }").unwrap(),
        "b /* kept */ \"l\" { x = a.0 .1 .e2.b }"
    );
}

/// The body with all layout and spelling dropped.
fn meaning(body: &Body) -> String {
    let attributes = body
        .attributes
        .iter()
        .map(|attribute| format!("{}={:?};", attribute.name, print_expression(&attribute.value).ok()));
    let blocks = body.blocks.iter().map(|block| {
        format!(
            "{}{:?}{{{}}}",
            block.kind,
            block.labels.iter().map(|label| &label.text).collect::<Vec<_>>(),
            meaning(&block.body)
        )
    });
    attributes.chain(blocks).collect()
}

fn mutated(random: &mut Rng) -> String {
    const FRAGMENTS: [&str; 24] = [
        " ", "\t", "\n", "\r\n", "\"", "${", "%{", "}", "{", "[", "]", "(", ")", ",", "=", "-", ".", "~",
        "#", "/*", "<<E\n", "\\", "é", "1",
    ];
    let mut text = SAMPLES[random.usize(..SAMPLES.len())].to_owned();
    for _ in 0..random.usize(1..3) {
        let start = text.floor_char_boundary(random.usize(..text.len()));
        let end = text.floor_char_boundary(start + random.usize(..3));
        text.replace_range(start..end, FRAGMENTS[random.usize(..FRAGMENTS.len())]);
    }
    text
}

#[test]
fn mutated_text_never_panics_and_formatting_keeps_its_meaning() {
    let mut valid = 0;
    for seed in 0..1_500 {
        let text = mutated(&mut Rng::with_seed(seed));
        let formatted = format(&text).unwrap();
        match parse(&text) {
            Ok(body) => {
                valid += 1;
                assert_eq!(format(&formatted).unwrap(), formatted, "seed {seed}");
                assert_eq!(meaning(&parse(&formatted).unwrap()), meaning(&body), "seed {seed}");
            }
            Err(error) => assert!(error.render().contains("f:"), "seed {seed}"),
        }
    }
    assert!(valid > 100, "only {valid} inputs were valid");
}

fn random_value(random: &mut Rng, depth: usize) -> Value {
    const PIECES: [&str; 16] = [
        "a",
        " ",
        "\n",
        "\r",
        "\t",
        "\"",
        "\\",
        "$",
        "%",
        "{",
        "}",
        "é",
        "\u{1}",
        "\u{10ffff}",
        "for",
        "EOT",
    ];
    let text = |random: &mut Rng| {
        (0..random.usize(..5)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>()
    };
    match random.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => [Value::NULL, true.into(), false.into()][random.usize(..3)].clone(),
        1 => Number::parse(&format!("{}e{}", random.i32(..), random.i32(-30..30))).unwrap().into(),
        2 | 3 => text(random).into(),
        4 => Value::tuple((0..random.usize(..4)).map(|_| random_value(random, depth - 1)).collect()),
        _ => Value::object(
            (0..random.usize(..4))
                .map(|_| (text(random), random_value(random, depth - 1)))
                .collect::<Vec<_>>(),
        ),
    }
}

#[test]
fn a_printed_value_parses_back_to_itself() {
    for seed in 0..2_000 {
        let original = random_value(&mut Rng::with_seed(seed), 3);
        let printed = print_value(&original).unwrap();
        let mut expanded = String::new();
        format_generated(&format!("x = {printed}\n"), &mut expanded).unwrap();
        assert_eq!(value(&printed), original, "seed {seed}: {printed}");
        assert_eq!(value(&expanded["x = ".len()..]), original, "seed {seed}: {expanded}");
    }
}

#[test]
fn alignment_has_a_limit() {
    for (long, short) in [(" = 1\n", "b = 1\n"), (" = 1 # c\n", "b {} # c\n")] {
        let text = "a".repeat(100_000) + long + &short.repeat(1000);
        assert!(format(&text).unwrap_err().fatal);
    }
}
