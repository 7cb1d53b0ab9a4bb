//! `script` blocks.

use super::definitions;
use super::schema::Reader;
use crate::base::diagnostic::{Diagnostics, Span};
use crate::language::eval::Lets;
use crate::language::syntax::{Expr, Name};

pub(crate) struct Script {
    pub labels: Vec<Name>,
    /// The whole block.
    pub span: Span,
    pub name: Option<Expr>,
    pub description: Option<Expr>,
    pub lets: Lets,
    pub jobs: Vec<Job>,
}

pub(crate) struct Job {
    pub name: Option<Expr>,
    pub description: Option<Expr>,
    pub commands: Commands,
}

pub(crate) enum Commands {
    /// `command = [...]`
    One(Expr),
    /// `commands = [[...], ...]`
    Several(Expr),
}

impl Script {
    pub(super) fn read(mut reader: Reader) -> Result<Self, Diagnostics> {
        if reader.block.labels.is_empty() {
            reader.reject("`script` needs at least one label: its name".to_owned());
        }
        if reader.block.body.blocks_of("job").next().is_none() {
            reader.reject("`script` needs at least one `job` block".to_owned());
        }
        let script = Self {
            labels: reader.labels().into_iter().map(|label| label.text).collect(),
            span: reader.block.span.clone(),
            name: reader.attribute("name"),
            description: reader.attribute("description"),
            lets: definitions::lets(&mut reader),
            jobs: reader.each("job", Job::read),
        };
        reader.finish(Some(script))
    }
}

impl Job {
    fn read(mut reader: Reader) -> Result<Self, Diagnostics> {
        // Terramate ignores labels here.
        reader.labels();
        let (name, description) = (reader.attribute("name"), reader.attribute("description"));
        let commands = match (reader.attribute("command"), reader.attribute("commands")) {
            (Some(command), None) => Some(Commands::One(command)),
            (None, Some(commands)) => Some(Commands::Several(commands)),
            _ => {
                reader.reject("`job` needs either `command` or `commands`".to_owned());
                None
            }
        };
        reader.finish(commands.map(|commands| Self { name, description, commands }))
    }
}
