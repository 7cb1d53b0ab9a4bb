//! Tests how globals are inherited, overridden and shared among stacks.
use super::*;
use crate::codegen::project::tests::{in_memory, lines};

/// The globals of the stack `/a/s` as JSON, or its errors. `levels` are the files of `/`, `/a` and `/a/s`.
fn globals_of(levels: [&str; 3]) -> String {
    let project = in_memory(&[
        ("g.tm", levels[0]),
        ("a/g.tm", levels[1]),
        ("a/s/g.tm", levels[2]),
        ("a/s/s.tm", "stack {}"),
    ])
    .unwrap();
    Globals::new(&project)
        .for_stack(&project.stacks()[0])
        .map_or_else(|errors| lines(&errors), |scope| scope.global.to_json().unwrap())
}

/// A `globals` block with `;` for line breaks.
fn block(labels: &str, body: &str) -> String {
    format!("globals {labels} {{\n{}\n}}\n", body.replace(';', "\n"))
}

#[test]
fn a_parent_sees_the_override_of_its_child() {
    let root = block("", r#"bucket = "state-${global.env}"; env = "dev"; broken = global.missing"#);
    assert_eq!(
        globals_of([&root, &block("", "broken = 0"), &block("", r#"env = "prod""#)]),
        r#"{"broken":0,"bucket":"state-prod","env":"prod"}"#
    );
}

#[test]
fn labelled_blocks_extend_objects() {
    let root = block("", "o = { a = 1, b = { c = 2 } }; copy = global.o.b") + &block("empty", "");
    let found = globals_of([&root, &block("o b", "d = global.o.a"), &block("o", "a = 5")]);
    assert_eq!(found, r#"{"copy":{"c":2,"d":5},"empty":{},"o":{"a":5,"b":{"c":2,"d":5}}}"#);
}

#[test]
fn a_deeper_assignment_replaces_an_extended_object() {
    assert_eq!(globals_of([&block("o", "a = 1"), "", &block("", "o = { b = 2 }")]), r#"{"o":{"b":2}}"#);
}

#[test]
fn an_extension_that_waits_for_a_deeper_global_lands_on_the_new_object() {
    let child = block("", "o = { b = 2 }; late = 1");
    assert_eq!(
        globals_of([&block("o", "a = global.late; b = global.late"), "", &child]),
        r#"{"late":1,"o":{"a":1,"b":2}}"#
    );
}

#[test]
fn an_override_takes_the_turn_of_the_definition_that_it_replaces() {
    let root = block("", "o = 0") + &block("o", "a = 1");
    assert_eq!(globals_of([&root, "", &block("", "o = { a = 2, b = 2 }")]), r#"{"o":{"a":1,"b":2}}"#);
}

#[test]
fn unset_removes_a_global_or_a_field() {
    let root = block("", "a = 1; o = { x = 1, y = 2 }; has = tm_can(global.a)");
    assert_eq!(
        globals_of([&root, &block("", "a = unset"), &block("o", "x = unset")]),
        r#"{"has":false,"o":{"y":2}}"#
    );
}

#[test]
fn a_map_block_sees_the_earlier_value_for_its_key() {
    let body = r#"map "totals" {; for_each = [["a", 1], ["b", 2], ["a", 4]]; iterator = row; key = row.new[0]
        value {; sum = tm_try(row.old.sum, 0) + row.new[1]; map "inner" {; for_each = [row.new[0]]; key = element.new; value = 1;};};}"#;
    let expected = r#"{"totals":{"a":{"inner":{"a":1},"sum":5},"b":{"inner":{"b":1},"sum":2}}}"#;
    assert_eq!(globals_of([&block("", body), "", ""]), expected);
}

#[test]
fn a_computed_name_is_tried_again_once_it_exists() {
    let root = block("", r#"picked = global["l${"a"}te"]; after = global.picked"#);
    assert_eq!(globals_of([&root, "", &block("", "late = 7")]), r#"{"after":7,"late":7,"picked":7}"#);
}

#[test]
fn an_import_is_overridden_by_own_files_and_overrides_parents() {
    let own = "stack {}\nimport {\n  source = \"/lib/g.tm\"\n}\n".to_owned() + &block("", "a = 3");
    let project = in_memory(&[
        ("g.tm", &block("", "a = 1; b = 1")),
        ("lib/g.tm", &block("", "a = 2; b = 2")),
        ("s/s.tm", &own),
    ])
    .unwrap();
    assert_eq!(
        Globals::new(&project).for_stack(&project.stacks()[0]).unwrap().global.to_json().unwrap(),
        r#"{"a":3,"b":2}"#
    );
}

#[test]
fn stacks_share_an_order_but_not_what_depends_on_them() {
    let root = block("", r#"here = tm_file("name"); id = "${terramate.stack.name}${global.n}""#);
    let files = [
        ("g.tm", &*root),
        ("a/s.tm", "stack {}\nglobals { n = 1 }"),
        ("a/name", "A"),
        ("b/s.tm", "stack {}\nglobals { n = 2 }"),
        ("b/name", "B"),
    ];
    let project = in_memory(&files).unwrap();
    let globals = Globals::new(&project);
    let found: Vec<_> = project
        .stacks()
        .iter()
        .map(|stack| globals.for_stack(stack).unwrap().global.to_json().unwrap())
        .collect();
    assert_eq!(found, [r#"{"here":"A","id":"a1","n":1}"#, r#"{"here":"B","id":"b2","n":2}"#]);
    assert_eq!(globals.orders.lock().len(), 1);
}

#[test]
fn each_mistake_is_reported_once_with_its_cause() {
    let root = block(
        "",
        "a = global.regoin; b = global.a; c = global.d; d = global.c; e = tm_try(var.x, 1); n = 1; o = { x = 1 }",
    ) + &block("o", "x = 2");
    insta::assert_snapshot!(globals_of([&root, &block("n", "x = 1"), &block("", "region = 1")]), @r"
    g.tm:4:2: these values form a cycle: global.c -> global.d -> global.c
    g.tm:2:12: `global.regoin` is not defined [did you mean `region`?]
    g.tm:6:13: there is no variable `var` here [the variables here are `global`, `terramate`]
    g.tm:11:1: `global.o.x` is set twice in one directory
    a/g.tm:2:1: cannot set `global.n.x`, because `global.n` is not an object
    ");
}

#[test]
fn a_global_cannot_read_the_one_it_overrides() {
    assert!(
        globals_of([&block("", "a = 1"), "", &block("", "a = global.a + 1")])
            .contains("cycle: global.a -> global.a")
    );
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let chain: String = (0..20_000).map(|n| format!("g{n} = global.g{};", n + 1)).collect();
    assert!(globals_of([&block("", &(chain + "g20000 = 7")), "", ""]).starts_with(r#"{"g0":7,"#));
}

#[test]
fn random_graphs_agree_with_plain_recursion() {
    fn sum(reads: &[Vec<usize>], node: usize) -> u64 {
        1 + reads[node].iter().map(|&other| sum(reads, other)).sum::<u64>()
    }
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let reads: Vec<Vec<usize>> =
            (0..12).map(|node| (0..node).filter(|_| random.u8(..4) == 0).collect()).collect();
        let mut nodes: Vec<usize> = (0..reads.len()).collect();
        random.shuffle(&mut nodes);
        let mut levels = [String::new(), String::new(), String::new()];
        for node in nodes {
            let terms: String =
                reads[node].iter().map(|other| format!(" + global.o{}.n{other:02}", other % 3)).collect();
            let level = random.usize(..3);
            levels[level] += &block(&format!("o{}", node % 3), &format!("n{node:02} = 1{terms}"));
            if level > 0 && random.bool() {
                levels[level - 1] +=
                    &block(&format!("o{}", node % 3), &format!("n{node:02} = global.overridden"));
            }
        }
        let found: serde_json::Value =
            serde_json::from_str(&globals_of(levels.each_ref().map(String::as_str))).unwrap();
        for node in 0..reads.len() {
            assert_eq!(
                found[format!("o{}", node % 3)][format!("n{node:02}")],
                sum(&reads, node),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_stack_gets_the_same_globals_whichever_stacks_came_before() {
    const INPUTS: [&str; 8] = ["\"a\"", "\"b\"", "1", "true", "null", "[\"a\"]", "{ k = 1 }", "unset"];
    let shared = block(
        "",
        r#"pair = [tm_try(global.x, 0), tm_try(global.y, 0)]; nested = { pair = global.pair }
        text = tm_try("${global.x}-${global.y}", "none"); inner = tm_try(global.x.k, global.y[0], "none")
        strict = tm_can(global.y) ? tm_upper(global.x) : ""; own = { name = terramate.stack.name }"#,
    );
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut files = vec![("g.tm".to_owned(), shared.clone())];
        for region in 0..4 {
            let mut define = |name: &str| block("", &format!("{name} = {}", random.choice(INPUTS).unwrap()));
            files.push((format!("r{region}/g.tm"), define("x") + &define("y")));
            for (stack, own) in [String::new(), String::new(), define("y")].into_iter().enumerate() {
                files.push((format!("r{region}/s{stack}/s.tm"), format!("stack {{}}\n{own}")));
            }
        }
        let files: Vec<_> = files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
        let found = |project: &Project, index: usize| {
            let scope = Globals::new(project).for_stack(&project.stacks()[index]);
            scope.map(|scope| scope.global).map_err(|errors| lines(&errors))
        };
        let project = in_memory(&files).unwrap();
        for index in (0..12).chain(std::iter::repeat_with(|| random.usize(..12)).take(8)) {
            assert_eq!(found(&project, index), found(&in_memory(&files).unwrap(), index), "seed {seed}");
        }
    }
}

#[test]
fn a_map_block_and_an_imported_attribute_override_each_other() {
    let map = block("", r#"map "a" {;for_each = ["x"];key = element.new;value = 1;}"#);
    let attribute = block("", "a = 2");
    for (imported, own, expected) in
        [(&map, &attribute, r#"{"a":2}"#), (&attribute, &map, r#"{"a":{"x":1}}"#)]
    {
        let own = format!("stack {{}}\nimport {{\n  source = \"/lib/l.tm\"\n}}\n{own}");
        let project = in_memory(&[("lib/l.tm", imported), ("s/s.tm", &own)]).unwrap();
        let globals = Globals::new(&project);
        assert_eq!(globals.for_stack(&project.stacks()[0]).unwrap().global.to_json().unwrap(), expected);
    }
}

#[test]
fn a_very_long_reference_is_an_ordinary_error() {
    let error = globals_of(["", "", &block("", &format!("v = global{}", ".a".repeat(100_000)))]);
    assert!(error.contains("`global.a` is not defined"), "{error:.200}");
}
