//! Runs the commands whose output is Terraform's own text, for a person to read.

use std::path::Path;

use super::{Call, CapturedOutput, Client, Failure, MessageReport};
use crate::base::process::Output;

/// Whether Terraform's text may have colours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Colored,
}

impl Client<'_> {
    /// A saved plan as Terraform describes it.
    pub fn describe(&self, file: &Path, style: Style) -> Result<String, Failure> {
        self.run_styled("show", &[file.display().to_string()], style).map(|captured| captured.stdout)
    }

    /// Applies a saved plan, for a launcher that leaves Terraform on the user's own output.
    pub fn apply_in_view(&self, file: &Path, variables: &[String], style: Style) -> Result<(), Failure> {
        let arguments =
            [&["-compact-warnings".to_owned()], variables, &[file.display().to_string()]].concat();
        self.run_styled("apply", &arguments, style).map(drop)
    }

    /// Runs a subcommand, and captures its output, with colours if `style` allows them.
    fn run_styled(&self, verb: &str, arguments: &[String], style: Style) -> Result<CapturedOutput, Failure> {
        let mut words = vec![verb.to_owned()];
        if style == Style::Plain {
            words.push("-no-color".to_owned());
        }
        words.extend_from_slice(arguments);
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let output = Output { stdout: &mut stdout, stderr: &mut stderr };
        let exit_code = self.launcher.launch(&Call { words: &words, env: &[] }, output)?;
        let captured = CapturedOutput::new(exit_code, &stdout, &stderr);
        if exit_code != 0 {
            return Err(self.failure(verb, &captured, &MessageReport::default()));
        }
        Ok(captured)
    }
}
