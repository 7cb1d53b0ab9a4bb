//! Tests merging, markers, operators and layouts on YAML in memory.
use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::*;
use crate::base::diagnostic::Diagnostic;
use crate::base::files::{Disk, Overlay};
use crate::base::path::ProjectPath;

/// A file tree in memory with `files`, which are given by their absolute paths below `/p`.
fn memory(files: &[(&str, &str)]) -> Overlay {
    let mut overlay = Overlay::new(Arc::new(Disk::new("/p")));
    for (path, text) in files {
        overlay.write(&ProjectPath::root().resolve_clamped(&path[2..]), *text);
    }
    overlay
}

fn operator_context(files: &Overlay) -> OperatorContext<'_> {
    static BOUNDARIES: LazyLock<[&Path; 1]> = LazyLock::new(|| [Path::new("/p")]);
    OperatorContext {
        files,
        base_dir: Path::new("/p"),
        boundaries: &*BOUNDARIES,
        purpose: Purpose::Command { secrets: None },
    }
}

/// The result of merging `documents` in order, or the errors as text.
fn evaluated(documents: &[&str], filter: &Filter) -> Result<Node, String> {
    let files = memory(&[("/p/note.txt", "hi\n"), ("/p/more.yml", "- (( grab a ))")]);
    let mut merged = Merged::default();
    for (index, text) in documents.iter().enumerate() {
        merged
            .add_file(&format!("{index}.yml"), text.as_bytes().to_vec())
            .map_err(|error| error.to_string())?;
    }
    let lines = |errors: &[Diagnostic]| errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    merged.evaluate(&operator_context(&files), filter).map_err(|errors| lines(&errors))
}

/// The result as JSON with single quotes, or the errors.
fn merge(documents: &[&str]) -> String {
    evaluated(documents, &Filter::default())
        .map_or_else(|errors| errors, |node| node.to_json().unwrap().replace('"', "'"))
}

/// The result of the operator `call`, in a document that also has the YAML in `context`.
fn call(context: &str, call: &str) -> String {
    let filter = Filter { pick: &["x".to_owned()], ..Filter::default() };
    let result = evaluated(&[&format!("x: '(( {call} ))'\n{context}")], &filter);
    result.map_or_else(|errors| errors, |node| node.get("x").unwrap().to_json().unwrap().replace('"', "'"))
}

#[track_caller]
fn assert_mentions(text: String, part: &str) {
    assert!(text.contains(part), "{text}");
}

#[test]
fn maps_merge_deeply_and_anything_else_replaces() {
    assert_eq!(
        merge(&["a: {x: 1, z: 1}\nb: {x: 1}\nc: 1", "a: {z: 2}\nb: ~\nc: [1]"]),
        "{'a':{'x':1,'z':2},'b':null,'c':[1]}"
    );
}

#[test]
fn lists_merge_by_name_or_else_by_position() {
    assert_eq!(merge(&["l: [a, b, c]", "l: [x]"]), "{'l':['x','b','c']}");
    assert_eq!(
        merge(&["l: [{name: a, v: 1}, {name: b}]", "l: [{name: c}, {name: a, v: 2}]"]),
        "{'l':[{'name':'a','v':2},{'name':'b'},{'name':'c'}]}"
    );
}

#[test]
fn markers_apply_in_sequence() {
    let over = |base: &str, items: &str| merge(&[&format!("l: {base}"), &format!("l: [{items}]")]);
    assert_eq!(
        over("[a, b]", "(( append )), z, (( prepend )), w, (( delete a )), (( insert after 0 )), x"),
        "{'l':['w','x','b','z']}"
    );
    assert_eq!(over("[a, b]", "(( replace )), z"), "{'l':['z']}");
    assert_eq!(over("[{name: a}]", "(( inline )), {name: b}"), "{'l':[{'name':'b'}]}");
    assert_eq!(
        over("[{id: 1}, {id: 2}]", "(( merge on id )), {id: 2, v: 1}"),
        "{'l':[{'id':1},{'id':2,'v':1}]}"
    );
    assert_eq!(
        over("[{name: a}, {name: b}]", r#"(( insert before "b" )), {name: c}, (( delete name "a" ))"#),
        "{'l':[{'name':'c'},{'name':'b'}]}"
    );
    assert_mentions(over("[a]", "(( delete 1 ))"), "1.yml:1:5: l: there is no item 1");
    assert_mentions(over("[a]", "(( merge )), {name: a}"), "0.yml:1:5: l: items are matched by `name`");
    assert_mentions(merge(&["a: (( merge ))"]), "a: `(( merge ))` only works as an item of a list");
}

#[test]
fn scalars_are_yaml_1_1_and_numbers_keep_their_digits() {
    assert_eq!(
        merge(&[
            "l: [yes, Off, 'no', 1.10, 123456789012345678901234567890, 0x1F, 010, 1_000, +.5, 1.2.3, 2001-02-03]"
        ]),
        "{'l':[true,false,'no',1.10,123456789012345678901234567890,31,8,1000,0.5,'1.2.3','2001-02-03']}"
    );
}

#[test]
fn own_keys_win_over_merge_keys_in_any_order() {
    assert_eq!(
        merge(&["a: &a {x: 1, z: 1}\nb: {x: 2, <<: [*a, {z: 3}]}"]),
        "{'a':{'x':1,'z':1},'b':{'x':2,'z':1}}"
    );
}

#[test]
fn references_follow_names_indexes_and_fallbacks() {
    let context =
        "l: [{name: web, v: (( grab k ))}, {name: (( concat \"d\" \"b\" )), v: 2}]\nk: web\nm: {web: 5}";
    assert_eq!(call(context, "grab l.web.v l.db.v l[1].v m[k]"), "['web',2,2,5]");
    assert_eq!(call(context, "grab gone || k.deeper || $TERRACE_NEVER_SET || nil"), "null");
    assert_mentions(call(context, "grab m.wbe"), "0.yml:1:4: x: `m.wbe` is not set; did you mean `web`?");
}

#[test]
fn each_operator_gives_its_value() {
    let context = "l: [a, 1.50]\nm: {b: true, a10: x y, a9: '1'}\nnum: {a-b: 7}";
    let cases = [
        (r#"concat "a, " 1 m.b"#, "'a, 1true'"),
        (r#"join "-" l "z""#, "'a-1.50-z'"),
        (r#"cartesian-product l ":" l"#, "['a:a','a:1.50','1.50:a','1.50:1.50']"),
        ("keys m", "['a10','a9','b']"),
        (r#"base64 "hi""#, "'aGk='"),
        (r#"base64-decode "aGk=""#, "'hi'"),
        ("negate m.b", "false"),
        ("stringify m", r"'a9: \'1\'\na10: x y\nb: true\n'"),
        ("empty list", "[]"),
        (r#"defer grab a || "b""#, r"'(( grab a || \'b\' ))'"),
        (r#"calc "floor(num.a-b / 2) * -2 ** 2 + max(1, 0.5)""#, "13"),
        (r#"calc "1 < 2 && 7 % 4 == 3 ? 0.1 * 3 : 0""#, "0.3"),
        (r#"ips "10.0.0.9/24" -2 2"#, "['10.0.0.254','10.0.0.255']"),
        (r#"ips "10.0.0.255" 1"#, "'10.0.1.0'"),
        (r#"file "note.txt""#, r"'hi\n'"),
        (r#"load "more.yml""#, "['(( grab a ))']"),
        (r#"raw_env $TERRACE_NEVER_SET || "x""#, "'x'"),
        (r#"shuffle "only""#, "['only']"),
    ];
    for (operator, expected) in cases {
        assert_eq!(call(context, operator), expected, "{operator}");
    }
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let cases = [
        ("grap a", "did you mean `grab`?"),
        ("concat 1", "takes 2 or more arguments, not 1"),
        ("grab a ||", "`||` needs a value on each side"),
        (r#"calc "1 +""#, "expected a number or a path at the end"),
        (r#"file "../etc/passwd""#, "/etc/passwd is outside"),
        (r#"load "https://example.com/a.yml""#, "not a URL"),
        (r#"awsparam "/a""#, "--allow-secrets"),
        (r#"vault "a:b""#, "--allow-secrets"),
    ];
    for (operator, expected) in cases {
        assert_mentions(call("", operator), expected);
    }
    assert_eq!(merge(&["a: ((bosh-variable))"]), "{'a':'((bosh-variable))'}");
}

#[test]
fn static_ips_are_given_out_once() {
    let networks = "networks: [{name: net, subnets: [{az: z1, static: [10.0.0.2 - 10.0.0.3]}, {az: z2, static: [10.0.1.2]}]}]";
    let job = |name: &str, offsets: &str| {
        format!(
            "jobs: [{{name: {name}, instances: 2, networks: [{{name: net, ips: (( static_ips {offsets} ))}}]}}]"
        )
    };
    assert_mentions(merge(&[networks, &job("a", r#"1 "z2:0""#)]), "['10.0.0.3','10.0.1.2']");
    assert_mentions(
        merge(&[networks, &job("a", "0 1"), &job("b", "2 1")]),
        "10.0.0.3 is already given to a/1",
    );
}

#[test]
fn injected_keys_lose_to_local_ones() {
    let text = "a: {x: 1, l: [1]}\nb: {z: 2, _: (( inject a ))}\nc: {x: 3, l: [2], _: (( inject b )), r: (( grab c.z ))}";
    assert_mentions(merge(&[text]), "'c':{'l':[1,2],'r':2,'x':3,'z':2}");
    assert_mentions(merge(&["a: {b: {_: (( inject a ))}}"]), "a.b._: `inject` needs its own result");
}

/// The list `site.l`, which `files` set one after another, over the injected list `inherited`.
fn injected_list(inherited: &str, files: &[&str]) -> String {
    let inject = format!("base: {{l: [{inherited}]}}\nsite: {{_: (( inject base ))}}");
    let mut documents = vec![inject];
    documents.extend(files.iter().map(|items| format!("site: {{l: [{items}]}}")));
    let merged = merge(&documents.iter().map(String::as_str).collect::<Vec<_>>());
    merged.split_once("'site':{'l':").map_or(&*merged, |(_, list)| list.trim_end_matches('}')).to_owned()
}

#[test]
fn markers_are_carried_out_on_an_injected_list() {
    let cases: [(&[&str], &str); 12] = [
        (&["x"], "['a','b','x']"),
        (&["(( prepend )), x"], "['x','a','b']"),
        (&["(( replace )), x"], "['x']"),
        (&["(( inline )), x"], "['x','b']"),
        (&["(( delete a ))"], "['b']"),
        (&["(( insert after 0 )), x"], "['a','x','b']"),
        (&["x", "(( prepend )), w"], "['w','a','b','x']"),
        (&["(( prepend )), x", "(( append )), z"], "['x','a','b','z']"),
        (&["(( delete a ))", "(( delete b )), (( append )), z"], "['z']"),
        (&["(( replace )), x, z", "w"], "['w','z']"),
        (&["(( append )), x", "w"], "['a','b','w']"),
        (&["x, z", "(( delete 0 ))"], "['a','b','z']"),
    ];
    for (files, expected) in cases {
        assert_eq!(injected_list("a, b", files), expected, "{files:?}");
    }
    assert_mentions(injected_list("a", &["(( delete z ))"]), "1.yml:1:12: site.l: the list has no item");
    assert_mentions(
        injected_list("a", &["(( prepend )), x", "w"]),
        "2.yml:1:12: site.l: this has no certain place",
    );
}

#[test]
fn markers_meet_every_injection_wherever_it_is_written() {
    let bases = "a: {m: {l: [a]}}\nb: {m: {l: [b]}}";
    let site = |files: &[&str]| merge(&[&[bases], files].concat());
    let in_a_later_file = site(&["site: {m: {l: [(( prepend )), x]}}", "site: {_: (( inject a ))}"]);
    assert_mentions(in_a_later_file, "'site':{'m':{'l':['x','a']}}");
    let twice = "site: {_a: (( inject a )), _b: (( inject b )), m: {l: [ITEMS]}}";
    for (items, expected) in
        [("(( prepend )), x", "['x','b','a']"), ("(( replace )), x", "['x']"), ("(( delete b ))", "['a']")]
    {
        assert_mentions(
            site(&[&twice.replace("ITEMS", items)]),
            &format!("'site':{{'m':{{'l':{expected}}}}}"),
        );
    }
    let inside_an_item = "site: {z: (( inject a )), m: {l: [(( prepend )), {_: (( inject b.m ))}]}}";
    assert_mentions(site(&[inside_an_item]), "'site':{'m':{'l':[{'l':['b']},'a']}}");
    assert_mentions(site(&["site: {_: (( inject a )), l: [(( delete x ))]}"]), "the list has no item");
}

#[test]
fn markers_do_to_an_injected_list_what_they_do_to_that_of_an_earlier_file() {
    let mut random = fastrand::Rng::with_seed(6);
    let markers = ["append", "prepend", "replace", "inline", "delete a", "delete 1", "insert after 0"];
    for _ in 0..300 {
        let mut items = Vec::new();
        for index in 0..random.usize(1..4) {
            let marker = markers[random.usize(..markers.len())];
            items.push(format!("(( {marker} ))"));
            if !marker.starts_with("delete") {
                items.push(format!("x{index}"));
            }
        }
        let items = items.join(", ");
        let over_a_file = merge(&["l: [a, b, c]", &format!("l: [{items}]")]);
        let injected = injected_list("a, b, c", &[&items]);
        match over_a_file.strip_prefix("{'l':") {
            Some(list) => assert_eq!(injected, list.trim_end_matches('}'), "{items}"),
            None => assert_mentions(injected, "site.l: "),
        }
    }
}

#[test]
fn an_id_that_would_lose_its_digits_is_an_error() {
    for yaml in
        ["a: 012345670123", "a: [012345678901]", "012345678901: a", "a: 12345e6", "a: (( concat 012345 1 ))"]
    {
        assert_mentions(merge(&[yaml]), "keep its digits");
    }
    assert_eq!(
        merge(&["l: [0644, 02755, '012345670123', !!int 0123456, 123456789012, 1e3, 12e4567]"]),
        "{'l':[420,1517,'012345670123',42798,123456789012,1e3,'12e4567']}"
    );
}

#[test]
fn a_second_document_is_an_error_unless_it_is_empty() {
    assert_mentions(merge(&["a: 1\n---\nb: 2"]), "0.yml:3:1: 0.yml has a second document");
    assert_eq!(merge(&["---\na: 1\n---\n# nothing\n"]), "{'a':1}");
    assert!(load::data("more.yml", "- 1\n---\n- 2".into()).is_err());
}

#[test]
fn only_an_optional_level_may_be_missing() {
    let files = memory(&[("/p/c/config.yaml", "a: 1"), ("/p/c/production/config.yaml", "a: 2")]);
    // One cache serves all layouts, and must not let what one allows pass for another.
    let cache = Cache::new("/p".into());
    let error = |layout: &str, dir: &str| {
        let selection = Selection::new(layout, Path::new(dir), &[]).unwrap();
        cache.merge(&selection, &files).err().map(|error| error.with_hint()).unwrap_or_default()
    };
    assert_eq!(error("c/{{e?}}/{{r?}}", "/p/c/prodution/eu"), "");
    assert_mentions(error("c/{{e}}/{{r?}}", "/p/c/prodution/eu"), "did you mean `production`?");
    assert_eq!(error("c/{{e}}/{{r?}}", "/p/c/production/eu"), "");
    assert_mentions(error("c/{{e}}/{{r}}", "/p/c/production/eu"), "`{{r?}}`");
}

#[test]
fn pruning_sorting_and_picking_come_last() {
    assert_eq!(
        merge(&["m: (( prune ))\nl: (( sort ))", "m: {a: 1}\nl: [10, 9]\nx: (( grab m.a ))"]),
        "{'l':[9,10],'x':1}"
    );
    assert_eq!(merge(&["l: [{k: b}, {k: a}]", "l: (( sort by k ))"]), "{'l':[{'k':'a'},{'k':'b'}]}");
    assert_eq!(merge(&["l: [(( prune )), a, (( prune )), b]"]), "{'l':['a','b']}");
    let filter = Filter {
        prune: &["l.b".to_owned()],
        pick: &["l.a".to_owned(), "l.c".to_owned()],
        ..Filter::default()
    };
    let picked = evaluated(&["l: [{name: a}, {name: b}, {name: c}]\nx: (( param ))"], &filter).unwrap();
    assert_eq!(picked.to_json().unwrap(), r#"{"l":[{"name":"c"},{"name":"a"}]}"#);
    assert_eq!(merge(&["m: {a: 1, b: (( prune ))}\nx: (( grab m ))"]), "{'m':{'a':1},'x':{'a':1}}");
}

#[test]
fn a_leftover_param_is_the_only_error() {
    let base = "db:\n  size: (( param \"How large?\" ))\nx: (( grab gone ))";
    assert_eq!(merge(&[base]), "0.yml:2:9: db.size: a later file must set this: How large?");
    assert_eq!(merge(&[base, "db: {size: 1}\nx: 2"]), "{'db':{'size':1},'x':2}");
}

#[test]
fn a_cycle_is_named_in_full_and_once() {
    let errors = merge(&["a: (( grab b ))\nb: {c: (( grab d ))}\nd: (( grab a ))\ne: (( grab a ))"]);
    assert_eq!(errors, "0.yml:1:4: a: the references form a cycle: a -> b.c -> d -> a");
}

#[test]
fn a_long_chain_needs_no_stack_and_bombs_are_refused() {
    let chain: String = (0..5_000).map(|link| format!("k{link}: (( grab k{} ))\n", link + 1)).collect();
    assert_eq!(call(&(chain + "k5000: end"), "grab k0"), "'end'");
    let doubling = |template: &str| -> String {
        (1..60)
            .map(|level| template.replace('N', &level.to_string()).replace('P', &(level - 1).to_string()))
            .collect()
    };
    for template in [
        "kN: [(( grab kP )), (( grab kP ))]\n",
        "kN: &aN [*aP, *aP]\n",
        "kN: {a: {_: (( inject kP ))}, b: {_: (( inject kP ))}}\n",
    ] {
        let seed = "x".repeat(100_000);
        assert_mentions(merge(&[&format!("k0: &a0 {{a: {seed}}}\n{}", doubling(template))]), "too large");
    }
    let chained = doubling("kN: {_: (( inject jP ))}\njN: {_: (( inject kN ))}\n");
    assert_mentions(merge(&[&format!("j0: {{a: 1}}\n{chained}")]), "each build on the one before");
    assert_mentions(merge(&[&format!("a: {}", "[".repeat(10_000))]), "limit");
}

#[test]
fn files_are_read_as_people_save_them() {
    assert_eq!(
        merge(&["", "# nothing\n", "---\n", "\u{feff}a: |\r\n  x\r\n  é\r\nb: (( grab a ))"]),
        r"{'a':'x\né\n','b':'x\né\n'}"
    );
    assert_mentions(merge(&["a: 1", "\n- a"]), "1.yml:2:1: the root of 1.yml is a list, not a map");
    assert_eq!(merge(&["a: ((\u{a0}concat\u{a0}1\u{a0}2\u{a0}))"]), "{'a':'12'}");
    for without_mark in ["a\0:\0", "#\0\n\0a\0:\0", "\0#\0\n"] {
        assert_mentions(merge(&[without_mark]), "invalid YAML");
    }
}

#[test]
fn the_result_does_not_depend_on_the_order_of_keys() {
    let mut lines = [
        "base: &base {p: 1, l: [b, a]}",
        "copy: {_: (( inject base )), q: (( calc \"copy.p + 1\" ))}",
        "names: (( keys copy ))",
        "text: (( join \",\" names copy.q ))",
        "gone: (( prune ))",
    ];
    let expected = merge(&[&lines.join("\n")]);
    assert_mentions(expected.clone(), "'text':'l,p,q,2'");
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..20 {
        random.shuffle(&mut lines);
        assert_eq!(merge(&[&lines.join("\n")]), expected);
    }
}

#[test]
fn any_string_survives_being_written_as_yaml() {
    let pieces = [
        "a",
        " ",
        "\n",
        "'",
        "\"",
        "#",
        ":",
        "-",
        "?",
        "1",
        ".",
        "no",
        "~",
        "[",
        "\t",
        "é",
        "word word word word word ",
    ];
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..2_000 {
        let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let json = serde_json::json!({ &text: [&text] }).to_string();
        let yaml = load::data("in", json.clone()).unwrap().to_yaml().unwrap();
        assert_eq!(load::data("out", yaml.clone()).unwrap().to_json().unwrap(), json, "{yaml}");
    }
}

#[test]
fn mutated_input_never_panics() {
    let seed = "a: &x {l: [{name: b}, (( append )), 1], _: (( inject m ))}\nm: {k: (( calc \"1 + a.k\" )), s: (( sort ))}\n\
                r: (( grab a[m.k] || $X, \"é\" ))\nz: [*x, (( delete 0 )), (( ips \"::/0\" 1 2 ))]\n";
    let characters: Vec<char> = seed.chars().collect();
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..3_000 {
        let mut mutated = characters.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..mutated.len());
            let from = random.usize(..mutated.len());
            if random.bool() { mutated[at] = mutated[from] } else { _ = mutated.remove(at) }
        }
        let text: String = mutated.into_iter().collect();
        assert!(!merge(&[&text]).is_empty() && !merge(&[seed, &text]).is_empty());
    }
}

#[test]
fn levels_merge_from_the_top_with_facts_last_and_each_file_read_once() {
    let files = [
        (
            "/p/config/config.yaml",
            "order: [root]\nfacts: {env: wrong}\nname: (( concat facts.env \"-\" facts.app ))",
        ),
        ("/p/config/prod/b.config.yaml", "order: [(( append )), b]"),
        ("/p/config/prod/a.config.yaml", "order: [(( append )), a]"),
        ("/p/config/prod/config.yaml", "order: [(( append )), prod]"),
        ("/p/config/prod/other.yaml", "order: [never]"),
    ];
    let cache = Cache::new("/p".into());
    // The second selection finds everything in the cache.
    for (app, files) in [("1", memory(&files)), ("config", memory(&[]))] {
        let selection = Selection::new(
            "config/{{facts.env?}}/{{ facts.app? }}",
            &Path::new("/p/config/prod").join(app),
            &[],
        )
        .unwrap();
        let result = cache
            .merge(&selection, &files)
            .unwrap()
            .evaluate(&operator_context(&files), &Filter::default())
            .unwrap();
        let expected = format!(
            "{{'facts':{{'app':'{app}','env':'prod'}},'name':'prod-{app}','order':['root','prod','a','b']}}"
        );
        assert_eq!(result.to_json().unwrap().replace('"', "'"), expected);
    }
}

#[test]
fn a_path_must_fit_its_layout() {
    let error =
        |layout: &str, dir: &str| Selection::new(layout, Path::new(dir), &[]).err().unwrap().to_string();
    assert_mentions(
        error("config/{{a}}/{{b}}", "/p/config/x"),
        "its depth below `config` is 1, and the layout needs 2",
    );
    assert_mentions(error("config/{{a}}", "/p/other/x"), "below a directory named `config`");
    assert_mentions(error("config/env-{{a}}", "/p/config/x"), "`env-{{a}}` is not a key in double braces");
    assert_mentions(error("config/{{a}}/{{a.b}}", "/p/config/x/z"), "overlap");
}

#[test]
fn included_files_are_known_even_if_other_operators_fail() {
    let files =
        memory(&[("/p/c/config.yaml", "a: (( file name ))\nname: (( concat e \".txt\" ))\nb: (( param ))")]);
    let selection = Selection::new("c/{{e?}}", Path::new("/p/c/dev"), &[]).unwrap();
    assert_eq!(
        Cache::new("/p".into()).included_files(&selection, Path::new("/p/s"), &files),
        [Path::new("/p/s/dev.txt")]
    );
}

#[test]
fn a_run_of_markers_does_what_they_do_one_by_one() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut successes = 0;
    for round in 0..400 {
        let item = |name: u8, id: usize| match round % 4 {
            0 => format!("u{name}"),
            _ => format!("{{name: u{name}, id: {id}}}"),
        };
        let items: Vec<_> = (0..14).map(|id| item(random.u8(..6), id)).collect();
        let base = format!("l: [{}]", items.join(", "));
        let markers: Vec<_> = (20..25)
            .map(|id| match (random.u8(..6), random.u8(..if round % 4 == 0 { 3 } else { 5 })) {
                (name, 0..3) => format!("(( delete \"u{name}\" ))"),
                (name, side) => {
                    let side = if side == 3 { "before" } else { "after" };
                    let new = random.u8(5..30);
                    format!("(( insert {side} \"u{name}\" )), {}, {}", item(new, id), item(new, id + 10))
                }
            })
            .collect();
        let outcome = |separator: &str| {
            let result =
                evaluated(&[&base, &format!("l: [{}]", markers.join(separator))], &Filter::default());
            result
                .map(|node| node.to_json().unwrap())
                .map_err(|error| error.split(" l").nth(1).map(str::to_owned))
        };
        assert_eq!(outcome(", "), outcome(", (( append )), "), "{base} {markers:?}");
        successes += usize::from(outcome(", ").is_ok());
    }
    assert!(successes > 50, "{successes}");
}

#[test]
fn keys_that_are_set_aside_change_no_result() {
    let table: String = (0..80).map(|n| format!("k{n}: {{l: [b, a], m: {{n: {n}}}, to: k7}}\n")).collect();
    let lines = [
        "a: (( grab k1 ))",
        "a: {l: (( sort ))}",
        "a: {m: (( prune ))}",
        "b: (( grab [k2.to].m.n ))",
        "c: (( grab k3.gone || k99 || k4.l.0 ))",
        "d: (( grab k5.mm ))",
        "e: {i: (( inject k6.m || k1.m ))}",
        "f: (( keys $ ))",
        "g: (( calc \"k8.m.n + 1\" ))",
        "k1: {m: {more: 1}}",
        "k2: (( prune ))",
        "k4: {l: (( sort ))}",
        "k7: {m: {n: (( grab k9.m.n ))}}",
        "z: 1",
    ];
    let files = memory(&[]);
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..300 {
        let texts: Vec<_> = (0..4).map(|_| lines[random.usize(..lines.len())]).collect();
        let mut whole = Merged::default();
        let mut split = split::SplitTree::default();
        for (index, text) in [&*table].into_iter().chain(texts.clone()).enumerate() {
            let document = Document::parse("c.yaml", text.into()).unwrap();
            whole.add(&document).unwrap();
            split.add(&document).unwrap();
            if index > 1 || random.bool() {
                split = split.for_sharing();
            }
        }
        let expected = whole
            .evaluate(&operator_context(&files), &Filter::default())
            .map(|node| node.to_value().unwrap());
        let found = split.to_value(&operator_context(&files)).map(Result::unwrap);
        let found = found.map_err(|errors| errors[0].to_string());
        let expected = expected.map_err(|errors| errors[0].to_string());
        assert_eq!(found, expected, "{texts:?}");
    }
}
