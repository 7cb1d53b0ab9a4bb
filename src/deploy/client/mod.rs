//! Builds the command lines of OpenTofu and Terraform, and turns their JSON into typed results. It is the only client.
//!
//! Where and how the program starts is up to a [`Launcher`]: in a stack, through Terragrunt, in a pod or in a layer.

mod human_output;
mod messages;

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub(crate) use self::human_output::Style;
use self::messages::MessageWriter;
pub(crate) use self::messages::{MessageReport, ProgramVersion, TerraformDiagnostic};
use crate::analysis::terraform::StateFile;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::process::{self, Output};

/// One command of Terraform.
pub(crate) struct Call<'a> {
    /// The subcommand and its arguments, without the program.
    pub words: &'a [String],
    /// Variables that win over the launcher's own.
    pub env: &'a [(&'a str, &'a str)],
}

/// Starts Terraform in one working directory.
pub(crate) trait Launcher {
    /// The program's name, for messages.
    fn name(&self) -> String;

    /// Runs the command to its end, and returns its exit code.
    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure>;
}

/// Why a command gave no result. Any text in it may hold secrets.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub message: String,
    /// The errors that Terraform reported as JSON.
    pub errors: Vec<TerraformDiagnostic>,
    /// What it printed on standard error.
    pub stderr: String,
    /// Whether Terragrunt could plan only with the `mock_outputs` of a dependency.
    pub has_used_mocks: bool,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), errors: Vec::new(), stderr: String::new(), has_used_mocks: false }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        for error in &self.errors {
            write!(f, "\n{error}")?;
        }
        if !self.stderr.is_empty() {
            write!(f, "\n{}", self.stderr)?;
        }
        Ok(())
    }
}

impl From<Diagnostics> for Failure {
    fn from(errors: Diagnostics) -> Self {
        let texts: Vec<_> = errors.iter().map(|error| error.render()).collect();
        Self::new(texts.join("\n").trim_start_matches("error: ").trim_end())
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Diagnostics::from(error).into()
    }
}

/// The exit code of a command, and what it has printed.
pub(crate) struct CapturedOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CapturedOutput {
    /// Takes the bytes that a command has printed, and drops the colours of its standard error.
    fn new(exit_code: i32, stdout: &[u8], stderr: &[u8]) -> Self {
        Self {
            exit_code,
            stdout: String::from_utf8_lossy(stdout).into_owned(),
            stderr: anstream::adapter::strip_str(&String::from_utf8_lossy(stderr)).to_string(),
        }
    }
}

/// A `plan` that reported no error.
pub(crate) struct PlanRun {
    pub report: MessageReport,
    pub captured: CapturedOutput,
}

/// Runs Terraform's commands through one launcher.
pub(crate) struct Client<'a> {
    launcher: &'a dyn Launcher,
}

impl<'a> Client<'a> {
    pub fn new(launcher: &'a dyn Launcher) -> Self {
        Self { launcher }
    }

    /// Runs a subcommand, such as `state pull`, and captures its output. Any exit code but 0 is a failure.
    pub fn run(
        &self,
        verb: &str,
        arguments: &[String],
        env: &[(&str, &str)],
    ) -> Result<CapturedOutput, Failure> {
        let captured = self.run_captured(verb, arguments, env)?;
        if captured.exit_code != 0 {
            return Err(self.failure(verb, &captured, &MessageReport::default()));
        }
        Ok(captured)
    }

    /// Runs a subcommand with `-json`, and reads the one document that it prints.
    pub fn json<T: DeserializeOwned>(&self, verb: &str, arguments: &[String]) -> Result<T, Failure> {
        let captured = self.run(verb, &[&["-json".to_owned()], arguments].concat(), &[])?;
        document_in(&captured.stdout).map(|(document, _)| document).ok_or_else(|| self.unreadable(verb))
    }

    /// Runs `init`, which may ask no questions.
    pub fn init(&self, arguments: &[String], env: &[(&str, &str)]) -> Result<(), Failure> {
        self.run("init", &[&["-input=false".to_owned()], arguments].concat(), env).map(drop)
    }

    /// Plans, and saves the plan in `file`. What the plan changes is for [`Self::show`] to tell.
    pub fn plan(&self, file: &Path, arguments: &[String]) -> Result<PlanRun, Failure> {
        const HAS_CHANGES: i32 = 2;
        let mut words = words(&["-input=false", "-json", "-detailed-exitcode"]);
        words.push(format!("-out={}", file.display()));
        words.extend_from_slice(arguments);
        let captured = self.run_captured("plan", &words, &[])?;
        let mut report = MessageReport::default();
        for line in captured.stdout.lines() {
            report.read_line(line);
        }
        // A wrapper may hide the exit code, but not the errors.
        if !matches!(captured.exit_code, 0 | HAS_CHANGES) || report.errors().next().is_some() {
            return Err(self.failure("plan", &captured, &report));
        }
        Ok(PlanRun { report, captured })
    }

    /// The JSON of a saved plan, as Terraform prints it. `variables` are flags that decrypting it may need.
    pub fn show(&self, file: &Path, variables: &[String]) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Header {
            format_version: String,
        }
        let arguments = [&["-json".to_owned()], variables, &[file.display().to_string()]].concat();
        let captured = self.run("show", &arguments, &[("TF_CLI_ARGS", ""), ("TF_CLI_ARGS_show", "")])?;
        let (header, text) =
            document_in::<Header>(&captured.stdout).ok_or_else(|| self.unreadable("show"))?;
        if !header.format_version.starts_with("1.") {
            return Err(Failure::new(format!(
                "the plan has the format {}, which this release of terrace cannot read",
                header.format_version
            )));
        }
        Ok(text.to_owned())
    }

    /// The state in use, with its text. It is `None` if no state has been written yet.
    pub fn state(
        &self,
        variables: &[String],
        env: &[(&str, &str)],
    ) -> Result<Option<(StateFile, String)>, Failure> {
        let env = [&[("TF_CLI_ARGS", "")], env].concat();
        let captured = self.run("state pull", variables, &env)?;
        let Some((state, text)) = document_in::<StateFile>(&captured.stdout) else {
            // Taking a state that cannot be read for an empty one would build everything again.
            let seems_to_be_one = captured.stdout.contains("\"lineage\"");
            return if seems_to_be_one { Err(self.unreadable("state pull")) } else { Ok(None) };
        };
        // Some backends store a blank state as soon as a workspace is opened.
        let is_blank = state.lineage.is_empty() && state.objects().next().is_none();
        Ok((!is_blank).then(|| (state, text.to_owned())))
    }

    /// The names of the backend's workspaces.
    pub fn workspaces(&self, variables: &[String], env: &[(&str, &str)]) -> Result<Vec<String>, Failure> {
        let captured = self.run("workspace list", variables, &[&[("TF_CLI_ARGS", "")], env].concat())?;
        let marked =
            captured.stdout.lines().filter_map(|line| line.strip_prefix("* ").or(line.strip_prefix("  ")));
        Ok(marked.filter(|name| !name.is_empty() && !name.contains(' ')).map(str::to_owned).collect())
    }

    /// Applies a saved plan, and tells `output` what happens. With `-json` among the arguments, the report is filled.
    pub fn apply(
        &self,
        file: &Path,
        arguments: &[String],
        env: &[(&str, &str)],
        output: Output,
    ) -> Result<MessageReport, Failure> {
        let mut words = words(&["apply", "-no-color", "-input=false"]);
        words.extend_from_slice(arguments);
        words.push(file.display().to_string());
        let mut messages = MessageWriter::new(output.stdout);
        let call = Call { words: &words, env };
        let exit_code =
            self.launcher.launch(&call, Output { stdout: &mut messages, stderr: output.stderr })?;
        let report = messages.finish();
        if exit_code != 0 || report.errors().next().is_some() {
            let captured = CapturedOutput { exit_code, stdout: String::new(), stderr: String::new() };
            return Err(self.failure("apply", &captured, &report));
        }
        Ok(report)
    }

    /// Runs a subcommand without colours, and captures its output, whatever its exit code.
    fn run_captured(
        &self,
        verb: &str,
        arguments: &[String],
        env: &[(&str, &str)],
    ) -> Result<CapturedOutput, Failure> {
        process::check_stop()?;
        let mut words: Vec<String> = verb.split(' ').map(str::to_owned).collect();
        words.push("-no-color".to_owned());
        words.extend_from_slice(arguments);
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let output = Output { stdout: &mut stdout, stderr: &mut stderr };
        let exit_code = self.launcher.launch(&Call { words: &words, env }, output)?;
        process::check_stop()?;
        Ok(CapturedOutput::new(exit_code, &stdout, &stderr))
    }

    /// The failure of a subcommand that has ended with an error.
    fn failure(&self, verb: &str, captured: &CapturedOutput, report: &MessageReport) -> Failure {
        let program = self.launcher.name();
        let message = match captured.exit_code {
            0 => format!("`{program} {verb}` reported an error"),
            code => format!("`{program} {verb}` exited with {code}"),
        };
        Failure {
            errors: report.errors().cloned().collect(),
            stderr: captured.stderr.trim().to_owned(),
            ..Failure::new(message)
        }
    }

    /// The failure of a subcommand whose JSON cannot be read. The parser's own error is left out, since it could quote
    /// a secret.
    fn unreadable(&self, verb: &str) -> Failure {
        Failure::new(format!("`{} {verb}` did not print the JSON that terrace expects", self.launcher.name()))
    }
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

/// The first JSON object in `output` that is a `T`, with its text.
///
/// Warnings, wrappers and hooks may print before and after it, JSON of their own included.
pub(crate) fn document_in<T: DeserializeOwned>(output: &str) -> Option<(T, &str)> {
    let mut rest = output;
    while let Some(start) = rest.find('{') {
        rest = &rest[start..];
        let length = match serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next()? {
            Ok(object) => {
                if let Ok(document) = serde_json::from_str(object.get()) {
                    return Some((document, object.get()));
                }
                object.get().len()
            }
            // What is cut short has no end, and nor has anything that starts inside it and is left open.
            Err(cause) if cause.is_eof() => return None,
            Err(_) => 1,
        };
        rest = &rest[length..];
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Prints the same and ends the same, whatever it is asked.
    struct Canned(&'static str, i32);

    impl Launcher for Canned {
        fn name(&self) -> String {
            "tofu".into()
        }

        fn launch(&self, _: &Call, output: Output) -> Result<i32, Failure> {
            output.stdout.write_all(self.0.as_bytes()).unwrap();
            Ok(self.1)
        }
    }

    const ERROR: &str = r#"{"@level":"error","@message":"x","type":"diagnostic","diagnostic":{"severity":"error","summary":"No"}}"#;

    #[test]
    fn a_document_is_found_among_what_hooks_print() {
        let printed = Canned("{\"a\": 1}\nopen { line{\"format_version\":\"1.2\"}\ndone {}", 0);
        assert_eq!(Client::new(&printed).show(Path::new("p"), &[]).unwrap(), r#"{"format_version":"1.2"}"#);
    }

    #[test]
    fn an_error_counts_although_a_wrapper_hides_the_exit_code() {
        let launcher = Canned(ERROR, 0);
        let client = Client::new(&launcher);
        assert_eq!(client.plan(Path::new("p"), &[]).err().unwrap().errors[0].summary, "No");
        let mut shown = Vec::new();
        let output = Output { stdout: &mut shown, stderr: &mut Vec::new() };
        assert!(client.apply(Path::new("p"), &[], &[], output).is_err());
        assert_eq!(String::from_utf8(shown).unwrap().trim(), "Error: No");
    }

    #[test]
    fn a_state_that_is_cut_short_is_not_taken_for_none() {
        assert!(Client::new(&Canned("{\"lineage\":\"l\",\"serial\":1,\"resou", 0)).state(&[], &[]).is_err());
        assert!(Client::new(&Canned("", 0)).state(&[], &[]).unwrap().is_none());
    }
}
