//! Provides a checkout with layers whose resources keep a journal, so that tests see what really happened.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::minio::Minio;
use crate::sandbox::{Output, Sandbox, TERRACE};

/// A resource that logs `+label` and `-label`. The file `hold-NAME-ID` delays its creation or destruction,
/// which then shows as `held-NAME-ID`, and the file `fail-NAME-ID` fails it.
pub fn resource(layer: &str, name: &str, replaced_by: &str) -> String {
    let script = |sign: char| {
        format!(
            "cd $WORLD; n=${{self.input}}; while [ -e hold-$n ]; do touch held-$n; sleep 0.1; done; \
             [ ! -e fail-$n ] && echo {sign}$n >> journal"
        )
    };
    format!(
        r#"resource "terraform_data" "{name}" {{
  input            = "{name}-${{var.lf_names.{layer}}}"
  triggers_replace = [{replaced_by}]
  provisioner "local-exec" {{ command = "{}" }}
  provisioner "local-exec" {{
    when    = destroy
    command = "{}"
  }}
}}
"#,
        script('+'),
        script('-')
    )
}

pub fn eks() -> String {
    let rest = "variable \"size\" { default = 1 }\noutput \"cluster\" { value = terraform_data.eks.id }\n";
    resource("eks", "eks", "var.size") + rest
}

pub fn pods() -> String {
    resource("pods", "pods", "terraform_data.eks.id") + "output \"on\" { value = terraform_data.eks.id }\n"
}

/// A checkout and a store, in which commands run as `ann` unless another user is named.
pub struct Team {
    pub sandbox: Sandbox,
    pub minio: Option<Minio>,
    /// The location of the store, or `None` for the default one.
    pub store: Option<String>,
}

impl Team {
    /// With the default store, and nothing published.
    pub fn local() -> Self {
        let sandbox = Sandbox::without_git();
        sandbox.write("../world/journal", "");
        Self { sandbox, minio: None, store: None }
    }

    /// With a store that everyone can reach: a bucket, if this build has them.
    pub fn shared() -> Self {
        let team = Self::local();
        let minio = cfg!(feature = "cloud-storage").then(Minio::start);
        let directory = || team.sandbox.path("../store").display().to_string();
        Self { store: Some(minio.as_ref().map_or_else(directory, |minio| minio.url("team"))), minio, ..team }
    }

    pub fn with_pods_on_eks(self) -> Self {
        self.publish(&[("eks", &[], &eks()), ("pods", &["eks"], &pods())]);
        self
    }

    /// Writes layers, each given as its name, its dependencies and its one file.
    pub fn define(&self, layers: &[(&str, &[&str], &str)]) {
        let entries = layers.iter().map(|(name, dependencies, text)| {
            self.sandbox.write(&format!("layers/{name}.tf"), text);
            json!({ "name": name, "files": [format!("layers/{name}.tf")], "dependencies": dependencies })
        });
        self.sandbox.write("layerform.json", json!({ "layers": entries.collect::<Vec<_>>() }).to_string());
    }

    pub fn publish(&self, layers: &[(&str, &[&str], &str)]) {
        self.define(layers);
        self.run("configure").ok();
    }

    /// `terrace layer`, with arguments split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.command(TERRACE);
        command.arg("layer").args(arguments.split_whitespace());
        command.env("USER", "ann").env("WORLD", self.sandbox.path("../world"));
        command.envs(self.store.iter().map(|store| ("TERRACE_LAYER_STORE", store)));
        command.envs(self.minio.iter().flat_map(Minio::env));
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.sandbox.capture(self.command(arguments).arg("--auto-approve"))
    }

    /// Runs with `answers` for its questions.
    pub fn answering(&self, arguments: &str, answers: &str) -> Output {
        self.sandbox.write("../answers", answers);
        let answers = File::open(self.sandbox.path("../answers")).unwrap();
        self.sandbox.capture(self.command(arguments).stdin(answers))
    }

    /// Runs as someone with another home and no checkout.
    pub fn run_as(&self, user: &str, arguments: &str) -> Output {
        let home = self.sandbox.path(&format!("../{user}"));
        std::fs::create_dir_all(&home).unwrap();
        let mut command = self.command(arguments);
        if self.store.is_none() {
            command.env("TERRACE_LAYER_STORE", self.sandbox.path(".terrace/layers"));
        }
        self.sandbox
            .capture(command.arg("--auto-approve").env("USER", user).env("HOME", &home).current_dir(home))
    }

    /// Runs in the background, as a process group of its own.
    pub fn start(&self, arguments: &str) -> Job {
        let log = tempfile::NamedTempFile::new().unwrap();
        let stream = || File::options().append(true).open(&log).unwrap();
        let mut command = self.command(arguments);
        command.arg("--auto-approve").process_group(0).stdout(stream()).stderr(stream());
        Job { child: command.spawn().unwrap(), log }
    }

    /// Starts a command, and returns when it has reached the resource with this label.
    pub fn start_held(&self, arguments: &str, label: &str) -> Job {
        self.set(&format!("hold-{label}"));
        let job = self.start(arguments);
        wait_until(|| self.sandbox.exists(&format!("../world/held-{label}")), || job.log());
        job
    }

    /// Creates a `hold-` or `fail-` file for the provisioners of [`resource`].
    pub fn set(&self, flag: &str) {
        self.sandbox.write(&format!("../world/{flag}"), "");
    }

    pub fn clear(&self, flag: &str) {
        std::fs::remove_file(self.sandbox.path(&format!("../world/{flag}"))).unwrap();
    }

    /// What was created and destroyed since the last call.
    pub fn journal(&self) -> String {
        let entries = self.sandbox.read("../world/journal");
        self.sandbox.write("../world/journal", "");
        entries.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(arguments).ok()).unwrap()
    }

    /// Each instance as `layer/id`, with its status if that is not `alive`, and `behind` if it is.
    pub fn instances(&self) -> String {
        let describe = |it: &Value| {
            let text = |key: &str| it[key].as_str().unwrap();
            let status = format!(" {}", text("status")).replace(" alive", "");
            let behind = if it["behind"] == json!([]) { "" } else { " behind" };
            format!("{}/{}{status}{behind}", text("layer"), text("id"))
        };
        let instances = self.json("list instances --format json");
        instances.as_array().unwrap().iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    /// A listing of the default store that changes with any write to it.
    pub fn stored(&self) -> String {
        self.sandbox.sh("find .terrace -type f -exec cksum {} \\; -exec ls -i {} \\;")
    }

    /// The files that commands have left in their private directories.
    pub fn leftovers(&self) -> String {
        self.sandbox.sh("find ../home/.local/state/terrace/layers -type f")
    }
}

/// A command that runs in the background.
pub struct Job {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Job {
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn signal_group(&self, signal: rustix::process::Signal) {
        _ = rustix::process::kill_process_group(rustix::process::Pid::from_child(&self.child), signal);
    }

    /// Waits for the command to end. Both its streams are in `stdout`.
    pub fn finish(&mut self) -> Output {
        Output { code: self.child.wait().unwrap().code(), stdout: self.log(), stderr: String::new() }
    }
}

impl Drop for Job {
    /// A test that fails must not leave a provisioner waiting for ever.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.signal_group(rustix::process::Signal::KILL);
        }
    }
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool, explain: impl FnOnce() -> String) {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > Duration::from_secs(120) {
            panic!("waited in vain:\n{}", explain());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
