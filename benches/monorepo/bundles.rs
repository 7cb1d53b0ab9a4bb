//! Times `generate` on instances of the manual's bundle, each of which makes two stacks.

use crate::workload::Repo;
use crate::{Program, compare, median};

pub fn table(ours: &Program, peer: Option<&Program>, instances: usize) {
    println!("{instances} instances\n\n| Job | terrace | Peer | Ratio |\n|---|---|---|---|");
    compare("first generate", ours, peer, |program| median(|| program.time(&project(instances), "generate")));
    let repo = project(instances);
    ours.time(&repo, "generate");
    compare("check", ours, peer, |program| median(|| program.time(&repo, "generate --detailed-exit-code")));
    println!();
}

/// A repository with the files of `docs/bundles.md`, in which the one instance is repeated.
pub fn project(instances: usize) -> Repo {
    let repo = Repo::new();
    for block in include_str!("../../docs/bundles.md").split("```").skip(1).step_by(2) {
        let text = block.split_once('\n').unwrap().1;
        match text.strip_prefix("# ").and_then(|rest| rest.lines().next()) {
            Some(name) if name.ends_with(".tm.yml") => {
                for n in 0..instances {
                    repo.write(
                        &format!("teams/t{}/s{n}.tm.yml", n / 10),
                        &text.replace("orders", &format!("s{n}")),
                    );
                }
            }
            Some(name) => repo.write(name, text),
            None => {}
        }
    }
    repo
}
