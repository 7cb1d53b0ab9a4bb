//! Tests of comparisons, the status and snapshots, on real repositories.

use std::path::PathBuf;

use super::program::{command, output};
use super::{Comparison, PendingStatus, Repository, Snapshot};
use crate::base::files::{EntryKind, Files};
use crate::base::path::ProjectPath;

/// A real repository on the branch `main`.
pub(crate) struct Repo {
    pub dir: PathBuf,
    _scratch: tempfile::TempDir,
}

impl Repo {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let repo = Self { dir: scratch.path().canonicalize().unwrap(), _scratch: scratch };
        repo.git("init -q -b main");
        repo.commit(files);
        repo
    }

    pub fn git(&self, arguments: &str) {
        let mut git = command(&self.dir);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
        ]);
        output(git.args(arguments.split(' '))).unwrap();
    }

    pub fn write(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = self.dir.join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        self.write(files);
        self.git("add -A");
        self.git("commit -q --allow-empty -m change");
    }

    fn changed(&self, requested: Option<&str>) -> Vec<String> {
        let repository = Repository::open(&self.dir);
        let Comparison::Between { base, head } =
            repository.comparison(&super::BranchSettings::default(), requested).unwrap()
        else {
            panic!("no base")
        };
        names(repository.changed_between(&base, &head).unwrap())
    }
}

fn names(mut paths: Vec<ProjectPath>) -> Vec<String> {
    paths.sort();
    paths.iter().map(ToString::to_string).collect()
}

#[test]
fn a_branch_is_compared_with_where_it_left_the_default_one() {
    let repo = Repo::new(&[("a", "")]);
    repo.git("switch -qc work");
    repo.commit(&[("mine", "")]);
    repo.git("switch -q main");
    repo.commit(&[("theirs", "")]);
    assert_eq!(repo.changed(None), ["/theirs"]);
    repo.git("switch -q work");
    assert_eq!(repo.changed(None), ["/mine"]);
    assert_eq!(repo.changed(Some("main")), ["/mine", "/theirs"]);
    assert_eq!(repo.changed(Some("main...work")), ["/mine"]);
}

#[test]
fn the_library_and_the_program_find_the_same_differences() {
    let repo = Repo::new(&[]);
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..8 {
        repo.git("rm -qr --ignore-unmatch .");
        // `b` is now a file, and now a directory.
        let all = ["a/x", "a/y/z", "a-b", ["b", "b/c"][random.usize(..2)]];
        let files: Vec<_> = all
            .iter()
            .filter_map(|&name| Some((name, random.choice([None, Some("1"), Some("2")])??)))
            .collect();
        repo.commit(&files);
        let quick = Repository::open(&repo.dir);
        let root = repo.dir.clone();
        let [old, new] = ["HEAD^", "HEAD"].map(|name| quick.resolve(name).unwrap());
        let [one, other] = [quick, Repository { root, library: None }]
            .map(|it| names(it.changed_between(&old, &new).unwrap()));
        assert_eq!(one, other, "in round {round}");
    }
}

#[test]
fn the_status_tells_untracked_from_uncommitted() {
    let repo = Repo::new(&[("old", ""), ("edited", ""), (".gitignore", "ignored\n")]);
    repo.git("mv old new");
    repo.write(&[("edited", "1"), ("dir/with space", ""), ("ignored", "")]);
    let status = PendingStatus::start(&repo.dir).wait().unwrap();
    assert_eq!(names(status.uncommitted), ["/edited", "/new", "/old"]);
    assert_eq!(names(status.untracked), ["/dir/with space"]);
}

#[test]
fn a_snapshot_has_the_files_of_its_commit() {
    let repo = Repo::new(&[("a/f", "old")]);
    repo.commit(&[("a/f", "new"), ("b", "")]);
    let files =
        Snapshot::of_commit(&repo.dir, &Repository::open(&repo.dir).resolve("HEAD^").unwrap()).unwrap();
    let path = |name| ProjectPath::root().resolve_clamped(name);
    assert_eq!(files.read(&path("a/f"), 9).unwrap(), b"old");
    assert_eq!(files.kind(&path("a")).unwrap(), EntryKind::Directory);
    assert!(files.kind(&path("b")).is_err());
}

#[test]
#[cfg(unix)]
fn a_snapshot_follows_links_as_far_as_they_stay_in_the_repository() {
    let repo = Repo::new(&[("real/deep/file", "content"), ("real/beside", "beside")]);
    let absolute = repo.dir.join("real/deep").display().to_string();
    let links = [
        ("dir", "real/deep"),
        ("chain", "dir/file"),
        ("up", "dir/../beside"),
        ("absolute", &absolute),
        ("top", "."),
        ("dangling", "missing/../real"),
        ("out", ".."),
        ("loop", "loop"),
    ];
    for (name, target) in links {
        std::os::unix::fs::symlink(target, repo.dir.join(name)).unwrap();
    }
    repo.commit(&[]);
    let files = Snapshot::of_index(&repo.dir).unwrap();
    let read = |name| match files.read(&ProjectPath::root().resolve_clamped(name), 99) {
        Ok(content) => String::from_utf8(content).unwrap(),
        Err(cause) => cause.to_string(),
    };
    for name in ["dir/file", "chain", "absolute/file", "top/top/chain"] {
        assert_eq!(read(name), "content", "{name}");
    }
    assert_eq!(read("up"), "beside");
    assert_eq!(read("top"), "is a directory");
    assert_eq!(read("chain/below"), "not a directory");
    assert_eq!(read("dangling/beside"), "entity not found");
    assert_eq!(read("out/file"), "a link leads out of the repository");
    assert_eq!(read("loop"), "too many links");
}
