//! Describes what a root module is given from outside its code: a workspace, variables and backend settings.

use std::collections::BTreeMap;

use super::Flags;
use crate::base::diagnostic::Span;
use crate::language::value::{Piece, Text};

/// The flags and environment that a root module is run with, as far as they are known before a run.
#[derive(Clone, Default)]
pub(crate) struct Invocation {
    pub workspace: Option<Text>,
    /// The arguments, weakest first, each with the span that sets it if it comes from the configuration.
    pub arguments: Vec<(Argument, Option<Span>)>,
    /// Whether nothing more comes from a command line, so that a variable that is set here has that value.
    pub is_complete: bool,
    /// For a Terragrunt unit, the variables of the environment that the configuration sets to a known value.
    pub environment: BTreeMap<String, String>,
}

/// One flag or variable of the environment that bears on the inputs or the state. Paths start at the root module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    /// `TF_VAR_name`, which any variable file overrides.
    EnvVariable(String, Text),
    /// `-var name=value`
    Variable(String, Text),
    /// `-var-file path`
    VariableFile(Text),
    /// `-backend-config name=value`
    BackendSetting(String, Text),
    /// `-backend-config path`
    BackendFile(Text),
    /// Arguments that are known only in a run.
    Unknown,
}

impl Invocation {
    /// Whether the environment variable `name` can give Terraform a workspace, a variable or flags.
    pub fn uses_env_variable(name: &str) -> bool {
        name == "TF_WORKSPACE" || name.starts_with("TF_VAR_") || name.starts_with("TF_CLI_ARGS")
    }

    /// Adds what Terraform takes from the environment variable `name`, if anything.
    pub fn add_env(&mut self, name: &str, value: impl Into<Text>, span: Option<&Span>) {
        if !Self::uses_env_variable(name) {
            return;
        }
        let value = value.into();
        if let Some(variable) = name.strip_prefix("TF_VAR_") {
            self.arguments.push((Argument::EnvVariable(variable.to_owned(), value), span.cloned()));
        } else if name == "TF_WORKSPACE" {
            self.workspace = if value.is_empty() { None } else { Some(value) };
        } else if name.starts_with("TF_CLI_ARGS") {
            let found = Argument::all_in(&value).into_iter();
            let reaches_init = matches!(name, "TF_CLI_ARGS" | "TF_CLI_ARGS_init");
            let found = found.filter(|argument| *argument != Argument::Unknown || reaches_init);
            self.arguments.extend(found.map(|argument| (argument, span.cloned())));
        }
    }

    /// Whether any argument may be a `-backend-config`.
    pub fn configures_backend(&self) -> bool {
        use Argument::{BackendFile, BackendSetting, Unknown};
        self.arguments
            .iter()
            .any(|(argument, _)| matches!(argument, BackendSetting(..) | BackendFile(_) | Unknown))
    }
}

impl Argument {
    /// The arguments in a command line. One that cannot be split gives `Unknown`.
    pub fn all_in(line: &Text) -> Vec<Self> {
        split_text(line).map_or_else(|| vec![Self::Unknown], |words| Self::among_texts(&words))
    }

    /// The arguments among the words of a command line.
    pub fn among(words: &[String]) -> Vec<Self> {
        Self::among_texts(&Vec::from_iter(words.iter().map(|word| Text::from(word.as_str()))))
    }

    /// The arguments among words that may be known in part.
    pub fn among_texts(words: &[Text]) -> Vec<Self> {
        let shown: Vec<_> = words.iter().map(Text::to_string).collect();
        let mut found = Vec::new();
        for flag in Flags::parse(&shown).iter() {
            let Some(value) = flag.value else { continue };
            // The value is the end of a word, whose start is the flag's name or nothing.
            let word = &shown[flag.position];
            let Some(value) = words[flag.position].strip_prefix(&word[..word.len() - value.len()]) else {
                continue;
            };
            match flag.name {
                None if value.starts_with_gap() => found.push(Self::Unknown),
                Some("var") => found.extend(
                    value.split_once('=').map(|(name, value)| Self::Variable(name.to_string(), value)),
                ),
                Some("var-file") => found.push(Self::VariableFile(value)),
                Some("backend-config") => found.push(Self::backend(value)),
                _ => {}
            }
        }
        found
    }

    /// The argument for a `-backend-config` with this value.
    pub fn backend(value: Text) -> Self {
        match value.split_once('=') {
            Some((name, value)) => Self::BackendSetting(name.to_string().trim().to_owned(), value),
            None => Self::BackendFile(value),
        }
    }

    /// The path of the file that it names.
    pub fn path(&self) -> Option<&Text> {
        match self {
            Self::VariableFile(file) | Self::BackendFile(file) => Some(file),
            _ => None,
        }
    }

    /// The path of the file that it names, if all of the path is known.
    pub fn file(&self) -> Option<&str> {
        self.path()?.known()
    }

    /// The argument as one word of a command line, or `None` if it is no flag.
    pub fn flag(&self) -> Option<Text> {
        let (start, value) = match self {
            Self::Variable(name, value) => (format!("-var={name}="), value),
            Self::VariableFile(file) => ("-var-file=".to_owned(), file),
            Self::BackendSetting(name, value) => (format!("-backend-config={name}="), value),
            Self::BackendFile(file) => ("-backend-config=".to_owned(), file),
            Self::EnvVariable(..) | Self::Unknown => return None,
        };
        Some(Text::from(start).then(value))
    }
}

/// Splits a command line as Terraform splits `TF_CLI_ARGS`. `None` if a quote is left open.
///
/// `shlex` would not do. It takes `#` for a comment, and keeps most backslashes between double quotes. Terraform's
/// go-shellwords does neither. Nor can `shlex` split a text with gaps.
pub(crate) fn split_words(line: &str) -> Option<Vec<String>> {
    Some(split_text(&line.into())?.iter().map(Text::to_string).collect())
}

/// Like [`split_words`]. A gap is taken to hold no space and no quote.
fn split_text(line: &Text) -> Option<Vec<Text>> {
    let mut words = Vec::new();
    let mut word = None::<Text>;
    let mut quote = None;
    for piece in line.pieces() {
        let Piece::Known(text) = piece else {
            word.get_or_insert_default().push(piece.clone());
            continue;
        };
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            match (c, quote) {
                ('\\', None | Some('"')) => {
                    word.get_or_insert_default().push(Piece::Known(chars.next()?.into()))
                }
                ('\'' | '"', None) => {
                    quote = Some(c);
                    word.get_or_insert_default();
                }
                _ if quote == Some(c) => quote = None,
                (_, None) if c.is_whitespace() => words.extend(word.take()),
                _ => word.get_or_insert_default().push(Piece::Known(c.into())),
            }
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
