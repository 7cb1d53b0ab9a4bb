//! Reads `script` blocks.

use super::definitions;
use super::schema::BlockReader;
use crate::base::diagnostic::{Diagnostics, Span};
use crate::language::eval::Lets;
use crate::language::syntax::{Expr, Name};

/// A `script` block, whose expressions are evaluated for each stack that it runs in.
pub(crate) struct Script {
    /// The words by which `script run` names the script.
    pub labels: Vec<Name>,
    /// The whole block.
    pub span: Span,
    pub name: Option<Expr>,
    pub description: Option<Expr>,
    pub lets: Lets,
    pub jobs: Vec<Job>,
}

/// A `job` block: one step of a script.
pub(crate) struct Job {
    pub name: Option<Expr>,
    pub description: Option<Expr>,
    pub commands: Commands,
}

/// The attribute that gives a job's commands.
pub(crate) enum Commands {
    /// `command = [...]`
    One(Expr),
    /// `commands = [[...], ...]`
    Several(Expr),
}

impl Script {
    pub(super) fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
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
    fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
        // Terramate ignores labels here.
        reader.labels();
        let name = reader.attribute("name");
        let description = reader.attribute("description");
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
