//! How the time grows when a project grows tenfold in one direction.

use crate::workload::{self, Repo, module_call};
use crate::{Program, median};

const STACK: &str = "stack {}\n";

/// Its name, the smaller size, the command, and what builds the project.
type Direction = (&'static str, usize, &'static str, fn(usize) -> Repo);

const DIRECTIONS: [Direction; 8] = [
    ("stacks", 500, "generate", workload::monorepo),
    ("globals in one file", 10_000, "generate", |size| {
        one_stack(&block("globals", size, |n| format!("g{n} = {n}")), "global.g0")
    }),
    ("length of a chain of globals", 10_000, "generate", |size| {
        let chain = block("globals", size, |n| format!("g{n} = global.g{}", n + 1));
        one_stack(&format!("{chain}globals {{\ng{size} = 0\n}}\n"), "global.g0")
    }),
    ("keys in one object", 10_000, "generate", |size| {
        one_stack(&format!("globals {{\n{}}}\n", block("o =", size, |n| format!("k{n} = [{n}]"))), "global.o")
    }),
    ("templates", 1_000, "generate", |size| {
        one_stack(&(0..size).map(|n| template(&format!("{n}.tf"), "1")).collect::<String>(), "1")
    }),
    ("directory depth", 50, "generate", |size| {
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
    ("modules", 500, "list --changed", |size| {
        let repo = Repo::new();
        repo.write("s/stack.tm", STACK);
        repo.write("s/main.tf", &module_call("../m/n0"));
        (0..size)
            .for_each(|n| repo.write(&format!("m/n{n}/main.tf"), &module_call(&format!("../n{}", n + 1))));
        repo.write(&format!("m/n{size}/main.tf"), "");
        edited(repo, [format!("m/n{size}/main.tf")])
    }),
    ("changed files", 1_000, "list --changed", |size| {
        let repo = Repo::new();
        (0..100).for_each(|n| repo.write(&format!("s{n}/stack.tm"), STACK));
        edited(repo, (0..size).map(|n| format!("s{}/{n}.txt", n % 100)))
    }),
];

pub fn table(ours: &Program) {
    println!("| Direction | Size | Time | At ten times the size | Growth |\n|---|---|---|---|---|");
    for (direction, size, arguments, build) in DIRECTIONS {
        let [small, large] = [size, 10 * size].map(|size| {
            let repo = build(size);
            ours.time(&repo, arguments);
            median(|| ours.time(&repo, arguments))
        });
        println!(
            "| {direction} | {size} | {small:.1?} | {large:.1?} | {:.1}x |",
            large.div_duration_f64(small)
        );
    }
}

fn block(header: &str, lines: usize, line: impl Fn(usize) -> String) -> String {
    format!("{header} {{\n{}}}\n", (0..lines).map(|n| line(n) + "\n").collect::<String>())
}

fn template(label: &str, expression: &str) -> String {
    format!("generate_hcl \"{label}\" {{\ncontent {{\nx = {expression}\n}}\n}}\n")
}

fn one_stack(configuration: &str, expression: &str) -> Repo {
    let repo = Repo::new();
    repo.write("stack.tm", &format!("{STACK}{configuration}{}", template("x.tf", expression)));
    repo
}

fn edited(repo: Repo, files: impl IntoIterator<Item = String>) -> Repo {
    repo.branch_off();
    files.into_iter().for_each(|name| repo.write(&name, "# edited\n"));
    repo.commit();
    repo
}
