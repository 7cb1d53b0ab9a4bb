//! The directory and environment of one Terraform process, which are also those of its providers.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Fault, REATTACH};

/// Where and with what variables Terraform runs.
#[derive(Clone, PartialEq)]
pub(crate) struct Context {
    pub(super) dir: PathBuf,
    pub(super) env: BTreeMap<OsString, OsString>,
}

impl Context {
    /// A context in which `env` is the whole environment. Of two values for a name, the later counts.
    pub fn new(dir: &Path, env: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        Self { dir: dir.canonicalize().unwrap_or_else(|_| dir.to_owned()), env: env.into_iter().collect() }
    }

    /// The context of the process that has called the relay.
    ///
    /// It is read from that process, because a wrapper may have given it other credentials or another directory.
    pub(super) fn of_caller(pid: i32) -> Result<Self, Fault> {
        let mut context = read_process(pid)?;
        context.env.remove(OsStr::new(REATTACH));
        Ok(context)
    }

    /// The value of a variable. An empty one counts as unset, as it does for Terraform.
    pub(super) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub(super) fn data_dir(&self) -> PathBuf {
        self.dir.join(self.variable("TF_DATA_DIR").unwrap_or(OsStr::new(".terraform")))
    }

    /// Whether the user is developing or debugging a provider, and so needs Terraform to start it.
    pub(super) fn is_provider_development(&self) -> bool {
        let is_logging =
            |name: &&str| self.variable(name).is_some_and(|level| !level.eq_ignore_ascii_case("off"));
        self.variable(REATTACH).is_some()
            || ["TF_LOG", "TF_LOG_PROVIDER"].iter().any(is_logging)
            || self.cli_configuration_files().iter().any(|file| has_dev_overrides(file))
    }

    /// Every file that OpenTofu or Terraform may read its CLI configuration from.
    fn cli_configuration_files(&self) -> Vec<PathBuf> {
        if let Some(file) = self.variable("TF_CLI_CONFIG_FILE").or(self.variable("TERRAFORM_CONFIG")) {
            return vec![self.dir.join(file)];
        }
        let mut files = Vec::new();
        let mut directories = Vec::new();
        if let Some(home) = self.variable("HOME").map(PathBuf::from).or_else(std::env::home_dir) {
            files.extend([home.join(".terraformrc"), home.join(".tofurc")]);
            directories.push(home.join(".terraform.d"));
        }
        if let Some(configuration) = self.variable("XDG_CONFIG_HOME").map(Path::new) {
            files.push(configuration.join("opentofu/tofurc"));
            directories.push(configuration.join("opentofu"));
        }
        for entry in directories.iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name();
            if name.as_bytes().ends_with(b".tfrc") || name.as_bytes().ends_with(b".tfrc.json") {
                files.push(entry.path());
            }
        }
        files
    }

    /// A digest of all in the environment that a provider's schema may depend on.
    ///
    /// Variables do change schemas: they switch on beta features, and make required arguments optional.
    pub(super) fn schema_key(&self) -> String {
        let mut digest = Sha256::new();
        for (name, value) in &self.env {
            let text = name.to_string_lossy();
            if is_for_another_program(&text) {
                continue;
            }
            // Credentials are renewed all the time, and only their presence shapes a schema.
            let value = if is_credential(&text) && !value.is_empty() { b"set" } else { value.as_bytes() };
            for part in [name.as_bytes(), b"=", value, b"\0"] {
                digest.update(part);
            }
        }
        hex::encode(digest.finalize())
    }
}

/// Whether a variable belongs to the shell, to Terraform itself or to what starts it. These differ between stacks.
fn is_for_another_program(name: &str) -> bool {
    const NAMES: [&str; 7] = ["_", "PWD", "OLDPWD", "SHLVL", "TF_DATA_DIR", "TF_WORKSPACE", "TF_ENCRYPTION"];
    const PREFIXES: [&str; 6] = ["TF_VAR_", "TF_CLI_ARGS", "TF_HTTP_", "TERRACE_", "TM_", "TG_"];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the name of a variable suggests that it holds a credential.
fn is_credential(name: &str) -> bool {
    const ENDINGS: [&str; 6] =
        ["_TOKEN", "_SECRET", "_PASSWORD", "_ACCESS_KEY", "_ACCESS_KEY_ID", "_API_KEY"];
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether a CLI configuration file may have a `dev_overrides` block.
fn has_dev_overrides(file: &Path) -> bool {
    // Reading a pipe would take its text from Terraform.
    if fs::metadata(file).is_ok_and(|metadata| !metadata.is_file() && file != Path::new("/dev/null")) {
        return true;
    }
    let bytes = fs::read(file).unwrap_or_default();
    let is_comment = |line: &str| line.starts_with('#') || line.starts_with("//");
    let text = String::from_utf8_lossy(&bytes);
    text.lines().any(|line| line.contains("dev_overrides") && !is_comment(line.trim_start()))
}

/// Splits `NAME=VALUE`.
fn split_variable(variable: &[u8]) -> Option<(OsString, OsString)> {
    let equals = variable.iter().position(|&byte| byte == b'=')?;
    Some((OsStr::from_bytes(&variable[..equals]).into(), OsStr::from_bytes(&variable[equals + 1..]).into()))
}

/// Reads the directory and the environment of another process, which must share this one's namespaces.
#[cfg(target_os = "linux")]
fn read_process(pid: i32) -> Result<Context, Fault> {
    let unreadable = |cause| Fault(format!("the environment of Terraform cannot be read: {cause}"));
    let process = PathBuf::from(format!("/proc/{pid}"));
    // In a namespace of its own, the number of a process means another one to a `/proc` from outside.
    if fs::read_link("/proc/self").map_err(unreadable)? != Path::new(&std::process::id().to_string()) {
        return Err(Fault::new("/proc belongs to another namespace"));
    }
    for namespace in ["ns/mnt", "ns/net", "ns/user"] {
        let ours = fs::read_link(Path::new("/proc/self").join(namespace)).ok();
        if fs::read_link(process.join(namespace)).ok() != ours {
            return Err(Fault::new("Terraform runs in a container or sandbox of its own"));
        }
    }
    let variables = fs::read(process.join("environ")).map_err(unreadable)?;
    let dir = fs::read_link(process.join("cwd")).map_err(unreadable)?;
    Ok(Context::new(&dir, variables.split(|&byte| byte == 0).filter_map(split_variable)))
}

/// Reads the directory and the environment of another process.
#[cfg(target_os = "macos")]
fn read_process(pid: i32) -> Result<Context, Fault> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

    let unreadable = || Fault::new("the environment of Terraform cannot be read");
    let pid = Pid::from_u32(pid.cast_unsigned());
    let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always).with_cwd(UpdateKind::Always);
    let mut system = System::new().map_err(|_| unreadable())?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    let process = system.process(pid).ok_or_else(unreadable)?;
    let variables = process.environ().iter().filter_map(|variable| split_variable(variable.as_bytes()));
    let context = Context::new(process.cwd().ok_or_else(unreadable)?, variables);
    // The system hides the variables of some programs, and the caller must have had this one.
    context.variable(REATTACH).ok_or_else(unreadable)?;
    Ok(context)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn read_process(_: i32) -> Result<Context, Fault> {
    Err(Fault::new("the environment of Terraform cannot be read on this system"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn context(env: &[(&str, &str)]) -> Context {
        Context::new(Path::new("/"), env.iter().map(|&(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn a_schema_is_shared_unless_a_variable_of_a_provider_differs() {
        let key = |env| context(env).schema_key();
        assert_eq!(key(&[]), key(&[("TF_VAR_size", "1"), ("PWD", "/a"), ("TF_WORKSPACE", "prod")]));
        assert_eq!(key(&[("AWS_SESSION_TOKEN", "a")]), key(&[("AWS_SESSION_TOKEN", "b")]));
        assert_ne!(key(&[("AWS_SESSION_TOKEN", "a")]), key(&[("AWS_SESSION_TOKEN", "")]));
        assert_ne!(key(&[("ARM_BETA", "true")]), key(&[("ARM_BETA", "false")]));
    }

    #[test]
    fn provider_development_is_found_wherever_it_is_configured() {
        for file in
            [".terraformrc", ".tofurc", ".terraform.d/a.tfrc", "opentofu/tofurc", "opentofu/a.tfrc.json"]
        {
            let home = tempfile::tempdir().unwrap();
            let name = home.path().to_str().unwrap();
            let context = context(&[("HOME", name), ("XDG_CONFIG_HOME", name)]);
            let path = home.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, "provider_installation {\n  # dev_overrides {}\n}").unwrap();
            assert!(!context.is_provider_development(), "{file}");
            fs::write(&path, "provider_installation {\n  dev_overrides {}\n}").unwrap();
            assert!(context.is_provider_development(), "{file}");
        }
        assert!(context(&[(REATTACH, "{}")]).is_provider_development());
        assert!(context(&[("TF_LOG", "debug")]).is_provider_development());
    }
}
