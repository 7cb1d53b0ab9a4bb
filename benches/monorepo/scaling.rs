//! Measures how the processor time grows when a project grows tenfold in one direction.

use crate::workload::{self, Repo, module_call};
use crate::{Program, deploy};

pub const STACK: &str = "stack {}\n";

/// One way to grow a project, and the command to time on it.
struct Direction {
    name: &'static str,
    /// The smaller of the two sizes.
    size: usize,
    arguments: &'static str,
    /// Builds the project at a given size.
    build: fn(usize) -> Repo,
}

const fn direction(
    name: &'static str,
    size: usize,
    arguments: &'static str,
    build: fn(usize) -> Repo,
) -> Direction {
    Direction { name, size, arguments, build }
}

const DIRECTIONS: &[Direction] = &[
    direction("stacks", 500, "generate", workload::monorepo),
    direction("bundle instances", 500, "generate", crate::bundles::project),
    direction("globals in one file", 10_000, "generate", |size| {
        one_stack(&block("globals", size, |n| format!("g{n} = {n}")), "global.g0")
    }),
    direction("length of a chain of globals", 10_000, "generate", |size| {
        let chain = block("globals", size, |n| format!("g{n} = global.g{}", n + 1));
        one_stack(&format!("{chain}globals {{\ng{size} = 0\n}}\n"), "global.g0")
    }),
    direction("keys in one object", 10_000, "generate", |size| {
        one_stack(&format!("globals {{\n{}}}\n", block("o =", size, |n| format!("k{n} = [{n}]"))), "global.o")
    }),
    direction("templates", 1_000, "generate", |size| {
        one_stack(&(0..size).map(|n| template(&format!("{n}.tf"), "1")).collect::<String>(), "1")
    }),
    direction("directory depth", 50, "generate", |size| {
        let repo = one_stack("", "global.n");
        for (branch, depth) in (0..20).flat_map(|branch| (0..size).map(move |depth| (branch, depth))) {
            let stack = if depth + 1 == size { STACK } else { "" };
            repo.write(
                &format!("{branch}/{}g.tm", "d/".repeat(depth)),
                &format!("globals {{\nn = {depth}\n}}\n{stack}"),
            );
        }
        repo.write("n.tm", "globals {\nn = 0\n}\n");
        repo
    }),
    direction("modules", 500, "list --changed", |size| {
        let repo = Repo::new();
        repo.write("s/stack.tm", STACK);
        repo.write("s/main.tf", &module_call("../m/n0"));
        for n in 0..size {
            repo.write(&format!("m/n{n}/main.tf"), &module_call(&format!("../n{}", n + 1)));
        }
        repo.write(&format!("m/n{size}/main.tf"), "");
        edited(repo, [format!("m/n{size}/main.tf")])
    }),
    direction("changed files", 1_000, "list --changed", |size| {
        let repo = Repo::new();
        for n in 0..100 {
            repo.write(&format!("s{n}/stack.tm"), STACK);
        }
        edited(repo, (0..size).map(|n| format!("s{}/{n}.txt", n % 100)))
    }),
    direction("stacks that read one inventory", 200, "generate", |size| {
        let read = r#"tm_yamldecode(tm_file("${terramate.stack.path.to_root}/inventory.yaml"))"#;
        let repo =
            many_stacks(size, &format!("inventory = {read}"), "global.inventory[terramate.stack.name].zone");
        repo.write("inventory.yaml", &lines(size, |n| format!("s{n}: {{zone: z{n}, size: {n}}}")));
        repo
    }),
    direction("stacks in a table computed from a number", 400, "generate", |size| {
        let table = "{ for n, dir in terramate.stacks.list : dir => global.first + n }";
        many_stacks(
            size,
            &format!("first = 1000\nports = {table}"),
            "global.ports[terramate.stack.path.absolute]",
        )
    }),
    direction("stacks with a top-level YAML key each", 200, "generate", |size| {
        let repo = many_stacks(size, r#"all = tm_merge_config("{{facts.name}}", ".")"#, "global.all.own");
        let keys = lines(size, |n| format!("s{n}: {{zone: z{n}}}"));
        repo.write("config.yaml", &format!("{keys}own: (( grab [facts.name].zone ))\n"));
        repo
    }),
    direction("stacks with a fileset", 400, "list --changed", |size| {
        let fileset = |n| format!("locals {{\nall = fileset(\"../shared\", \"**/s{n}-*.yaml\")\n}}\n");
        over_one_tree(size, |repo, n| repo.write(&format!("s{n}/main.tf"), &fileset(n)))
    }),
    direction("stacks with a watch glob", 400, "list --changed", |size| {
        let stack = |n| format!("stack {{\nwatch = [\"/shared/**/s{n}-*.yaml\"]\n}}\n");
        over_one_tree(size, |repo, n| repo.write(&format!("s{n}/stack.tm"), &stack(n)))
    }),
    direction("globals, half of them unused", 2_000, "check --allow stale-code", |size| {
        let reads = lines(size / 2, |n| format!("global.name_{},", 2 * n));
        one_stack(&block("globals", size, |n| format!("name_{n} = 1")), &format!("[\n{reads}]"))
    }),
    direction("labelled globals", 2_000, "explain global.all --stack .", |size| {
        one_stack(&lines(size, |n| format!("globals all k{n} {{\nid = {n}\n}}")), "1")
    }),
    direction("YAML keys", 2_000, "config explain a all --layout {{facts.name}}", |size| {
        let repo = Repo::new();
        let keys = format!("all:\n{}", lines(size, |n| format!("  k{n}: {n}")));
        repo.write("config.yaml", &keys);
        repo.write("a/config.yaml", &keys);
        repo
    }),
    direction(
        "list items deleted, inserted and grabbed by name",
        1_000,
        "config merge --files a.yaml b.yaml",
        |size| {
            let repo = Repo::new();
            let edit = |n| format!("- (( insert after \"u{n}\" ))\n- name: v{n}\n- (( delete \"u{n}\" ))");
            let grabs = lines(size, |n| format!("g{n}: (( grab all.v{n}.name ))"));
            repo.write("a.yaml", &format!("all:\n{}", lines(size, |n| format!("- name: u{n}"))));
            repo.write("b.yaml", &format!("all:\n{}{grabs}", lines(size, edit)));
            repo
        },
    ),
    direction("stacks in ten tag tiers", 400, "graph", tiers),
    direction("stacks that read state, ordered", 500, "list --run-order", tiers),
    direction("stacks that read state, checked", 500, "check", tiers),
    direction("stacks in two deployments, ordered", 500, "list --run-order", deployed),
    direction("stacks in two deployments, pending", 500, "list --pending", deployed),
    direction("stacks in two deployments, recorded", 500, "status", deployed),
    direction("deployments of one stack, recorded", 100, "status", deploy::deployments_of_one_stack),
    direction("deployments of five stacks each, checked", 100, "check", deploy::tenants),
    direction(
        "deployments of five stacks each, ordered",
        100,
        "list --deployments --run-order",
        deploy::tenants,
    ),
    direction("states that one stack reads", 300, "list --run-order", deploy::state_reads),
    direction("removed stacks, with as many new ones", 200, "status", deploy::removed_stacks),
    direction("stacks, planned", 500, "plan", deploy::planned_stacks),
    direction("changed resources, planned", 10_000, "plan", deploy::changed_resources),
    direction("drifted resources, planned", 10_000, "plan", deploy::drifted_resources),
    direction("drifted keys of one map, planned", 10_000, "plan", deploy::drifted_keys),
];

/// Prints the table with a row for each direction.
pub fn table(ours: &Program) {
    println!("| Direction | Size | Time | At ten times the size | Growth |\n|---|---|---|---|---|");
    let word = std::env::var("TERRACE_BENCH_DIRECTION").unwrap_or_default();
    for &Direction { name, size, arguments, build } in DIRECTIONS.iter().filter(|it| it.name.contains(&word))
    {
        let [small, large] = [size, 10 * size].map(|size| {
            let repo = build(size);
            if arguments.contains("pending") || arguments == "status" {
                let applied = repo.sh("git rev-parse --quiet --verify applied || git rev-parse HEAD");
                ours.time(&repo, &format!("record seed {}", applied.trim()));
            }
            if arguments == "plan" {
                return ours.own_cost(&repo, arguments).processor_time;
            }
            // The first run may have files to write.
            ours.processor_time(&repo, arguments).min(ours.processor_time(&repo, arguments))
        });
        println!("| {name} | {size} | {small:.1?} | {large:.1?} | {:.1}x |", large.div_duration_f64(small));
    }
}

pub fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|n| line(n) + "\n").collect()
}

fn block(header: &str, count: usize, line: impl Fn(usize) -> String) -> String {
    format!("{header} {{\n{}}}\n", lines(count, line))
}

fn template(label: &str, expression: &str) -> String {
    format!("generate_hcl \"{label}\" {{\ncontent {{\nx = {expression}\n}}\n}}\n")
}

/// One stack with `configuration`, and a template that renders `expression`.
fn one_stack(configuration: &str, expression: &str) -> Repo {
    let repo = Repo::new();
    repo.write("stack.tm", &format!("{STACK}{configuration}{}", template("x.tf", expression)));
    repo
}

/// `count` stacks that share `globals`, and a template that renders `expression`.
fn many_stacks(count: usize, globals: &str, expression: &str) -> Repo {
    let repo = Repo::new();
    repo.write("root.tm", &format!("globals {{\n{globals}\n}}\n{}", template("x.tf", expression)));
    for n in 0..count {
        repo.write(&format!("s{n}/stack.tm"), STACK);
    }
    repo
}

/// Stacks that `add_reader` points at a changed file each, all in one tree.
fn over_one_tree(count: usize, add_reader: impl Fn(&Repo, usize)) -> Repo {
    let repo = Repo::new();
    for n in 0..count {
        repo.write(&format!("s{n}/stack.tm"), STACK);
        add_reader(&repo, n);
    }
    edited(repo, (0..count).map(|n| format!("shared/e{}/s{n}-values.yaml", n % 20)))
}

/// `count` stacks in ten tiers. Each stack runs after the tier before its own, and reads the state of one stack there.
pub fn tiers(count: usize) -> Repo {
    let repo = Repo::new();
    let state = |n: usize| format!("bucket = \"state\"\nkey = \"s{n}\"\n");
    for n in 0..count {
        let mut stack = format!("stack {{\ntags = [\"tier{}\"]\n", n % 10);
        let mut code = format!("terraform {{\nbackend \"s3\" {{\n{}}}\n}}\n", state(n));
        if n % 10 > 0 {
            stack += &format!("after = [\"tag:tier{}\"]\n", n % 10 - 1);
            let settings = format!("backend = \"s3\"\nconfig = {{\n{}}}\n", state(n - 1));
            code += &format!("data \"terraform_remote_state\" \"below\" {{\n{settings}}}\n");
        }
        repo.write(&format!("s/{n}/stack.tm"), &(stack + "}\n"));
        repo.write(&format!("s/{n}/main.tf"), &code);
    }
    repo
}

/// The stacks of [`tiers`], each in the deployments `staging` and `production`.
fn deployed(count: usize) -> Repo {
    let repo = tiers(count);
    let deployment = |name: &str, more: &str| {
        format!("deployment \"{name}\" {{\nstacks = [\"/s/*\"]\nworkspace = \"{name}\"\n{more}}}\n")
    };
    repo.write(
        "terrace.hcl",
        &(deployment("staging", "") + &deployment("production", "after = [\"staging\"]\n")),
    );
    repo.commit();
    repo
}

/// Commits `repo`, and then commits an edit of each of `files` on a branch.
fn edited(repo: Repo, files: impl IntoIterator<Item = String>) -> Repo {
    repo.branch_off();
    for name in files {
        repo.write(&name, "# edited\n");
    }
    repo.commit();
    repo
}
