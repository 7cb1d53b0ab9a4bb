//! What a root module is given from outside its code: a workspace, variables and backend settings.

use super::Flags;
use super::text::UNKNOWN;
use crate::diagnostic::Span;

/// Any text in it may hold [`UNKNOWN`].
#[derive(Clone, Default)]
pub(crate) struct Invocation {
    pub workspace: Option<String>,
    /// Weakest first.
    pub arguments: Vec<(Argument, Option<Span>)>,
    /// Nothing more comes from a command line, so a variable that is set here has that value.
    pub is_complete: bool,
    /// For a Terragrunt unit, the variables of the environment that the configuration sets to a known value.
    pub environment: std::collections::BTreeMap<String, String>,
}

/// A file is named from the root module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    /// `TF_VAR_name`, which any variable file overrides.
    EnvVariable(String, String),
    Variable(String, String),
    VariableFile(String),
    BackendSetting(String, String),
    BackendFile(String),
    /// Arguments that are known only in a run.
    Unknown,
}

impl Invocation {
    /// Whether a variable of the environment can tell Terraform any of this.
    pub fn heeds(name: &str) -> bool {
        name == "TF_WORKSPACE" || name.starts_with("TF_VAR_") || name.starts_with("TF_CLI_ARGS")
    }

    pub fn add_env(&mut self, name: &str, value: &str, span: Option<&Span>) {
        if let Some(variable) = name.strip_prefix("TF_VAR_") {
            self.arguments
                .push((Argument::EnvVariable(variable.to_owned(), value.to_owned()), span.cloned()));
        } else if name == "TF_WORKSPACE" {
            self.workspace = (!value.is_empty()).then(|| value.to_owned());
        } else if name.starts_with("TF_CLI_ARGS") {
            let found = Argument::all_in(value).into_iter();
            let reaches_init = matches!(name, "TF_CLI_ARGS" | "TF_CLI_ARGS_init");
            let found = found.filter(|argument| *argument != Argument::Unknown || reaches_init);
            self.arguments.extend(found.map(|argument| (argument, span.cloned())));
        }
    }

    pub fn configures_backend(&self) -> bool {
        use Argument::{BackendFile, BackendSetting, Unknown};
        self.arguments
            .iter()
            .any(|(argument, _)| matches!(argument, BackendSetting(..) | BackendFile(_) | Unknown))
    }
}

impl Argument {
    /// Those in a command line, as a shell would split it.
    pub fn all_in(line: &str) -> Vec<Self> {
        split_words(line).map_or_else(|| vec![Self::Unknown], |words| Self::among(&words))
    }

    pub fn among(words: &[String]) -> Vec<Self> {
        let mut found = Vec::new();
        for flag in Flags::parse(words).iter() {
            let Some(value) = flag.value else { continue };
            match flag.name {
                None if value.starts_with(UNKNOWN) => found.push(Self::Unknown),
                Some("var") => {
                    if let Some((name, value)) = value.split_once('=') {
                        found.push(Self::Variable(name.to_owned(), value.to_owned()));
                    }
                }
                Some("var-file") => found.push(Self::VariableFile(value.to_owned())),
                Some("backend-config") => found.push(Self::backend(value)),
                _ => {}
            }
        }
        found
    }

    /// The value of `-backend-config`.
    pub fn backend(value: &str) -> Self {
        match value.split_once('=') {
            Some((name, value)) => Self::BackendSetting(name.trim().to_owned(), value.to_owned()),
            None => Self::BackendFile(value.to_owned()),
        }
    }

    pub fn file(&self) -> Option<&str> {
        match self {
            Self::VariableFile(file) | Self::BackendFile(file) => Some(file),
            _ => None,
        }
    }

    /// As it stands on a command line. `None` for what cannot.
    pub fn flag(&self) -> Option<String> {
        Some(match self {
            Self::Variable(name, value) => format!("-var={name}={value}"),
            Self::VariableFile(file) => format!("-var-file={file}"),
            Self::BackendSetting(name, value) => format!("-backend-config={name}={value}"),
            Self::BackendFile(file) => format!("-backend-config={file}"),
            Self::EnvVariable(..) | Self::Unknown => return None,
        })
    }
}

/// `None` if a quote is left open.
pub(crate) fn split_words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote, mut chars) = (Vec::new(), None::<String>, None, line.chars());
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\\', None | Some('"')) => word.get_or_insert_default().push(chars.next()?),
            ('\'' | '"', None) => (quote, _) = (Some(c), word.get_or_insert_default()),
            _ if quote == Some(c) => quote = None,
            (_, None) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
