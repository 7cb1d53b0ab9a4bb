//! What a root module is given from outside its code: a workspace, variables and backend settings.

use std::collections::BTreeMap;

use super::Flags;
use crate::base::diagnostic::Span;
use crate::language::value::{Piece, Text};

#[derive(Clone, Default)]
pub(crate) struct Invocation {
    pub workspace: Option<Text>,
    /// Weakest first.
    pub arguments: Vec<(Argument, Option<Span>)>,
    /// Nothing more comes from a command line, so a variable that is set here has that value.
    pub is_complete: bool,
    /// For a Terragrunt unit, the variables of the environment that the configuration sets to a known value.
    pub environment: BTreeMap<String, String>,
}

/// A file is named from the root module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    /// `TF_VAR_name`, which any variable file overrides.
    EnvVariable(String, Text),
    Variable(String, Text),
    VariableFile(Text),
    BackendSetting(String, Text),
    BackendFile(Text),
    /// Arguments that are known only in a run.
    Unknown,
}

impl Invocation {
    /// Whether a variable of the environment can tell Terraform any of this.
    pub fn heeds(name: &str) -> bool {
        name == "TF_WORKSPACE" || name.starts_with("TF_VAR_") || name.starts_with("TF_CLI_ARGS")
    }

    pub fn add_env(&mut self, name: &str, value: impl Into<Text>, span: Option<&Span>) {
        if !Self::heeds(name) {
            return;
        }
        let value = value.into();
        if let Some(variable) = name.strip_prefix("TF_VAR_") {
            self.arguments.push((Argument::EnvVariable(variable.to_owned(), value), span.cloned()));
        } else if name == "TF_WORKSPACE" {
            self.workspace = (!value.is_empty()).then_some(value);
        } else if name.starts_with("TF_CLI_ARGS") {
            let found = Argument::all_in(&value).into_iter();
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
    pub fn all_in(line: &Text) -> Vec<Self> {
        split_text(line).map_or_else(|| vec![Self::Unknown], |words| Self::among_texts(&words))
    }

    pub fn among(words: &[String]) -> Vec<Self> {
        Self::among_texts(&Vec::from_iter(words.iter().map(|word| Text::from(word.as_str()))))
    }

    /// Those among words that may be known in part.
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

    /// The value of `-backend-config`.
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

    /// The same, if all of it is known.
    pub fn file(&self) -> Option<&str> {
        self.path()?.known()
    }

    /// As it stands on a command line. `None` for what cannot.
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

/// The words of a command line. `None` if a quote is left open.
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
