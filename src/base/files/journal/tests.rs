//! Tests that an edit is undone after a stop or a kill at any step.

use std::cell::Cell;
use std::process::Command;

use super::*;

struct Tree {
    dir: tempfile::TempDir,
    lock: ProjectLock,
}

fn path(text: &str) -> ProjectPath {
    ProjectPath::root().resolve_clamped(text)
}

fn edit(journal: &mut Journal) -> Result<()> {
    journal.rename(&path("a"), &path("deep/b"))?;
    journal.write(&path("deep/b/f"), b"edited\n")?;
    journal.write(&path("deep/b/f"), b"generated\n")?;
    journal.link(&path("link"), Path::new("deep/b"))?;
    journal.copy(&path("tool"), &path("new/er/tool"), None)?;
    journal.copy(&path("tool"), &path("new/other"), Some(b"other\n"))?;
    journal.write(&path("caller"), b"deep/b\n")?;
    journal.remove(&path("deep/b/old"))
}

const STEPS: usize = 8;

impl Tree {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let tree = Self { lock: ProjectLock::acquire(dir.path(), || ()), dir };
        tree.sh("mkdir a; echo f > a/f; echo old > a/old; echo a > caller; echo t > tool; chmod 750 tool a/f; ln -s a link");
        tree
    }

    fn sh(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.dir).output().unwrap();
        assert!(output.status.success(), "{script}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn state(&self) -> String {
        self.sh("find . | sort; find . -type f -perm -100 | sort; readlink link; find . -type f -exec cksum {} + | sort")
    }

    /// Leaves the edit as a kill after `steps` steps would.
    fn kill_after(&self, steps: usize) {
        let stop = stop_after(steps);
        _ = edit(&mut Journal::begin(self.dir.path(), "terrace move", &stop).unwrap());
    }

    fn recover(&self) -> Vec<String> {
        recover(&self.lock).unwrap().iter().map(ToString::to_string).collect()
    }
}

fn stop_after(steps: usize) -> impl Fn() -> Result<()> {
    let taken = Cell::new(0);
    move || {
        if taken.replace(taken.get() + 1) < steps { Ok(()) } else { Err(Diagnostic::error("interrupted")) }
    }
}

#[test]
fn an_edit_that_is_stopped_or_killed_at_any_step_is_undone() {
    let tree = Tree::new();
    let before = tree.state();
    for steps in 0..STEPS {
        let errors = Journal::run(&tree.lock, "", &stop_after(steps), edit).unwrap_err();
        assert_eq!(
            (&errors[0].notes[..], tree.state()),
            (&["nothing was changed".to_owned()][..], before.clone())
        );
        tree.kill_after(steps + 1);
        // The last step may be cut short in the log, or in its file.
        tree.sh("printf '{\"step\":\"fi' >> .terrace-journal/log");
        if steps > 0 {
            tree.sh("touch deep/b/.terrace-tmp-1-1");
        }
        assert_eq!(tree.recover(), ["`terrace move` was killed halfway, and is now undone"]);
        assert_eq!(tree.state(), before, "{steps}");
    }
    Journal::run(&tree.lock, "", &stop_after(STEPS), edit).unwrap();
    assert_eq!(
        tree.sh("ls -A . link/; cat link/f new/other"),
        ".:\ncaller\ndeep\nlink\nnew\ntool\n\nlink/:\nf\ngenerated\nother\n"
    );
}

#[test]
fn undoing_can_be_repeated() {
    let tree = Tree::new();
    let before = tree.state();
    tree.kill_after(STEPS);
    let log = tree.sh("cat .terrace-journal/log");
    tree.recover();
    write_file(&tree.dir.path().join(DIRECTORY).join(LOG), log.as_bytes()).unwrap();
    assert_eq!((tree.recover().len(), tree.state()), (1, before));
}

#[test]
fn what_was_changed_after_the_kill_stays() {
    let tree = Tree::new();
    tree.kill_after(STEPS);
    tree.sh("echo mine >> deep/b/f; echo mine > new/er/note; echo mine > deep/b/old");
    let stays = |path| format!("{path} has changed since, and is left as it is");
    assert_eq!(tree.recover()[1..], [stays("/a/f"), stays("/a/old")]);
    assert_eq!(
        tree.sh("cat a/f a/old new/er/* caller; ls -A"),
        "generated\nmine\nmine\nmine\na\na\ncaller\nlink\nnew\ntool\n"
    );

    let tree = Tree::new();
    tree.kill_after(1);
    tree.sh("mkdir a");
    assert_eq!(tree.recover()[1], "/deep/b is not moved back, since /a is there again");
}

#[test]
fn a_log_of_version_1_is_undone_and_a_later_one_is_refused() {
    let tree = Tree::new();
    let log = |text: &str| write_file(&tree.dir.path().join(DIRECTORY).join(LOG), text.as_bytes()).unwrap();
    tree.sh("mkdir d .git; mv a d/b; : > d/b/new; : > .git/config; mkdir .terrace-journal; mv caller .terrace-journal/3");
    log(r#"{"version":1,"command":"terrace move /a /d/b"}
{"step":"directory","path":"/d"}
{"step":"rename","from":"/a","to":"/d/b"}
{"step":"file","path":"/d/b/new","new":{"file":"47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="},"replaces":false}
{"step":"file","path":"/caller","new":"absent","replaces":true}
{"step":"file","path":"/.git/config","new":{"file":"47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="},"replaces":false}
"#);
    tree.recover();
    tree.sh("rm .git/config; rmdir .git");
    assert_eq!(tree.state(), Tree::new().state());

    log("{\"version\":2}\n");
    assert!(recover(&tree.lock).unwrap_err().message.contains("version 2") && has_journal(tree.dir.path()));
}
