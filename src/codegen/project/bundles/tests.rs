//! Tests bundles and components on projects in memory, by the files that they generate.
use crate::base::path::ProjectPath;
use crate::codegen::generate::Generation;
use crate::codegen::project::tests::{in_memory, lines};

/// A component that writes its input as JSON.
const SHOW: (&str, &str) = (
    "show/c.tm",
    "define component input \"v\" {}\ngenerate_file \"v\" {\ncontent = tm_jsonencode(component.input.v.value)\n}",
);
const ENVIRONMENTS: (&str, &str) =
    ("e.tm", "environment {;id = \"dev\";name = \"D\";};environment {;id = \"prod\";name = \"P\";}");

/// The definition of a bundle. In all files, `;` is a line break.
fn bundle(class: &str, body: &str) -> String {
    format!(
        "define bundle {{;{body};}};define bundle metadata {{;class = \"{class}\";name = \"n\";version = \"1\";}}"
    )
}

/// A `stack` block of a bundle, at `path`, whose component writes `value` as JSON.
fn showing(path: &str, value: &str) -> String {
    let component = format!("component \"c\" {{;source = \"/show\";inputs = {{ v = {value} }};}}");
    format!("stack \"s\" {{;metadata {{;path = \"{path}\";}};{component};}}")
}

fn instance(name: &str, source: &str, body: &str) -> String {
    format!("bundle \"{name}\" {{;source = \"{source}\";{body};}};")
}

/// An instance file for the bundle in `/b`, whose `spec` goes on with `rest`.
fn yaml(rest: &str) -> String {
    format!(
        "apiVersion: terramate.io/cli/v1;kind: BundleInstance;metadata:;  name: one;spec:;  source: /b;{rest}"
    )
}

/// The errors of loading, or else the files that `generate` writes besides `stack` blocks, and its errors.
fn generated(files: &[(&str, &str)]) -> String {
    let texts: Vec<_> =
        files.iter().chain([&SHOW]).map(|(name, text)| (*name, text.replace(';', "\n"))).collect();
    let project = match in_memory(&texts.iter().map(|(name, text)| (*name, &**text)).collect::<Vec<_>>()) {
        Ok(project) => project,
        Err(errors) => return lines(&errors),
    };
    let generation = Generation::new(&project, &ProjectPath::root());
    let changes = generation.changes().filter(|change| change.name != "stack.tm.hcl");
    let shown = changes.map(|change| format!("{} {}", change.path, change.content));
    let all = shown.chain([lines(&generation.errors()), lines(&project.warnings)]);
    all.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_has(found: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| found.contains(part)), "{found}");
}

/// The checked `value`, given in YAML on line 8 to an input with this `declaration`, or the errors.
fn typed(declaration: &str, value: &str) -> String {
    let uses = "uses schemas \"t\" {;source = \"/t\";}";
    let body = format!("input \"x\" {{;{declaration};}};{uses};{}", showing("s", "bundle.input.x.value"));
    let schemas = "define schema \"a\" {;attribute \"a\" {;type = string;required = true;};};\
        define schema \"b\" {;attribute \"b\" {;default = 2;};};define schema \"loop\" {;type = t.loop;}";
    let instance = yaml(&format!("  inputs:;    x: {value}"));
    let found = generated(&[("b/b.tm", &bundle("k", &body)), ("t/t.tm", schemas), ("i.tm.yml", &instance)]);
    found.trim_start_matches("/s/v ").to_owned()
}

#[test]
fn types_check_and_fill_in_but_never_convert() {
    for (kind, value, expected) in [
        ("string", "null", "null"),
        ("set(any)", "[c, 1, c, '1', 1]", r#"["c",1,"1"]"#),
        ("tuple(bool, any_of(string, number))", "[true, 2]", "[true,2]"),
        ("map(t.b)", "{k: {}}", r#"{"k":{"b":2}}"#),
        ("t.a + t.b", "{a: x}", r#"{"a":"x","b":2}"#),
        ("has(t.b)", "{z: 1}", r#"{"b":2,"z":1}"#),
        ("list(object);attribute \"n\" {;default = 1;}", "[{}, {n: 5}]", r#"[{"n":1},{"n":5}]"#),
    ] {
        assert_eq!(typed(&format!("type = {kind}"), value), expected, "{kind}");
    }
}

#[test]
fn a_type_error_points_at_the_line_of_the_value() {
    for (kind, value, location, words) in [
        ("string", "7", "i.tm.yml:8:8", "`x` must be a string, but is a number"),
        ("map(list(bool))", ";      k:;      - true;      - yes", "i.tm.yml:11:9", "`x.k[1]` must be a bool"),
        ("t.b", "{b: 1, z: 2}", "i.tm.yml:8:18", "`x.z` is not declared"),
        ("t.a", "{}", "i.tm.yml:8:8", "needs the attribute `a`"),
        ("tuple(any)", "[]", "i.tm.yml:8:8", "a list of 1"),
        ("any_of(bool, string)", "1", "i.tm.yml:8:8", "fits no type"),
        ("t.b + t.b", "{}", "b/b.tm:3", "both sides"),
        ("t.c", "1", "b/b.tm:3", "no schema `t.c`"),
        ("t.loop", "1", "t/t.tm", "nested too deeply"),
        ("map(object({}))", "{}", "b/b.tm:3", "not a type"),
    ] {
        assert_has(&typed(&format!("type = {kind}"), value), &[location, words]);
    }
}

#[test]
fn yaml_scalars_mean_what_they_do_in_terramate() {
    let value = "[yes, ~, True, 0x1f, 010, 08, 1_000, -2.5e1, 1.10, '1', 1.2.3, '${a}', !hcl 1 + 1, !!str 5, &a b, *a]";
    let expected = r#"["yes",null,true,31,8,8,1000,-25,1.1,"1","1.2.3","${a}",2,"5","b","b"]"#;
    assert_eq!(typed("", value), expected);
}

#[test]
fn mistakes_in_yaml_have_a_line() {
    for (value, location, words) in [
        ("2026-01-31", ":8:8", "put it in quotes"),
        ("012345670123", ":8:8", "would not keep its digits"),
        ("[123456789012345678901]", ":8:9", "would not keep its digits"),
        (";      a: 1;      a: 2", ":10:7", "defined twice"),
        ("{<<: {a: 1}}", ":8:9", "cannot merge"),
        ("!hcl global.absent", ":8:", "absent"),
        ("!hcl |;      [1,;       global.absent]", ":10:", "absent"),
        ("!env A", ":8:", "`!env`"),
        ("[a", ":8:", "not valid YAML"),
        ("1;inputs: {}", ":9:1", "no key `inputs`"),
        ("1;---;a: b", ":10:1", "second document"),
    ] {
        assert_has(&typed("", value), &[&format!("i.tm.yml{location}"), words]);
    }
}

#[test]
fn yaml_is_read_as_people_save_it() {
    let definition = bundle("k", &format!("input \"x\" {{}};{}", showing("s", "bundle.input.x.value")));
    let saved = format!("\u{feff}{}", yaml("  inputs:;    x: é").replace(';', "\r\n"));
    assert_eq!(generated(&[("b/b.tm", &definition), ("i.tm.yaml", &saved)]), "/s/v \"é\"");
}

#[test]
fn inputs_are_never_dropped_in_silence() {
    let definition = bundle("k", "input \"size\" {;default = 1;};environments {;required = true;}");
    let with = |body: &str| {
        generated(&[("b/b.tm", &definition), ENVIRONMENTS, ("i.tm", &instance("i", "/b", body))])
    };
    assert_has(
        &with("inputs {;size = 2;};environment \"dev\" {}"),
        &["i.tm:4", "cannot have an `inputs` block"],
    );
    assert_has(&with("environment \"dev\" {;inputs {;sise = 2;};}"), &["i.tm:5", "did you mean `size`"]);
    for (inputs, words) in [
        ("{ sise = 2 }", "give `size` a value too"),
        ("tm_merge({ sise = 2 })", "give `size` a value too"),
        ("{ sise = 2, size = 3 }", "no input `sise`"),
        ("{ colour = 2 }", "no input `colour`"),
    ] {
        let text = instance("i", "/b", &format!("inputs = {inputs};environment \"dev\" {{}}"));
        let files = [("b/b.tm", &*definition), ENVIRONMENTS, ("i.tm", &text)]
            .map(|(name, text)| (name, text.replace(';', "\n")));
        let project = in_memory(&files.each_ref().map(|(name, text)| (*name, &**text))).unwrap();
        let errors = Generation::new(&project, &ProjectPath::root()).errors();
        let is_refused = !errors.is_empty();
        let said = errors.iter().chain(&*project.warnings).next().unwrap().with_hint();
        assert_has(&said, &["i.tm:3", words]);
        assert_eq!(is_refused, words.starts_with("give"), "{inputs}");
    }
    assert_has(&with("environment \"deb\" {}"), &["no environment `deb`"]);
    assert_has(&with(""), &["at least one environment"]);
}

#[test]
fn defaults_follow_the_inputs_that_they_read() {
    let inputs =
        "input \"a\" {;default = bundle.input.z.value + 1;};input \"z\" {;default = bundle.input.a.value;}";
    let definition = bundle(
        "k",
        &format!("{inputs};lets {{;b = let.c;c = bundle.input.a.value;}};{}", showing("s", "bundle.let.b")),
    );
    let with = |body: &str| generated(&[("b/b.tm", &definition), ("i.tm", &instance("i", "/b", body))]);
    assert_eq!(with("inputs = { z = 1 };inputs {;z = 4;}"), "/s/v 5");
    assert_has(&with(""), &["cycle: a -> z -> a"]);
}

#[test]
fn a_definition_without_metadata_is_an_error_where_it_is_used() {
    assert_eq!(generated(&[("b/b.tm", "define bundle {}")]), "");
    assert_has(
        &generated(&[("b/b.tm", "define bundle {}"), ("i.tm", &instance("i", "/b", ""))]),
        &["`metadata`"],
    );
}

#[test]
fn what_the_language_lacks_is_an_error() {
    for (text, words) in [
        ("define bundel {}", "did you mean `bundle`"),
        ("define bundle input \"x\" {;validation {};}", "no block `validation`"),
        ("define bundle stack \"s\" {}", "needs a `metadata` block"),
        ("define bundle {;alias = 1;};define \"bundle\" {;alias = 2;}", "defined twice"),
        ("bundle {;source = \"/b\";}", "needs a label"),
        ("bundle \"x\" {;source = \"../b\";}", "start it with `/`"),
        ("bundle \"x\" {;source = \"https://example.com/b.zip\";}", "not a git module source"),
        ("stack {};globals {;a = tm_bundles(\"*\");}", "works only in"),
        ("stack {};generate_file \"f\" {;content = tm_source(\"./m\");}", "only in a component"),
    ] {
        assert_has(&generated(&[("a/a.tm", text)]), &["a/a.tm:", words]);
    }
}

/// The generated files of `instances` of a bundle that exports its input `next` plus one.
fn linked(instances: &str) -> String {
    let body = "input \"me\" {};input \"next\" {;default = 0;};alias = bundle.input.me.value;\
        export \"n\" {;value = bundle.input.next.value + 1;}";
    let definition =
        bundle("k", &format!("{body};{}", showing("${bundle.input.me.value}", "bundle.input.next.value")));
    generated(&[("b/b.tm", &definition), ("i.tm", instances)])
}

/// An instance with the alias `me`, whose input `next` is the expression `next`.
fn link(me: &str, next: &str) -> String {
    instance(me, "/b", &format!("inputs = {{ me = \"{me}\", next = {next} }}"))
}

fn export_of(alias: &str) -> String {
    format!("tm_bundle(\"k\", \"{alias}\").export.n.value")
}

#[test]
fn instances_find_each_other_in_any_order() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..5 {
        let mut names: Vec<String> = (0..20).map(|number| format!("n{number:02}")).collect();
        random.shuffle(&mut names);
        let chain = names.windows(2).map(|pair| link(&pair[1], &export_of(&pair[0])));
        let found = linked(&chain.chain([link(&names[0], "0")]).collect::<String>());
        let mut expected: Vec<_> =
            names.iter().zip(0..).map(|(name, depth)| format!("/{name}/v {depth}")).collect();
        expected.sort();
        assert_eq!(found, expected.join("\n"));
    }
}

#[test]
fn a_missing_bundle_can_be_tried_but_a_cycle_cannot() {
    let tried = |alias: &str| format!("tm_try({}, 7)", export_of(alias));
    assert_eq!(linked(&(link("a", &export_of("b")) + &link("b", &tried("absent")))), "/a/v 8\n/b/v 7");
    assert_has(&linked(&link("a", &export_of("absent"))), &["i.tm:3", "alias or uuid \"absent\""]);
    assert_has(&linked(&(link("a", &export_of("b")) + &link("b", &export_of("a")))), &["i.tm:3", "i.tm:7"]);
    assert_has(
        &linked(&(link("a", &tried("b")) + &link("b", &tried("a")))),
        &["cannot be evaluated before it"],
    );
}

#[test]
fn two_instances_cannot_share_an_alias_or_a_uuid() {
    let twin = |name: &str, me: &str, more: &str| {
        instance(name, "/b", &format!("inputs = {{ me = \"{me}\" }};{more}"))
    };
    assert_has(&linked(&(twin("a", "x", "") + &twin("b", "x", ""))), &["the alias \"x\""]);
    let uuid = "uuid = \"00000000-0000-0000-0000-00000000000a\"";
    assert_has(&linked(&(twin("a", "x", uuid) + &twin("b", "y", uuid))), &["the uuid"]);
}

#[test]
fn an_environment_sees_its_own_bundles_and_those_without_one() {
    let required = "environments {;required = true;}";
    let value = "[bundle.input.one.value.alias, tm_bundle(\"net\", \"n\").environment.id, tm_length(tm_bundles(\"*\"))]";
    let input = "input \"one\" {;type = bundle(\"dns\");default = \"/:dns\";}";
    let both = "environment \"dev\" {};environment \"prod\" {}";
    let found = generated(&[
        ENVIRONMENTS,
        (
            "app/b.tm",
            &bundle("app", &format!("{required};{input};{}", showing("/${bundle.environment.id}", value))),
        ),
        ("net/b.tm", &bundle("net", &format!("{required};alias = \"n\""))),
        ("dns/b.tm", &bundle("dns", "")),
        (
            "i.tm",
            &(instance("app", "/app", both) + &instance("net", "/net", both) + &instance("dns", "/dns", "")),
        ),
    ]);
    assert_eq!(found, "/dev/v [\"/:dns\",\"dev\",3]\n/prod/v [\"/:dns\",\"prod\",3]");
}

#[test]
fn instances_that_share_a_stack_must_agree_on_its_components() {
    let definition = bundle("k", &format!("input \"x\" {{}};{}", showing("/s", "bundle.input.x.value")));
    let with = |second: &str, own: &str| {
        let instances = instance("a", "/b", "inputs = { x = 1 }") + &instance("b", "/b", second);
        generated(&[("b/b.tm", &definition), ("i.tm", &instances), ("s/own.tm", own)])
    };
    assert_eq!(with("inputs = { x = 1 }", ""), "/s/v 1");
    assert_has(&with("inputs = { x = 2 }", ""), &["two instances differ on the component `c`"]);
    assert_eq!(
        with("inputs = { x = 2 }", "component \"c\" {;source = \"/show\";inputs = { v = 3 };}"),
        "/s/v 3"
    );
}

#[test]
fn a_stack_is_made_only_where_it_will_be_read() {
    for (path, words) in [
        ("../x", "out of the project"),
        (".x", "hidden"),
        ("skipped/x", ".tmskip"),
        ("taken", "no `stack` block"),
    ] {
        let definition = bundle("k", &showing(path, "1"));
        let files = [
            ("b/b.tm", &*definition),
            ("i.tm", &instance("i", "/b", "")),
            ("skipped/.tmskip", ""),
            ("taken/stack.tm.hcl", ""),
        ];
        assert_has(&generated(&files), &["b/b.tm:4", words]);
    }
}

#[test]
fn a_definition_may_be_in_a_skipped_directory() {
    let definition = bundle("k", &showing("s", "1"));
    let files = [("lib/.tmskip", ""), ("lib/b/b.tm", &*definition), ("i.tm", &instance("i", "/lib/b", ""))];
    assert_eq!(generated(&files), "/s/v 1");
}
