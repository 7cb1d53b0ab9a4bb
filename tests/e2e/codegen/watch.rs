//! Tests `generate --watch`.

use std::process::Child;
use std::time::{Duration, Instant};

use crate::sandbox::{STACK, Sandbox, TERRACE, generating};

/// A running `generate --watch`. Its output goes to a file inside the project, which must not keep it busy.
struct Watching<'s> {
    repo: &'s Sandbox,
    process: Child,
}

impl<'s> Watching<'s> {
    fn start(repo: &'s Sandbox) -> Self {
        let log = std::fs::File::create(repo.path("log")).unwrap();
        let mut command = repo.command(TERRACE);
        command.args(["generate", "--watch"]).stdout(log.try_clone().unwrap()).stderr(log);
        let watching = Self { repo, process: command.spawn().unwrap() };
        watching.until("log", "Watching for changes");
        watching
    }

    /// Waits until the file `name` contains `text`.
    #[track_caller]
    fn until(&self, name: &str, text: &str) {
        let start = Instant::now();
        while !std::fs::read_to_string(self.repo.path(name)).is_ok_and(|content| content.contains(text)) {
            assert!(
                start.elapsed() < Duration::from_secs(60),
                "no {text:?} in {name}:\n{}",
                self.repo.read("log")
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
fn each_save_regenerates_and_an_error_only_pauses() {
    let template = generating("[global.a, tm_file(\"../.data/b\")]");
    let globals = |value: &str| format!("globals {{\n  a = {value}\n}}\n");
    let repo =
        Sandbox::new(&[("t.tm", &template), ("g.tm", &globals("1")), ("s/s.tm", STACK), (".data/b", "x")]);
    let watching = Watching::start(&repo);
    watching.until("s/g.tf", "1,");
    repo.write("g.tm", globals("["));
    watching.until("log", "g.tm:");
    // As editors do, which write beside the file and rename.
    repo.write("g.tm~", globals("2"));
    repo.sh("mv g.tm~ g.tm");
    watching.until("s/g.tf", "2,");
    repo.write(".data/b", "later");
    watching.until("s/g.tf", "later");
    for value in ["3", "4"] {
        repo.sh(&format!("mkdir -p new; mv new ../old{value}"));
        repo.write("new/s.tm", STACK);
        watching.until("new/g.tf", "later");
        repo.write("new/s.tm", STACK.to_owned() + &globals(value));
        watching.until("new/g.tf", &format!("{value},"));
    }
    repo.terrace("generate --check").ok();
}

#[test]
fn links_and_generated_configuration_are_followed() {
    let repo = Sandbox::new(&[
        ("s/s.tm", &(STACK.to_owned() + &generating("tm_try(global.made, 0)"))),
        (
            "s/maker.tm",
            "generate_file \"made.tm\" {\n  content = \"globals {\\n made = ${global.a}\\n}\"\n}\n",
        ),
        (".shared/globals", "globals {\n  a = 1\n}\n"),
    ]);
    repo.sh("ln -s ../.shared/globals s/linked.tm");
    let watching = Watching::start(&repo);
    watching.until("s/g.tf", "x = 1");
    repo.write(".shared/globals", "globals {\n  a = 2\n}\n");
    watching.until("s/g.tf", "x = 2");
}

#[test]
fn layered_yaml_is_followed() {
    let template = generating(r#"tm_merge_config("c/{{name}}", ".").a"#);
    let repo = Sandbox::new(&[("c/s/s.tm", &(STACK.to_owned() + &template)), ("c/s/config.yaml", "a: 1\n")]);
    let watching = Watching::start(&repo);
    watching.until("c/s/g.tf", "x = 1");
    repo.write("c/s/config.yaml", "a: 2\n");
    watching.until("c/s/g.tf", "x = 2");
}

#[test]
fn its_own_writes_start_no_run_and_a_signal_ends_it() {
    let repo = Sandbox::new(&[("s/s.tm", &(STACK.to_owned() + &generating("tm_uuid()")))]);
    let mut watching = Watching::start(&repo);
    let first = repo.read("s/g.tf");
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(repo.read("s/g.tf"), first);
    repo.sh(&format!("kill {}", watching.process.id()));
    assert_eq!(watching.process.wait().unwrap().code(), Some(0));
    repo.terrace("generate --watch --check").refused(&["cannot be used with"]);
}
