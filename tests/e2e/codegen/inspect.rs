//! Tests `fmt`, `debug show`, the `eval` commands and `version`.

use crate::sandbox::{STACK, Sandbox, generating};

const MESSY: &str = "globals {\nlong_name=1\na=2\n}\n";
const TIDY: &str = "globals {\n  long_name = 1\n  a         = 2\n}\n";

#[test]
fn fmt_lists_checks_and_rewrites() {
    let repo = Sandbox::new(&[
        ("b/x.tm.hcl", MESSY),
        ("a.tm", MESSY),
        ("c.tf.tmgen", MESSY),
        ("ok/x.tm", TIDY),
        ("main.tf", MESSY),
        ("s/.tmskip", ""),
        ("s/x.tm", MESSY),
    ]);
    assert_eq!(repo.terrace("fmt --check").refused(&[]).stdout, "a.tm\nb/x.tm.hcl\nc.tf.tmgen\n");
    assert_eq!(repo.terrace("-C b fmt").ok(), "x.tm.hcl\n");
    assert_eq!(repo.terrace("fmt --detailed-exit-code main.tf").code, Some(2));
    assert_eq!(repo.terrace("fmt --detailed-exit-code main.tf").code, Some(0));
    assert_eq!([repo.read("a.tm"), repo.read("b/x.tm.hcl"), repo.read("main.tf")], [MESSY, TIDY, TIDY]);
    assert_eq!(repo.sh("terrace fmt - < a.tm"), TIDY);
    assert_eq!(repo.attempt("terrace fmt --check - < a.tm").to_string(), "exit: 1\n");
}

#[test]
fn fmt_writes_nothing_if_a_file_is_broken_or_outside() {
    let repo = Sandbox::new(&[("a.tm", MESSY), ("b.tm", "globals {\n"), ("../outside.tm", MESSY)]);
    repo.terrace("fmt").refused(&["b.tm:1:9"]);
    assert_eq!(repo.read("a.tm"), MESSY);
    repo.attempt("ln -sf ../outside.tm b.tm; terrace fmt").refused(&["leads out of the project"]);
    assert_eq!(repo.read("../outside.tm"), MESSY);
}

fn project() -> Sandbox {
    Sandbox::new(&[
        (
            "g.tm",
            &format!(
                "globals {{\n  n = 2\n  o = {{ list = [1, \"a\"], name = terramate.stack.name }}\n}}\n{}",
                generating("1")
            ),
        ),
        (
            "a/s.tm",
            "stack {\n  id = \"x\"\n  description = \"a\\t<b>\"\n  tags = [\"t\"]\n  after = [\"<b>\"]\n}\n",
        ),
        ("a/b/s.tm", STACK),
        ("a/text", "from a file"),
    ])
}

#[test]
fn debug_show_prints_as_terramate_does() {
    let all = project()
        .sh("for topic in globals metadata generate-origins; do terrace debug show $topic --tags t; done");
    insta::assert_snapshot!(all, @r#"

    stack "/a":
    	n = 2
    	o = {
    	  list = [1, "a"]
    	  name = "a"
    	}
    Available metadata:

    stack "/a":
    	terramate.stack.id="x"
    	terramate.stack.name="a"
    	terramate.stack.description="a\t<b>"
    	terramate.stack.tags=["t"]
    	terramate.stack.before=[]
    	terramate.stack.after=["\u003cb\u003e"]
    	terramate.stack.wants=[]
    	terramate.stack.wanted_by=[]
    	terramate.stack.path.absolute="/a"
    	terramate.stack.path.basename="a"
    	terramate.stack.path.relative="a"
    	terramate.stack.path.to_root=".."
    /a/g.tf origin: /g.tm:5,1-9,2
    "#);
}

#[test]
fn eval_sees_the_working_directory_and_overrides() {
    let repo = project();
    let eval = |arguments: &str| repo.sh(&format!("terrace -C a experimental {arguments}"));
    assert_eq!(
        eval("eval -g n=5 -g o.name=global.n 'global.n * 2' global.o 'tm_file(\"text\")'"),
        "10\n{\n  list = [1, \"a\"]\n  name = 5\n}\nfrom a file\n"
    );
    assert_eq!(
        eval("get-config-value --as-json global.o terramate.stack.id"),
        "{\"list\":[1,\"a\"],\"name\":\"a\"}\n\"x\"\n"
    );
    assert_eq!(eval("partial-eval 'var.a + global.n'"), "var.a + 2\n");
    repo.terrace("experimental get-config-value 1+1").refused(&["`global` or `terramate`"]);
    assert_eq!(repo.terrace("experimental eval global.n").ok(), "2\n");
    repo.terrace("experimental eval global.o").refused(&["`terramate.stack` is not defined"]);
}

#[test]
fn version_answers_as_terramate_through_a_link() {
    let repo = Sandbox::without_git();
    assert_eq!(
        repo.sh("terrace version; terrace --version"),
        format!("{0}\n{0}\n", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(repo.sh("ln -s \"$(command -v terrace)\" terramate; ./terramate version"), "0.17.2\n");
}

#[test]
fn bad_usage_is_exit_status_one() {
    Sandbox::new(&[]).terrace("generate --no-such-flag").refused(&["--no-such-flag"]);
}
