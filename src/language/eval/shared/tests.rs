//! Tests that sharing saves work, and never changes a result.

use fastrand::Rng;

use crate::codegen::generate::render_stack;
use crate::codegen::globals::Globals;
use crate::codegen::project::tests::{in_memory, lines};
use crate::codegen::project::{Project, Stack};
use crate::language::value::Value;

/// Values that are equal, or nearly so, but must not stand in for each other.
const LOOKALIKES: &[&str] = &[
    "2",
    "3",
    "2.5",
    r#"tm_length("ab")"#,
    "tm_pow(2, 1)",
    r#""2""#,
    "null",
    "tm_tostring(null)",
    "[2]",
    r#"[tm_length("ab")]"#,
    "tm_tolist([2])",
    "tm_toset([2])",
    "{ k1 = 2 }",
    "tm_tomap({ k1 = 2 })",
    "unset",
];

/// Patterns for expressions, in which `A` and `B` stand for inputs, and `TABLE` for a large object.
const FORMS: &[&str] = &[
    "[A / 3, B]",
    "[A == B, tm_can(A[0])]",
    "tm_try(A[0] / 3, A.k1 / 3, B)",
    "[for key, each in TABLE : [key, each, A]]",
    "{ for key, each in TABLE : key => tm_try(A / 7, B, each) }[terramate.stack.name]",
    "[for A_ in tm_range(32) : [for key, each in global.table : [A_, A] if key == \"k1\"]][7]",
    "tm_merge(TABLE, { k2 = A, own = B })",
    "tm_merge(TABLE, { k2 = A }).k2",
    "tm_md5(tm_jsonencode([TABLE, A]))",
    "tm_concat(tm_values(TABLE), [A, B]...)",
    "tm_ternary(true, [for each in TABLE : false ? upper(each) : A], B)",
    "tm_yamldecode(tm_file(\"table.yaml\"))",
    "tm_jsondecode(tm_file(\"../table.yaml\"))",
    "[tm_filemd5(\"../table.yaml\"), tm_fileexists(\"table.yaml\"), tm_fileset(\"..\", \"*/*.yaml\")]",
    "[for each in TABLE : tm_abspath(\"x\")]",
    "tm_templatestring(\"$${abspath(\\\".\\\")}\", TABLE)",
];

const TABLES: &[&str] = &[
    "global.table",
    "tm_yamldecode(tm_file(\"../table.yaml\"))",
    "tm_yamldecode(tm_file(\"${terramate.stack.path.to_root}/table.yaml\"))",
    "tm_yamldecode(tm_file(\"${terramate.root.path.fs.absolute}/table.yaml\"))",
];

const INPUTS: &[&str] =
    &["global.a", "global.b", "global.parts", "global.parts.a", "terramate.stack.name", "1"];

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

/// A random expression from [`FORMS`], which is nearly always wrapped in `tm_try`.
fn expression(random: &mut Rng) -> String {
    let form = pick(random, FORMS).replace("A_", "round").replace("TABLE", pick(random, TABLES));
    let form = form.replace('A', pick(random, INPUTS)).replace('B', pick(random, INPUTS));
    if random.u8(..20) == 0 { form } else { format!("tm_try({form}, \"fails\")") }
}

/// One of two YAML maps that are large enough to be shared.
fn table(random: &mut Rng) -> String {
    let salt = random.u8(..2);
    (0..65).map(|n| format!("k{n}: a-value-of-some-length-{}\n", n + salt)).collect()
}

/// `globals` blocks that set the inputs to random [`LOOKALIKES`].
fn inputs(random: &mut Rng) -> String {
    let [a, b, part] = [(); 3].map(|()| pick(random, LOOKALIKES));
    format!("globals {{\na = {a}\nb = {b}\n}}\nglobals \"parts\" {{\na = {part}\n}}\n")
}

/// A project of nine stacks that evaluate the same random expressions with differing inputs.
fn random_project(random: &mut Rng) -> Project {
    let [one, two, three, four, five] = [(); 5].map(|()| expression(random));
    let literal = TABLES[3];
    let source = pick(random, TABLES);
    let input = pick(random, INPUTS);
    let root = format!(
        "globals {{\ntable = {literal}\none = {one}\ntwo = {two}\n\
         map mapped {{\nfor_each = {source}\nkey = element.new\nvalue = tm_try({input}, 0)\n}}\n}}\n\
         generate_hcl \"x.tf\" {{\nlets {{\nthree = {three}\n}}\ncontent {{\n\
         a = [global.one, global.two, global.mapped, let.three]\nb = {four}\nc = f({five})\n}}\n}}\n"
    );
    let mut files = vec![("g.tm".to_owned(), root), ("table.yaml".to_owned(), table(random))];
    for group in 0..3 {
        files.push((format!("g{group}/g.tm"), inputs(random)));
        files.push((format!("g{group}/table.yaml"), table(random)));
        for stack in 0..3 {
            let own = if random.bool() { inputs(random) } else { String::new() };
            files.push((format!("g{group}/k{stack}/s.tm"), format!("stack {{}}\n{own}")));
            if random.bool() {
                files.push((format!("g{group}/k{stack}/table.yaml"), table(random)));
            }
        }
    }
    in_memory(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>()).unwrap()
}

/// The stack's files, or its errors.
fn generated(globals: &Globals, stack: &Stack) -> Result<String, String> {
    let scope = globals.for_stack(stack).map_err(|errors| lines(&errors))?;
    let rendering = render_stack(globals.project(), stack, &scope);
    let files = rendering.files.into_iter().filter_map(|file| file.content).collect();
    rendering.errors.or_ok(files).map_err(|errors| lines(&errors))
}

#[test]
fn sharing_on_and_off_give_the_same_bytes() {
    let mut successes = 0;
    for seed in 0..24 {
        let random = &mut Rng::with_seed(seed);
        let project = random_project(random);
        let on = Globals::new(&project);
        let off = Globals::without_sharing(&project);
        let mut stacks: Vec<_> = project.stacks().iter().collect();
        random.shuffle(&mut stacks);
        for stack in stacks {
            let alone = generated(&off, stack);
            assert_eq!(generated(&on, stack), alone, "seed {seed}, {}", stack.dir);
            successes += usize::from(alone.is_ok());
        }
    }
    assert!(successes > 120, "only {successes} stacks generate anything");
}

/// Whether two stacks hold one and the same collection as the value of `expression`.
fn is_shared(expression: &str, globals: fn(&Project) -> Globals) -> bool {
    let root = format!("globals {{\nstep = 1.5\nv = {expression}\n}}\nglobals \"parts\" {{\na = 1\n}}\n");
    let table = table(&mut Rng::with_seed(0));
    let files = [("g.tm", &*root), ("table.yaml", &table), ("a/s.tm", "stack {}"), ("b/c/s.tm", "stack {}")];
    let project = in_memory(&files).unwrap();
    let globals = globals(&project);
    let value = |index: usize| -> Value {
        globals.for_stack(&project.stacks()[index]).unwrap().global.get("v").unwrap().clone()
    };
    value(0).is_identical(&value(1), 0)
}

#[test]
fn work_that_does_not_depend_on_the_stack_is_done_once() {
    let [.., relative, absolute] = TABLES else { unreachable!() };
    for expression in [
        relative,
        absolute,
        &*format!("{{ for key, each in {relative} : each => global.step }}"),
        &*format!("{{ (terramate.stack.name) = tm_tomap({relative}) }}[terramate.stack.name]"),
        "[for n in tm_range(9) : n * global.step]",
        "[for n in tm_range(9) : global.parts]",
    ] {
        assert!(is_shared(expression, |project| Globals::new(project)), "{expression}");
        assert!(!is_shared(expression, |project| Globals::without_sharing(project)), "{expression}");
    }
    assert!(!is_shared("[for n in tm_range(40) : tm_uuid()]", |project| Globals::new(project)));
}

#[test]
fn files_are_read_again_while_commands_run() {
    let listing = r#"tm_fileset(terramate.root.path.fs.absolute, "*.yaml")"#;
    assert!(is_shared(listing, |project| Globals::new(project)));
    assert!(!is_shared(listing, |project| Globals::with_changing_files(project)));
}
