//! Tests the order and `wants`, mostly on random projects against a plain search.
use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::wants::Wants;
use super::{Direction, Selection};
use crate::analysis::deployments::{Deployments, EnvMode};
use crate::base::graph::Outcome;
use crate::codegen::project::tests::in_memory;
use crate::codegen::project::{Project, Reference, Stack};

const TAGS: usize = 4;

/// Stacks that name each other by path and by tag, in the two given attributes.
fn random_project(random: &mut fastrand::Rng, attributes: [&str; 2]) -> Project {
    let mut dirs = vec!["s0".to_owned()];
    for number in 1..random.usize(2..12) {
        let parent = if random.u8(..4) == 0 {
            format!("{}/", dirs[random.usize(..dirs.len())])
        } else {
            String::new()
        };
        dirs.push(format!("{parent}s{number}"));
    }
    let mut text = |_: &String| {
        let lists = attributes.map(|attribute| match random.u8(..10) {
            0 => format!("{attribute} = [\"tag:t{}\"]\n", random.usize(..TAGS)),
            1 | 2 => format!("{attribute} = [\"/{}\"]\n", dirs[random.usize(..dirs.len())]),
            _ => String::new(),
        });
        format!("stack {{\ntags = [\"t{}\"]\n{}}}", random.usize(..TAGS * 2), lists.concat())
    };
    let files: Vec<_> = dirs.iter().map(|dir| (format!("{dir}/stack.tm"), text(dir))).collect();
    in_memory(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>()).unwrap()
}

fn names(project: &Project, references: &[Reference], other: &Stack) -> bool {
    references.iter().any(|reference| match reference.text.strip_prefix("tag:") {
        Some(tag) => {
            project.stacks().iter().any(|holder| holder.has_tag(tag) && other.dir.is_within(&holder.dir))
        }
        None => other.dir.ancestors().any(|dir| dir == &*reference.text),
    })
}

/// Grows `start` until no stack outside it is `linked` from one inside.
fn closure<'p>(
    all: &'p [Stack],
    start: &[&'p Stack],
    linked: impl Fn(&Stack, &Stack) -> bool,
) -> Vec<&'p Stack> {
    let mut inside = start.to_vec();
    while let Some(next) =
        all.iter().find(|b| inside.iter().all(|a| a.index != b.index) && inside.iter().any(|a| linked(a, b)))
    {
        inside.push(next);
    }
    inside.sort_by_key(|stack| stack.index);
    inside
}

fn indexes(stacks: &[&Stack]) -> Vec<usize> {
    stacks.iter().map(|stack| stack.index).collect()
}

#[test]
fn the_order_is_that_of_a_graph_with_an_edge_for_each_pair() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut ordered = 0;
    for _ in 0..400 {
        let project = random_project(&mut random, ["after", "before"]);
        let selected: Vec<_> = project.stacks().iter().filter(|_| random.u8(..4) > 0).collect();
        let is_selected = |stack: &Stack| indexes(&selected).contains(&stack.index);
        let leads = |a: &Stack, b: &Stack| {
            let holds_b = |child: &&Stack| {
                child.index != a.index && child.dir.is_within(&a.dir) && b.dir.is_within(&child.dir)
            };
            names(&project, &a.before, b) || (is_selected(a) && selected.iter().any(holds_b))
        };
        let follows = |later: &Stack, earlier: &Stack| match &later.after[..] {
            [only] if later.dir.ancestors().skip(1).any(|dir| dir == &*only.text) => {
                earlier.dir.as_str() == &*only.text
            }
            after => names(&project, after, earlier),
        };
        let precedes = |a: &Stack, b: &Stack| leads(a, b) || follows(b, a);
        let mut left = closure(project.stacks(), &selected, |a, b| leads(a, b) || follows(a, b));
        let all = left.clone();
        let mut queue: Vec<&Stack> = Vec::new();
        for done in 0..=all.len() {
            let is_done = |stack: &Stack| queue.iter().take(done).any(|other| other.index == stack.index);
            let (free, waiting): (Vec<_>, Vec<_>) =
                left.into_iter().partition(|b| all.iter().all(|a| !precedes(a, b) || is_done(a)));
            left = waiting;
            queue.extend(free);
        }
        queue.retain(|stack| is_selected(stack));
        let all = Deployments::plain(&project);
        let chosen = selected.iter().map(|stack| all.of(stack)[0].id).collect();
        let Ok(order) = Selection::new(all, chosen).order(Direction::Forward) else {
            assert!(!left.is_empty(), "a cycle was reported where there is none");
            continue;
        };
        let stacks: Vec<_> = order.deployments.iter().map(|it| it.stack).collect();
        assert_eq!((indexes(&stacks), left.len()), (indexes(&queue), 0));
        let finished = Mutex::new(Vec::<&Stack>::new());
        order.schedule.run(3, |position, _| {
            finished.lock().push(stacks[position]);
            Outcome::Passed
        });
        let finished = finished.into_inner();
        assert_eq!(finished.len(), selected.len());
        assert!(
            (0..finished.len())
                .all(|at| finished[at + 1..].iter().all(|later| !precedes(later, finished[at])))
        );
        ordered += 1;
    }
    assert!(ordered > 100, "only {ordered} projects had no cycle");
}

#[test]
fn wanted_stacks_are_those_that_a_plain_search_finds() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..200 {
        let project = random_project(&mut random, ["wants", "wanted_by"]);
        let selected: Vec<_> = project.stacks().iter().filter(|_| random.u8(..4) == 0).collect();
        let expected = closure(project.stacks(), &selected, |a, b| {
            names(&project, &a.wants, b) || names(&project, &b.wanted_by, a)
        });
        assert_eq!(indexes(&Wants::new(&project).unwrap().with_wanted(&selected)), indexes(&expected));
    }
}

/// Random state reads and two waves, against a plain search for each promise of the order.
#[test]
fn waves_and_state_reads_hold_wherever_they_close_no_cycle() {
    let mut random = fastrand::Rng::with_seed(9);
    let mut dropped = 0;
    for _ in 0..60 {
        let count = random.usize(2..7);
        let blocks = "deployment \"b\" {\n workspace = \"b\"\n after = [\"a\"]\n}\ndeployment \"a\" {\n workspace = \"a\"\n}\n";
        let mut files = vec![("terrace.hcl".to_owned(), blocks.to_owned())];
        for own in 0..count {
            let read = |other: usize| {
                format!(
                    "data \"terraform_remote_state\" \"s{other}\" {{\n backend = \"consul\"\n workspace = terraform.workspace\n config = {{ path = \"s{other}\" }}\n}}\n"
                )
            };
            let reads: String = (0..count).filter(|_| random.u8(..4) == 0).map(read).collect();
            files.push((
                format!("s{own}/main.tf"),
                format!("terraform {{\n backend \"consul\" {{\n path = \"s{own}\"\n }}\n}}\n{reads}"),
            ));
            files.push((format!("s{own}/stack.tm"), "stack {}".to_owned()));
        }
        let project =
            in_memory(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>()).unwrap();
        let selection = select_all(&project);
        for direction in [Direction::Forward, Direction::Reverse] {
            let is_reversed = direction == Direction::Reverse;
            let order = selection.order(direction).unwrap();
            let names: Vec<_> = order.deployments.iter().map(|it| it.name().unwrap()).collect();
            assert!(names.is_sorted() && names.len() == 2 * count, "{names:?}");
            let position = |index| order.deployments.iter().position(|it| it.id == index);
            let edges = selection.dependencies().edges();
            let unkept = edges
                .filter(|(read, owner)| (position(*owner) > position(read.reader)) != is_reversed)
                .count();
            assert_eq!(unkept, order.warnings.len());
            dropped += unkept;
        }
    }
    assert!(dropped > 10, "only {dropped} reads closed a cycle");
}

fn select_all(project: &Project) -> Selection<'_> {
    let all = Deployments::new(project, EnvMode::Unknown).unwrap();
    let chosen = all.ids().collect();
    Selection::new(all, chosen)
}

/// The graph of deployments shares nodes between names. What waits for what must be as with a whole copy for each.
#[test]
fn order_holds_within_each_deployment_and_through_the_stacks_that_lack_it() {
    let mut random = fastrand::Rng::with_seed(10);
    for _ in 0..200 {
        let count = random.usize(2..9);
        let mut ranked: Vec<usize> = (0..count).collect();
        random.shuffle(&mut ranked);
        let mut after = vec![Vec::new(); count];
        for (rank, &stack) in ranked.iter().enumerate() {
            after[stack] = ranked[..rank].iter().copied().filter(|_| random.u8(..3) == 0).collect();
        }
        let paths =
            |stacks: &[usize]| format!("{:?}", Vec::from_iter(stacks.iter().map(|it| format!("/s{it}"))));
        let block = |name| {
            let members: Vec<_> = (0..count).filter(|_| random.u8(..3) == 0).collect();
            format!("deployment \"{name}\" {{\n stacks = {}\n}}\n", paths(&members))
        };
        let mut files = vec![("terrace.hcl".to_owned(), ["a", "b", "c"].map(block).concat())];
        for (stack, earlier) in after.iter().enumerate() {
            files.push((format!("s{stack}/stack.tm"), format!("stack {{\n after = {}\n}}", paths(earlier))));
        }
        let project =
            in_memory(&Vec::from_iter(files.iter().map(|(name, text)| (&**name, &**text)))).unwrap();
        let mut selection = select_all(&project);
        selection.chosen.retain(|_| random.u8(..5) > 0);
        let all = &selection.all;
        let order = selection.order(Direction::Forward).unwrap();
        for position in order.schedule.positions() {
            let later = &order.deployments[position];
            let mut expected = BTreeSet::new();
            let mut pending = Vec::from_iter(after[later.stack.index].iter().map(|&it| (it, later.name())));
            while let Some((stack, name)) = pending.pop() {
                pending.extend(after[stack].iter().map(|&it| (it, name)));
                for earlier in all.counterparts(&project.stacks()[stack], name) {
                    if selection.has(earlier) && expected.insert(earlier.id) {
                        pending.extend(after[stack].iter().map(|&it| (it, earlier.name())));
                    }
                }
            }
            let found = order.schedule.earlier_than(&[position]);
            assert_eq!(BTreeSet::from_iter(found.iter().map(|&it| order.deployments[it].id)), expected);
        }
    }
}

fn backend_with_key(key: &str) -> String {
    format!("terraform {{\n backend \"s3\" {{\n bucket = \"b\"\n key = \"{key}\"\n }}\n}}\n")
}

fn reads(key: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"r\" {{\n backend = \"s3\"\n config = {{ bucket = \"b\", key = {key} }}\n}}\n"
    )
}

/// The order of the stacks `app`, `net` and `zone`, and then the warnings. `files` replace those of the same name.
fn order_with(files: &[(&str, &str)]) -> String {
    let net = backend_with_key("dev/net");
    let zone = backend_with_key("dev/zone");
    let mut all = BTreeMap::from([
        ("app/stack.tm", "stack {}"),
        ("net/stack.tm", "stack {\n id = \"net\"\n}"),
        ("net/main.tf", &*net),
        ("zone/stack.tm", "stack {}"),
        ("zone/main.tf", &*zone),
    ]);
    all.extend(files.iter().copied());
    let project = in_memory(&Vec::from_iter(all)).unwrap();
    let order = select_all(&project).order(Direction::Forward).unwrap();
    let names: Vec<_> = order.deployments.iter().map(|it| it.stack.dir.name()).collect();
    let warnings =
        order.warnings.iter().map(|it| format!("; {}: {}", it.span.as_ref().unwrap().file(), it.message));
    names.join(" ") + &warnings.collect::<String>()
}

#[test]
fn each_kind_of_dependency_orders_with_no_setting() {
    let read = reads("\"dev/net\"");
    let experiment = "terramate {\n config {\n experiments = [\"outputs-sharing\"]\n }\n}\n";
    let input = "input \"x\" {\n backend = \"b\"\n from_stack_id = \"net\"\n value = outputs.x.value\n}\n";
    let needs = |path: &str| format!("dependency \"x\" {{\n config_path = \"{path}\"\n}}\n");
    let off = ("terrace.hcl", "order {\n state_reads = false\n}\n");
    let on = ("terrace.hcl", "order {\n state_reads = true\n}\n");
    assert_eq!(order_with(&[("app/main.tf", &read)]), "net zone app");
    assert_eq!(order_with(&[("app/main.tf", &read), on]), "net zone app");
    assert_eq!(order_with(&[("app/main.tf", &read), off]), "app net zone");
    assert_eq!(order_with(&[("root.tm", experiment), ("app/input.tm", input), off]), "net zone app");
    let net = ("net/terragrunt.hcl", "");
    assert_eq!(order_with(&[("app/terragrunt.hcl", &needs("../net")), net, off]), "net zone app");
    let through_no_stack =
        [("app/terragrunt.hcl", &*needs("../between")), ("between/terragrunt.hcl", &needs("../net")), net];
    assert_eq!(order_with(&through_no_stack), "net zone app");
}

#[test]
fn a_declared_order_wins_over_a_dependency_with_a_warning() {
    assert_eq!(
        order_with(&[
            ("app/main.tf", &reads("\"dev/net\"")),
            ("app/stack.tm", "stack {\n before = [\"/net\"]\n}")
        ]),
        "app zone net; /app/main.tf: /app cannot run after /net, whose state it reads: that would close a cycle"
    );
}

#[test]
fn a_read_that_is_not_understood_orders_or_warns() {
    let warned = "app net zone; /app/main.tf: cannot tell whose state this reads, so its stack may run before the state's owner";
    let unknown = reads("data.external.key.result");
    assert_eq!(order_with(&[("app/main.tf", &unknown)]), warned);
    assert_eq!(order_with(&[("app/main.tf", &unknown.replace("\"s3\"", "var.kind"))]), warned);
    let declared = ("app/stack.tm", "stack {\n after = [\"/net\"]\n}");
    assert_eq!(order_with(&[("app/main.tf", &unknown), declared]), "net zone app");
    // No stack keeps its state in such a backend, or under such a name.
    assert_eq!(order_with(&[("app/main.tf", &unknown.replace("s3", "gcs"))]), "app net zone");
    assert_eq!(order_with(&[("app/main.tf", &reads("\"outside\""))]), "app net zone");
    let partial = ("net/main.tf", "terraform {\n backend \"s3\" {}\n}\n");
    assert_eq!(order_with(&[("app/main.tf", &reads("\"dev/net\"")), partial]), warned);
    let any_network = reads("\"${var.env}/net\"");
    assert_eq!(
        order_with(&[("app/main.tf", &any_network), ("zone/main.tf", &backend_with_key("prod/net"))]),
        "net zone app"
    );
    assert_eq!(
        order_with(&[("app/main.tf", &(reads("\"dev/${var.name}\"") + &backend_with_key("dev/app")))]),
        warned
    );
}

#[test]
fn a_file_that_cannot_be_parsed_is_named() {
    let call = "module \"m\" {\n source = \"../module\"\n}\n";
    let broken = reads("\"dev/net\" +");
    let said = order_with(&[("app/main.tf", call), ("module/main.tf", &broken)]);
    assert!(said.contains("; /module/main.tf: "), "{said}");
    let said = order_with(&[("app/terragrunt.hcl", "dependency \"x\" {")]);
    assert!(said.contains("; /app/terragrunt.hcl: "), "{said}");
}

#[test]
fn a_unit_runs_after_one_inside_it_that_it_depends_on() {
    let order = order_with(&[
        ("app/terragrunt.hcl", "dependency \"x\" {\n config_path = \"inner\"\n}\n"),
        ("app/inner/terragrunt.hcl", ""),
        ("app/inner/stack.tm", "stack {}"),
        ("app/other/stack.tm", "stack {}"),
    ]);
    assert_eq!(order, "inner net zone app other");
}
