//! The commands that edit a project: `create`, `init`, `move` and `clone`.

mod cloning;
mod create;
mod moving;
mod signals;
mod stale;

use crate::sandbox::Sandbox;

const DEVELOPMENT: &str = "stacks/aws/acme-development";

/// A copy of the repository's example project, on a new branch.
fn example() -> Sandbox {
    let repo = Sandbox::copy_of(&["terramate.tm.hcl", "stacks", "modules"]);
    repo.branch_off();
    repo
}

/// A listing of every name, mode, link and content outside `.git`, to show that nothing has changed.
fn fingerprint(repo: &Sandbox) -> String {
    repo.sh("all() { find . -name .git -prune -o \"$@\"; }
        all -print | sort; all -type f -perm -100 -print | sort; all -type l -exec readlink {} \\; | sort
        all -type f -exec cksum {} + | sort")
}

/// `text` with `ID` in place of each UUID, since new ids are random.
fn without_ids(text: impl ToString) -> String {
    regex::Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
        .unwrap()
        .replace_all(&text.to_string(), "ID")
        .into()
}
