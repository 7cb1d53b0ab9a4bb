//! Tests the forms in which `list` gives its stacks and their reasons.
use serde_json::{Value, json};

use super::{edit, two_stacks};

#[test]
fn why_gives_the_chain() {
    let repo = two_stacks();
    repo.branch_off();
    edit(&repo, "modules/n/main.tf b/main.tf");
    assert_eq!(
        repo.terrace("list --changed --why").ok(),
        "a - stack calls the module /modules/m, which calls the module /modules/n, and /modules/n/main.tf changed\n\
         b - stack has unmerged changes in /b/main.tf\n"
    );
    repo.terrace("list --why").refused(&["--changed"]);
}

#[test]
fn json_has_the_attributes_and_all_reasons() {
    let repo = two_stacks();
    repo.write("a/stack.tm.hcl", "stack {\n  id = \"one\"\n  tags = [\"x\"]\n  after = [\"/b\"]\n}\n");
    repo.branch_off();
    edit(&repo, "a/main.tf modules/m/main.tf");
    let listing: Value = serde_json::from_str(&repo.terrace("list --changed --format json").ok()).unwrap();
    let chain = json!([{"kind": "module", "path": "/modules/m", "at": "a/main.tf:2:12"}]);
    let expected = json!([{
        "path": "a", "project_path": "/a", "id": "one", "name": "a", "description": "", "tags": ["x"],
        "after": ["/b"], "before": [], "wants": [], "wanted_by": [], "state_reads": [],
        "reasons": [
            {"kind": "own-file", "file": "/a/main.tf", "chain": []},
            {"kind": "input", "file": "/modules/m/main.tf", "chain": chain},
        ],
    }]);
    assert_eq!(listing, expected);
    let matrix = repo.terrace("list --changed --format matrix").ok();
    assert_eq!(matrix, "{\"include\":[{\"id\":\"one\",\"name\":\"a\",\"path\":\"a\"}]}\n");
}

#[test]
fn affected_by_needs_no_git() {
    let repo = two_stacks();
    repo.write("root.tm", "terramate {\n  required_version = \">= 0.1\"\n}\n");
    repo.sh("rm -rf .git");
    assert_eq!(
        repo.sh("cd a; terrace list --affected-by ../modules/n; cd ..; terrace list --affected-by $PWD/b/x"),
        ".\nb\n"
    );
    repo.terrace("list --changed").refused(&["needs a git repository"]);
}
