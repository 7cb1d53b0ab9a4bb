//! Tests `run`, scripts, and the commands around them.

mod deleted;
mod deployments;
mod execution;
mod flags;
#[cfg(target_os = "linux")]
pub mod job;
mod safeguards;
mod scripts;
mod selection;
mod sharing;
#[cfg(target_os = "linux")]
mod signals;
#[cfg(target_os = "linux")]
mod stopping;
mod vendor;

use crate::sandbox::{Output, Sandbox};

/// Prints the name of the stack's directory, and exits with the number in its file `status`.
const NOTE: &str = "sh -c 'echo ${PWD##*/}; exit $(cat status 2>/dev/null)'";

/// A stack for each directory, with these attributes apart by `;`. Nothing is committed.
fn stacks(stacks: &[(&str, &str)]) -> Sandbox {
    let repo = Sandbox::new(&[]);
    for (dir, attributes) in stacks {
        repo.write(
            &format!("{dir}/stack.tm.hcl"),
            format!("stack {{\n{}\n}}\n", attributes.replace(';', "\n")),
        );
    }
    repo
}

fn config(body: &str) -> String {
    format!("terramate {{\nconfig {{\n{body}\n}}\n}}\n")
}

/// The exit status of `run`, and where it ran.
fn visited(repo: &Sandbox, flags: &str) -> (i32, String) {
    let Output { code, stdout, .. } = repo.attempt(&format!("terrace run {flags} -- {NOTE}"));
    (code.unwrap(), stdout.trim_end().replace('\n', " "))
}

#[track_caller]
fn assert_runs(repo: &Sandbox, flags: &str, code: i32, stacks: &str) {
    assert_eq!(visited(repo, flags), (code, stacks.to_owned()), "run {flags}");
}
