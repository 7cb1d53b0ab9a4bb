//! Tests that no stack name, value or error can steer a terminal or a CI runner through what a command prints.

use crate::sandbox::Sandbox;

const ODD_NAME: &str = "a\u{1b}[2J\u{202e}b ##[add-mask]c\n::add-mask::d";

#[test]
fn no_command_prints_an_escape_a_bidi_mark_or_a_workflow_command() {
    let stack = "stack {\n  description = \"\\u001b[2J\\u202e ##[add-mask]x\\n::add-mask::y\"\n}\n";
    let code = "globals {\n  odd = \"\\u202e ##[add-mask]x\"\n}\ngenerate_file \"out.txt\" {\n  content = \"x\"\n}\n";
    let repo = Sandbox::new(&[
        (&format!("{ODD_NAME}/stack.tm"), stack),
        ("root.tm", code),
        ("b/stack.tm", "stack   {}\n"),
    ]);
    let print_all = |commands: &[&str]| {
        for command in commands {
            let shown = repo.sh(&format!("terrace {command} 2>&1 || true"));
            assert!(!shown.contains(['\u{1b}', '\u{202e}']) && !shown.contains("##["), "{command}: {shown}");
            assert!(!shown.lines().any(|line| line.trim_start().starts_with("::")), "{command}: {shown}");
            assert!(shown.contains("add-mask"), "{command} shows nothing odd: {shown}");
        }
    };
    print_all(&["check", "check --format json", "generate"]);
    repo.commit();
    print_all(&[
        "list",
        "list --tree",
        "list --format json",
        "list --format matrix",
        "list --pending --why",
        "status",
        "status --format json",
        "graph",
        "debug show metadata",
        "debug show globals",
        "explain global.odd",
        "run -X -- true",
        "run -X --output prefixed -- echo x",
        "run -X --output grouped -- false",
    ]);
    repo.write(&format!("{ODD_NAME}/broken.tm"), "globals {\n  x = # ##[add-mask]z \u{202e}\n}\n");
    print_all(&["list", "list --log-fmt text", "list --log-fmt json"]);
}
