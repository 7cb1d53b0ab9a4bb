//! Tests random projects and edits against an answer that is worked out from the model and not from the files.

use super::{call, listed};
use crate::sandbox::{STACK, Sandbox};

const STACKS: usize = 8;
const MODULES: usize = 12;
const DATA: usize = 8;

/// Stacks come first, then modules, then data files.
fn path(node: usize) -> String {
    match node {
        0..STACKS => format!("stacks/s{node}"),
        _ if node < STACKS + MODULES => format!("modules/m{node}"),
        _ => format!("data/d{node}.txt"),
    }
}

/// Writes one of the ways in which `from` can use `to`.
fn connect(repo: &Sandbox, random: &mut fastrand::Rng, from: usize, to: usize) {
    let file = format!("{}/use{to}", path(from));
    let way = format!("../../{}", path(to));
    let link = |name: &str| _ = repo.sh(&format!("ln -s {way} {name}"));
    let (extension, text) = match (to < STACKS + MODULES, random.u8(..4)) {
        (true, 0) => ("tf", call(&way)),
        (true, 1) => ("tf.json", format!(r#"{{"module": {{"m{to}": {{"source": "{way}"}}}}}}"#)),
        (true, 2) => (
            "tofu",
            format!("locals {{\n l{to} = \"{way}\"\n}}\nmodule \"m{to}\" {{\n source = local.l{to}\n}}\n"),
        ),
        (true, _) => {
            link(&file);
            ("tf", call(&format!("./use{to}")))
        }
        (false, 0) => ("tf", format!("output \"o{to}\" {{ value = file(\"${{path.module}}/{way}\") }}")),
        (false, 1) => ("tf", format!("output \"o{to}\" {{ value = templatefile(\"{way}\", {{}}) }}")),
        (false, 2) => ("tf", format!("data \"x\" \"o{to}\" {{ input = \"${{path.root}}/{way}\" }}")),
        (false, _) => return link(&file),
    };
    repo.write(&format!("{file}.{extension}"), text);
}

fn reaches(edges: &[(usize, usize)], start: usize, edited: &[usize]) -> bool {
    let mut seen = vec![start];
    while let Some(&(_, to)) = edges.iter().find(|(from, to)| seen.contains(from) && !seen.contains(to)) {
        seen.push(to);
    }
    seen.iter().any(|node| edited.contains(node))
}

#[test]
fn exactly_the_stacks_that_reach_an_edit_are_listed() {
    let all = STACKS + MODULES + DATA;
    let file = |node| if node < STACKS + MODULES { path(node) + "/main.tf" } else { path(node) };
    for seed in 0..6 {
        let repo = Sandbox::new(&[]);
        let mut random = fastrand::Rng::with_seed(seed);
        for node in 0..all {
            repo.write(&file(node), "");
        }
        for node in 0..STACKS {
            repo.write(&(path(node) + "/stack.tm.hcl"), STACK);
        }
        let mut edges: Vec<_> =
            (0..30).map(|_| (random.usize(..STACKS + MODULES), random.usize(STACKS..all))).collect();
        edges.sort_unstable();
        edges.dedup();
        for &(from, to) in &edges {
            connect(&repo, &mut random, from, to);
        }
        repo.branch_off();
        for _ in 0..8 {
            let edited = [random.usize(..all), random.usize(STACKS..all)];
            repo.write(&file(edited[0]), "# edited");
            let second = if random.bool() { "rm -f" } else { "echo '#' >>" };
            let keep = ["true", "git add -A", "git commit -qam edit"][random.usize(..3)];
            repo.sh(&format!("{second} {}; {keep}", file(edited[1])));
            let expected: Vec<_> =
                (0..STACKS).filter(|&stack| reaches(&edges, stack, &edited)).map(path).collect();
            assert_eq!(listed(&repo, "--changed"), expected.join(" "), "seed {seed}, edits of {edited:?}");
            repo.sh("git reset -q --hard main");
        }
    }
}
