//! A throwaway project with its own home, a cleared environment and no outside git configuration.

use std::ffi::OsStr;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The path of the program under test.
pub const TERRACE: &str = env!("CARGO_BIN_EXE_terrace");
/// The smallest configuration that makes a directory a stack.
pub const STACK: &str = "stack {}\n";

const GIT_CONFIG: &str = "[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n\
    [protocol \"file\"]\nallow = always\n[uploadpack]\nallowFilter = true\n[gc]\nauto = 0\n";

/// A template that writes `expression` to `g.tf`, from its third line.
pub fn generating(expression: &str) -> String {
    format!("generate_hcl \"g.tf\" {{\n  content {{\n    x = {expression}\n  }}\n}}\n")
}

/// A project directory and a home directory, both deleted when the test ends.
pub struct Sandbox {
    _scratch: tempfile::TempDir,
    /// The project directory. Its parent is private to the test too.
    pub dir: PathBuf,
    pub home: PathBuf,
}

impl Sandbox {
    /// An empty directory that is not a git repository.
    pub fn without_git() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        let sandbox = Self { dir: base.join("repo"), home: base.join("home"), _scratch: scratch };
        fs::create_dir(&sandbox.dir).unwrap();
        sandbox.write("../home/.gitconfig", GIT_CONFIG);
        sandbox.write("../home/.tofurc", "");
        sandbox
    }

    /// A git repository with these files and no commit.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let sandbox = Self::without_git();
        sandbox.sh("git init -q");
        for (name, content) in files {
            sandbox.write(name, content);
        }
        sandbox
    }

    /// A git repository with a copy of these files and directories of terrace's own. `dir/.` gives its contents.
    pub fn copy_of(paths: &[&str]) -> Self {
        let sandbox = Self::new(&[]);
        let sources = paths.iter().map(|path| format!("{}/{path}", env!("CARGO_MANIFEST_DIR")));
        sandbox.capture(sandbox.command("cp").arg("-R").args(sources).arg(".")).ok();
        sandbox
    }

    /// Commits everything on `main`, pushes it to an origin, and switches to the branch `work`.
    pub fn branch_off(&self) {
        self.sh("git commit -q --allow-empty -m first; git add -A; git commit -q --allow-empty -m base
            git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q; git switch -qc work");
    }

    /// Commits everything in the project.
    pub fn commit(&self) {
        self.sh("git add -A; git commit -q --allow-empty -m change");
    }

    /// The host path of the file `name` in the project.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Writes a file of the project, and makes its directory if need be.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("cannot read {name}: {cause}"))
    }

    /// Whether the project has anything at `name`. A broken link counts.
    pub fn exists(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    /// `program`, set up to run in the project with `terrace` on its `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let ours = Path::new(TERRACE).parent().unwrap().to_owned();
        let path =
            std::env::join_paths(std::iter::once(ours).chain(std::env::split_paths(&inherited))).unwrap();
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", path)
            .env("HOME", &self.home)
            .env("LANG", "C.UTF-8")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("TF_CLI_CONFIG_FILE", self.home.join(".tofurc")).env("CHECKPOINT_DISABLE", "1");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    /// Runs `command` to its end. The sandbox's own location shows as `$SANDBOX`.
    pub fn capture(&self, command: &mut Command) -> Output {
        let output = command.output().unwrap();
        let base = self.dir.parent().unwrap().to_str().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(base, "$SANDBOX");
        Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs terrace with arguments split at spaces. Use [`Self::attempt`] for quoting or variables.
    pub fn terrace(&self, arguments: &str) -> Output {
        self.capture(self.command(TERRACE).args(arguments.split_whitespace()))
    }

    /// Runs a shell script that may fail.
    pub fn attempt(&self, script: &str) -> Output {
        self.capture(self.command("bash").args(["-ec", script]))
    }

    /// Runs a shell script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.attempt(script).ok()
    }
}

/// What a user sees of a command; its `Display` is what snapshots hold.
pub struct Output {
    /// `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts exit status 0, and returns the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self}");
        self.stdout
    }

    /// Asserts exit status 1 and that the output mentions each of `words`.
    #[track_caller]
    pub fn refused(self, words: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{self}");
        for word in words {
            assert!(
                self.stdout.contains(word) || self.stderr.contains(word),
                "`{word}` is missing from:\n{self}"
            );
        }
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "exit: {}", self.code.map_or("signal".to_owned(), |code| code.to_string()))?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if !text.is_empty() {
                write!(f, "--- {name}\n{text}")?;
            }
        }
        Ok(())
    }
}
