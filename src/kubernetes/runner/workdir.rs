//! Makes the unpacked root module ready for its command.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use kube::ResourceExt;

use super::launcher::PodLauncher;
use super::process::{INTERRUPTED, off_thread};
use super::relayed_plan::RelayedPlan;
use super::server::LiveTranscript;
use crate::analysis::terraform::{Flags, locked_providers, split_words};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Disk;
use crate::base::hash::sha256_hex;
use crate::base::path::ProjectPath;
use crate::base::process::{self, session};
use crate::cloud::provider::{PROJECT_VARIABLE, mirror};
use crate::deploy::client::{Client, Failure};
use crate::kubernetes::archive::UploadManifest;
use crate::kubernetes::command::{Invocation, Preparation, is_lasting_init_flag, is_plugin_dir};
use crate::kubernetes::protocol::{Frame, WindowSize};
use crate::kubernetes::resources::Run;
use crate::kubernetes::{hidden, pod_paths, state};

const BACKEND_FILE: &str = "terrace_backend.tf.json";
/// The variables that are not taken from an upload. They describe the client's machine, or choose which code a known
/// command loads.
const LOCAL_VARIABLES: [&str; 7] = [
    "HOME",
    "PATH",
    "TMPDIR",
    "TF_DATA_DIR",
    "TF_PLUGIN_CACHE_DIR",
    "TF_CLI_CONFIG_FILE",
    "TERRAFORM_CONFIG",
];
/// How often `init` is tried. The backend locks a new state to create it, so first runs that start together collide.
const INIT_ATTEMPTS: u32 = 5;
/// A part of the backend's message for such a collision.
const LOCKED: &str = "state is already locked";

/// The root module in the pod, with the program and environment for its command.
pub(super) struct Workdir {
    pub dir: PathBuf,
    manifest: UploadManifest,
    invocation: Invocation,
    /// Terraform in the image. Absent only if the command is something else, and the image has none.
    terraform: Option<PathBuf>,
    environment: BTreeMap<String, String>,
    plugin_cache: Option<PathBuf>,
}

impl Workdir {
    /// Creates the directories that the command needs, adds the backend and terrace's provider, and finds Terraform.
    pub fn prepare(run: &Run, manifest: UploadManifest, transcript: &LiveTranscript) -> Result<Self> {
        let module = ProjectPath::root().resolve(&run.spec.directory);
        let dir = pod_paths::in_project(
            &module.ok_or_else(|| Diagnostic::error("the directory leaves the project"))?,
        );
        let parents = manifest.returns.iter().filter_map(|file| file.parent());
        let levels = manifest.directories.iter().map(PathBuf::as_path);
        for needed in [&dir, Path::new(pod_paths::HOME)].into_iter().chain(parents).chain(levels) {
            fs::create_dir_all(needed).map_err(|cause| Diagnostic::io("create", needed.display(), &cause))?;
        }
        if !manifest.own_backend {
            declare_backend(run, &manifest, &dir)?;
        }
        supply_provider(&dir)?;
        let mut invocation = run.spec.invocation.clone();
        hidden::put_back(&mut invocation.args, &manifest.hidden_values);
        let plugin_cache = plugin_cache(transcript);
        let environment = environment(&manifest, plugin_cache.as_deref());
        Ok(Self {
            dir,
            terraform: find_terraform(&invocation)?,
            manifest,
            invocation,
            environment,
            plugin_cache,
        })
    }

    pub fn window(&self) -> Option<WindowSize> {
        self.manifest.window
    }

    /// Whether the output may hold sensitive values. Besides the command line, variables can add flags or turn on
    /// logging.
    pub fn may_reveal(&self) -> bool {
        let inherited = std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
        let mut variables = inherited.chain(self.environment.clone()).filter(|(_, value)| !value.is_empty());
        self.invocation.may_reveal()
            || variables.any(|(name, value)| {
                let adds_flag = sets_flag(&value, "show-sensitive") || sets_flag(&value, "json");
                name.starts_with("TF_LOG") || (name.starts_with("TF_CLI_ARGS") && adds_flag)
            })
    }

    /// The run's own command, ready to start.
    pub fn command(&self) -> Command {
        let program = match (&self.terraform, &self.invocation.program) {
            (Some(terraform), _) if self.invocation.is_terraform() => terraform.clone(),
            (_, program) => program.clone().unwrap_or_default().into(),
        };
        let mut command = self.in_module(&program).command();
        command.args(&self.invocation.args);
        if self.invocation.command().name == "init" {
            command.args(self.init_args());
        }
        command
    }

    /// The run's own command, if it is a plan that is to go through the provider relay.
    pub fn relayed_plan(&self) -> Option<RelayedPlan> {
        let is_plan = self.invocation.is_terraform() && self.invocation.command().name == "plan";
        let terraform = self.terraform.as_ref().filter(|_| is_plan && self.manifest.uses_relay)?;
        Some(RelayedPlan { terraform: self.in_module(terraform), words: self.invocation.args.clone() })
    }

    /// The remembered flags of `init`. No other flag is taken from an upload: with `-force-copy`, a plan would write
    /// state.
    fn init_args(&self) -> impl Iterator<Item = &String> {
        self.manifest.init_args.iter().filter(|arg| is_lasting_init_flag(arg))
    }

    /// A launcher for `program` in the root module, with the run's environment.
    fn in_module(&self, program: &Path) -> PodLauncher {
        PodLauncher {
            program: program.to_owned(),
            dir: self.dir.clone(),
            environment: self.environment.clone(),
        }
    }

    /// Runs the `init` that the command needs, silently. Returns an exit code if the run ends here.
    pub async fn initialize(&self, transcript: &LiveTranscript) -> Result<Option<i32>> {
        let needs = self.invocation.command().needs;
        let Some(terraform) = &self.terraform else { return Ok(None) };
        let arguments: Vec<String> = match needs {
            Preparation::Nothing => return Ok(None),
            Preparation::Modules => Vec::new(),
            Preparation::Providers => {
                let plugin_dirs = self.init_args().filter(|arg| is_plugin_dir(arg)).cloned();
                plugin_dirs.chain(["-backend=false".to_owned()]).collect()
            }
            Preparation::Backend | Preparation::BackendIfPossible => self.init_args().cloned().collect(),
        };
        let _cache_lock = self.lock_plugin_cache().await;
        let launcher = self.in_module(terraform);
        let outcome = off_thread(move || prepare(&Client::new(&launcher), needs, &arguments)).await;
        match outcome {
            _ if session::is_interrupted() => Ok(Some(INTERRUPTED)),
            Ok(()) => Ok(None),
            Err(_) if needs == Preparation::BackendIfPossible => {
                transcript
                    .notice("`init` failed, so the command runs without it; `terrace remote init` shows why");
                Ok(None)
            }
            Err(failure) => {
                let verb = if needs == Preparation::Modules { "get" } else { "init" };
                transcript.notice(format!("`{verb}`, which has to come first, failed:"));
                transcript.push(Frame::Stderr(format!("{failure}\n").into_bytes()));
                Ok(Some(1))
            }
        }
    }

    /// Locks the plugin cache, if there is one, until the file is dropped. It is not safe for two writers.
    pub async fn lock_plugin_cache(&self) -> Option<fs::File> {
        let file = fs::File::create(self.plugin_cache.as_ref()?.with_extension("lock")).ok()?;
        tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await.ok()?.ok()
    }

    /// Notes the files that the client wants back, as they are before the command.
    pub fn watch_returns(&self) -> WatchedFiles {
        let before = |path: &PathBuf| (path.clone(), fs::read(path).ok().map(|content| sha256_hex(&content)));
        WatchedFiles(self.manifest.returns.iter().map(before).collect())
    }
}

/// Fetches what a command `needs`, and tries again while another run is creating the state.
fn prepare(client: &Client, needs: Preparation, arguments: &[String]) -> Result<(), Failure> {
    let mut attempt = 0;
    while !session::is_interrupted() {
        attempt += 1;
        let outcome = match needs {
            Preparation::Modules => client.run("get", arguments, &[]).map(drop),
            _ => client.init(arguments, &[]),
        };
        match outcome {
            Err(failure) if attempt < INIT_ATTEMPTS && failure.stderr.contains(LOCKED) => {
                std::thread::sleep(Duration::from_millis(300) * attempt);
            }
            outcome => return outcome,
        }
    }
    Ok(())
}

/// The files that the client wants back, each with its digest from before the command.
pub(super) struct WatchedFiles(Vec<(PathBuf, Option<String>)>);

impl WatchedFiles {
    /// Adds to the transcript each file that the command has created or changed.
    pub fn send_changed(self, transcript: &LiveTranscript) {
        for (path, before) in self.0 {
            // The manifest could name any file, such as the pod's token.
            let uploaded = path.canonicalize().ok().filter(|real| real.starts_with(pod_paths::UPLOAD));
            let content = uploaded.and_then(|real| fs::read(real).ok());
            if let Some(content) = content.filter(|content| Some(sha256_hex(content)) != before) {
                transcript.push(Frame::File(path.display().to_string(), content));
            }
        }
    }
}

/// Whether the value of a `TF_CLI_ARGS` variable has this flag. One that cannot be split may.
fn sets_flag(line: &str, name: &str) -> bool {
    split_words(line).is_none_or(|words| Flags::parse(&words).has(name))
}

/// Writes the file that keeps the state in the workspace's Secret. Refuses variables that would redirect it.
fn declare_backend(run: &Run, manifest: &UploadManifest, dir: &Path) -> Result<()> {
    const AUTHORITY: &str = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
    let variable = |name: &str| std::env::var(name).unwrap_or_default();
    for name in ["TF_CLI_ARGS", "TF_CLI_ARGS_init"] {
        let flags = manifest.environment.get(name).cloned().unwrap_or_else(|| variable(name));
        if sets_flag(&flags, "backend-config") && run.spec.invocation.command().uses_state() {
            return Err(Diagnostic::error(format!(
                "`-backend-config` in `{name}` would move the workspace's state"
            ))
            .hint("remove it, or declare a backend in the root module"));
        }
    }
    let address = variable("KUBERNETES_SERVICE_HOST");
    let port = variable("KUBERNETES_SERVICE_PORT");
    let address = if address.contains(':') { format!("[{address}]") } else { address };
    let authority =
        fs::read_to_string(AUTHORITY).map_err(|cause| Diagnostic::io("read", AUTHORITY, &cause))?;
    let namespace = run.namespace().unwrap_or_default();
    let host = format!("https://{address}:{port}");
    let declaration = state::backend_declaration(&namespace, &run.spec.workspace, &host, &authority);
    fs::write(dir.join(BACKEND_FILE), declaration)
        .map_err(|cause| Diagnostic::io("write", BACKEND_FILE, &cause))
}

/// Installs terrace as the config-merger provider if the lock file names terrace's own package. Any other root module
/// gets the published provider.
fn supply_provider(dir: &Path) -> Result<()> {
    let locked = locked_providers(&Disk::new(dir), &ProjectPath::root());
    if !locked
        .iter()
        .any(|provider| provider.address == mirror::ADDRESS && provider.hashes.contains(mirror::HASH))
    {
        return Ok(());
    }
    // A copy for another image runs only through its script.
    let script = Path::new(pod_paths::BIN).join("terrace");
    let program = if script.exists() { Ok(script) } else { std::env::current_exe() };
    let program = program.map_err(|cause| Diagnostic::io("find", "terrace itself", &cause))?;
    mirror::install(&Path::new(pod_paths::HOME).join(".terraform.d/plugins"), &program)
}

/// The variables that the command gets on top of the pod's.
fn environment(manifest: &UploadManifest, plugin_cache: Option<&Path>) -> BTreeMap<String, String> {
    let mut environment = manifest.environment.clone();
    environment.retain(|name, _| !LOCAL_VARIABLES.contains(&name.as_str()) && !name.starts_with("LD_"));
    environment.insert("HOME".into(), pod_paths::HOME.into());
    environment.insert(PROJECT_VARIABLE.into(), pod_paths::PROJECT.into());
    environment.insert("CHECKPOINT_DISABLE".into(), "1".into());
    if let Some(cache) = plugin_cache {
        environment.insert("TF_PLUGIN_CACHE_DIR".into(), cache.display().to_string());
    }
    if !manifest.own_backend {
        // Any other would be a Secret that the operator does not look after.
        environment.insert("TF_WORKSPACE".into(), "default".into());
        // A plan runs beside the queue: it must neither wait for an apply nor make one fail.
        let name = "TF_CLI_ARGS_plan";
        let given = environment.remove(name).or_else(|| std::env::var(name).ok()).unwrap_or_default();
        environment.insert(name.into(), format!("-lock=false {given}"));
    }
    environment
}

/// Creates the plugin cache on the workspace's cache volume, if it has a usable one.
fn plugin_cache(transcript: &LiveTranscript) -> Option<PathBuf> {
    let dir = Some(Path::new(pod_paths::CACHE)).filter(|volume| volume.is_dir())?.join("plugins");
    let created = fs::create_dir_all(&dir);
    created.map_err(|cause| transcript.notice(format!("the cache volume is not used: {cause}"))).ok()?;
    Some(dir)
}

/// Finds Terraform in the image alone: an upload must not be able to stand in for it.
fn find_terraform(invocation: &Invocation) -> Result<Option<PathBuf>> {
    let names = match invocation.program.as_deref() {
        Some(name) if invocation.is_terraform() => vec![name],
        _ => vec!["tofu", "terraform"],
    };
    let mut dirs = process::search_path();
    dirs.retain(|dir| dir.is_absolute());
    let found = process::find(&names, &dirs);
    if found.is_none() && invocation.is_terraform() {
        return Err(Diagnostic::error(format!("the workspace's image has no `{}`", names.join("` or `")))
            .hint("create the workspace with `--tofu-version`, `--terraform-version` or `--image`"));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upload_cannot_redirect_the_program_or_the_state() {
        let given = ["PATH", "LD_PRELOAD", "TF_WORKSPACE", "TF_VAR_size", "TF_CLI_ARGS_plan"];
        let manifest = UploadManifest {
            environment: given.map(|name| (name.into(), "x".into())).into(),
            ..Default::default()
        };
        let environment = environment(&manifest, None);
        let values = given.map(|name| environment.get(name).map(String::as_str));
        assert_eq!(values, [None, None, Some("default"), Some("x"), Some("-lock=false x")]);
    }
}
