//! A repository with two clones, its record, its states and the objects that really exist.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::code::{Code, SECRET_MARK};
use super::command::{Approval, Fault, Run};
use crate::analysis::changes::record::tests::{MemoryLedger, Network, Refs};
use crate::analysis::changes::{RecordStore, WorkingTree};
use crate::analysis::select::{Consent, Criteria, Selector, Wanted};
use crate::base::files::Disk;
use crate::base::git::Commit;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Root};
use crate::deploy::review::{Review, render};
use crate::deploy::{self, ApplyRequest, DestroyConsent, Options, PlanRequest, Scope, StatusRow};

/// Which Terraform the simulation runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    InProcess,
    OpenTofu,
}

/// All that one seed's runs share, in a temporary directory.
pub struct World {
    pub dir: PathBuf,
    pub engine: Engine,
    /// The refs that hold the record, on the remote and in each clone.
    refs: Arc<Mutex<Refs>>,
    facts: Mutex<Facts>,
    /// What has happened so far, which a failing seed prints.
    transcript: Mutex<String>,
    _scratch: tempfile::TempDir,
}

/// What is really the case, which the invariants compare with what terrace says and does.
#[derive(Default)]
pub struct Facts {
    /// The commits of the default branch, and their code.
    pub commits: Vec<git2::Oid>,
    pub codes: Vec<Code>,
    /// The commit that each clone has checked out, by its number in `commits`.
    pub heads: [Option<usize>; 2],
    /// The stack and the resource of each object that exists, by its id.
    pub objects: BTreeMap<String, (u32, String)>,
    /// The stacks that each stack may still use: those of its last whole apply, and of the attempts since.
    pub uses: BTreeMap<u32, BTreeSet<u32>>,
    /// The name of the state that each `errored.tfstate` belongs in.
    pub owners_of_errored_states: BTreeMap<PathBuf, String>,
    /// The stacks whose state was lost while the record could not be told, or that an error names as applied twice.
    pub unrecoverable: BTreeSet<u32>,
}

/// How a review is applied.
#[derive(Clone, Debug, Default)]
pub struct ApplyOptions {
    pub may_destroy: bool,
    pub skips_failed: bool,
    /// The directory in which `apply` is run, if not the root.
    pub dir: Option<String>,
}

impl World {
    pub fn new(engine: Engine) -> Arc<Self> {
        let memory = Path::new("/dev/shm");
        // OpenTofu needs no program from here, so a file system that forbids them will do.
        let scratch = tempfile::tempdir_in(memory).or_else(|_| tempfile::tempdir()).unwrap();
        let dir = scratch.path().canonicalize().unwrap();
        fs::create_dir(dir.join("states")).unwrap();
        fs::write(dir.join("tofurc"), "").unwrap();
        // The three repositories share their objects, so nothing has to be fetched.
        for name in ["origin", "clone0", "clone1"] {
            let git = dir.join(name).join(".git");
            for needed in ["objects/info", "refs"] {
                fs::create_dir_all(git.join(needed)).unwrap();
            }
            fs::write(git.join("HEAD"), "ref: refs/heads/main\n").unwrap();
            fs::write(git.join("config"), "[user]\nname = someone\n").unwrap();
            if name != "origin" {
                fs::write(
                    git.join("objects/info/alternates"),
                    dir.join("origin/.git/objects").to_str().unwrap(),
                )
                .unwrap();
            }
        }
        Arc::new(Self {
            dir,
            engine,
            refs: Arc::default(),
            facts: Mutex::default(),
            transcript: Mutex::default(),
            _scratch: scratch,
        })
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock()
    }

    pub fn log(&self, text: impl AsRef<str>) {
        if !text.as_ref().is_empty() {
            *self.transcript.lock() += &format!("{}\n", text.as_ref());
        }
    }

    pub fn transcript(&self) -> String {
        self.transcript.lock().clone()
    }

    pub fn clone_dir(&self, clone: usize) -> PathBuf {
        self.dir.join(format!("clone{clone}"))
    }

    pub fn latest_code(&self) -> Code {
        self.facts().codes.last().cloned().unwrap_or_default()
    }

    pub fn code_of(&self, clone: usize) -> Code {
        let facts = self.facts();
        facts.codes[facts.heads[clone].unwrap()].clone()
    }

    /// Adds a commit with `code` to the default branch of the origin.
    pub fn commit(&self, code: Code, subject: &str) {
        let mut facts = self.facts();
        self.log(format!("# commit {}: {subject}\n{:?}", facts.commits.len(), code.0.values()));
        let origin = git2::Repository::open(self.dir.join("origin")).unwrap();
        let mut tree = git2::build::TreeUpdateBuilder::new();
        for (path, text) in code.files(&self.dir) {
            tree.upsert(path, origin.blob(text.as_bytes()).unwrap(), git2::FileMode::Blob);
        }
        let empty = origin.find_tree(origin.treebuilder(None).unwrap().write().unwrap()).unwrap();
        let tree = origin.find_tree(tree.create_updated(&origin, &empty).unwrap()).unwrap();
        let time = git2::Time::new(1_000_000 + facts.commits.len() as i64, 0);
        let author = git2::Signature::new("someone", "someone@example.com", &time).unwrap();
        let parent = facts.commits.last().map(|&id| origin.find_commit(id).unwrap());
        let id = origin.commit(None, &author, &author, subject, &tree, &Vec::from_iter(&parent)).unwrap();
        facts.commits.push(id);
        facts.codes.push(code);
    }

    /// Checks out the latest commit. As with git, what is ignored stays where it is.
    pub fn pull(&self, clone: usize) {
        let mut facts = self.facts();
        let latest = facts.commits.len() - 1;
        let old = facts.heads[clone].replace(latest);
        if old == Some(latest) {
            return;
        }
        self.log(format!("# clone {clone} pulls commit {latest}"));
        let dir = self.clone_dir(clone);
        for path in old.map(|old| facts.codes[old].files(&self.dir)).unwrap_or_default().keys() {
            fs::remove_file(dir.join(path)).unwrap();
        }
        for (path, text) in facts.codes[latest].files(&self.dir) {
            fs::create_dir_all(dir.join(&path).parent().unwrap()).unwrap();
            fs::write(dir.join(path), text).unwrap();
        }
        fs::write(dir.join(".git/HEAD"), format!("{}\n", facts.commits[latest])).unwrap();
        let repository = git2::Repository::open(&dir).unwrap();
        let mut index = repository.index().unwrap();
        index.read_tree(&repository.find_commit(facts.commits[latest]).unwrap().tree().unwrap()).unwrap();
        index.write().unwrap();
    }

    /// The project of a clone, and a selector as the command line would make it.
    fn open(&self, run: &Arc<Run>, wanted: Wanted, dir: Option<&str>) -> (Project, Selector) {
        let root = self.clone_dir(run.clone);
        let (project, errors) = Project::read(Arc::new(Disk::new(&root)), None);
        assert!(errors.is_empty(), "{errors:?}");
        let facts = self.facts();
        let head = facts.heads[run.clone].unwrap();
        let mut criteria = Criteria::of_all(ProjectPath::root().resolve_clamped(dir.unwrap_or_default()));
        criteria.wanted = wanted;
        // Every stack here has a resource `main`, so each new one looks like each removed one.
        let confirmed =
            facts.codes[..=head].iter().flat_map(|it| it.0.values()).map(|it| it.name()).collect();
        criteria.set_for_deploying(Consent { confirmed, kept: Vec::new() }, &[]);
        let selector = Selector::new(criteria, WorkingTree::clean(Root { dir: root, is_git: true }), |_| {});
        let head = Commit::try_from(facts.commits[head].to_string()).ok();
        let ledger =
            MemoryLedger { refs: self.refs.clone(), clone: run.clone, network: Arc::<Run>::clone(run) };
        selector.use_record(RecordStore::open_in(Box::new(ledger), head).unwrap());
        (project, selector)
    }

    /// The options of each run. The safeguard against an old checkout is off, so that the rules behind it are tried
    /// too.
    fn options() -> Options {
        let mut options = Options { program: Some("tofu".to_owned()), threads: 1, ..Options::default() };
        options.disabled_safeguards.push("git-out-of-sync".to_owned());
        options
    }

    /// Runs `plan` in a clone, and returns the review as it is read back, unless the run has failed or was killed.
    pub fn plan(self: &Arc<Self>, clone: usize, wanted: Wanted, faults: &[Fault]) -> Option<Arc<Review>> {
        self.log(format!("# clone {clone} plans, with {faults:?}"));
        let run = Run::new(self, clone, faults, None);
        let (project, selector) = self.open(&run, wanted, None);
        // The user knows which stacks have nothing yet.
        let code = self.code_of(clone);
        let is_new = |number: u32| !self.facts().objects.values().any(|(stack, _)| *stack == number);
        let request = PlanRequest {
            arguments: Vec::new(),
            shard: "1/1".parse().unwrap(),
            scope: Scope::Selection,
            is_kept: true,
            confirmed_new: code.0.values().filter(|it| is_new(it.number)).map(|it| it.name()).collect(),
        };
        let shard_file = deploy::plan(&project, &selector, &request, &Self::options(), &*run)
            .inspect_err(|it| run.show_errors(it));
        let review = shard_file.ok().map(|shard_file| {
            let stored = serde_json::to_string(&shard_file).unwrap();
            let review = Review::of(vec![serde_json::from_str(&stored).unwrap()]).unwrap();
            run.show(&anstream::adapter::strip_str(&render::styled_text(&review)).to_string());
            assert!(!stored.contains(SECRET_MARK), "a secret is stored in the review: {}", run.shown.lock());
            Arc::new(review)
        });
        self.finish(&run);
        review.filter(|_| !run.is_killed())
    }

    /// Runs `apply` in a clone, and checks the objects that exist afterwards.
    pub fn apply(self: &Arc<Self>, clone: usize, review: &Arc<Review>, how: &ApplyOptions, faults: &[Fault]) {
        self.log(format!("# clone {clone} applies, with {how:?} and {faults:?}"));
        let run = Run::new(
            self,
            clone,
            faults,
            Some(Approval { review: review.clone(), may_destroy: how.may_destroy }),
        );
        let (project, selector) = self.open(&run, Wanted::All, how.dir.as_deref());
        let consent =
            if how.may_destroy { DestroyConsent::to_everything() } else { DestroyConsent::default() };
        let request = ApplyRequest { review, consent, skips_failed: how.skips_failed };
        match deploy::apply(&project, &selector, &request, &Self::options(), &*run) {
            Ok(summary) => run.show(&format!("{:?}\n", summary.outcomes)),
            Err(errors) => run.show_errors(&errors),
        }
        self.finish(&run);
        self.check_objects(&run);
    }

    pub fn status(self: &Arc<Self>, clone: usize) -> Vec<StatusRow> {
        let (project, selector) = self.open(&Run::new(self, clone, &[], None), Wanted::All, None);
        deploy::status(&project, &selector).map(|(rows, _)| rows).unwrap()
    }

    /// Deploys from `clone` in the middle of the other's command.
    pub fn overtake(self: &Arc<Self>, clone: usize) {
        self.log("# meanwhile:");
        self.pull(clone);
        if let Some(review) = self.plan(clone, Wanted::Pending, &[]) {
            self.apply(
                clone,
                &review,
                &ApplyOptions { may_destroy: true, skips_failed: true, dir: None },
                &[],
            );
        }
        self.log("# the first command goes on:");
    }

    /// Logs what `run` has shown, and checks that no secret is in it.
    fn finish(&self, run: &Run) {
        let shown = run.shown.lock();
        self.log(&*shown);
        assert!(!shown.contains(SECRET_MARK), "a secret is shown");
    }

    pub fn check_record_for_secrets(&self) {
        assert!(!self.refs.lock().text().contains(SECRET_MARK), "a secret is in the record");
    }
}
