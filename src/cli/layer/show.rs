//! `terrace layer list` and `output` show what the store holds.

use std::path::PathBuf;

use serde_json::json;

use super::InstanceArgs;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Source};
use crate::base::table;
use crate::cli::Context;
use crate::layers::{Instance, Layers, render_outputs};

#[derive(clap::Args)]
pub(super) struct OutputArgs {
    #[command(flatten)]
    target: InstanceArgs,
    /// Fill this Mustache template instead of printing JSON
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// Print the values of sensitive outputs too
    #[arg(long)]
    show_sensitive: bool,
}

impl OutputArgs {
    pub fn run(self, layers: &Layers, cx: &Context) -> Result<()> {
        let outputs = layers.outputs(&self.target.name(), self.show_sensitive)?;
        let Some(path) = self.template else { return cx.print_json(&outputs) };
        let text = std::fs::read_to_string(cx.working_dir.join(&path))
            .map_err(|cause| Diagnostic::io("read", path.display(), &cause))?;
        cx.print_exact(render_outputs(&Source::new(path.display().to_string(), text), &outputs)?)
    }
}

#[derive(clap::Args)]
pub(super) struct List {
    /// What to list
    subject: Listing,
    /// How to print the list
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Listing {
    Definitions,
    Instances,
    #[value(alias = "env")]
    Variables,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl List {
    pub fn run(self, layers: &Layers, cx: &Context) -> Result<(), Diagnostics> {
        layers.warn_if_unconfigured()?;
        match self.subject {
            Listing::Definitions => Ok(definitions(self.format, layers, cx)?),
            Listing::Instances => instances(self.format, layers, cx),
            Listing::Variables => variables(self.format, layers, cx),
        }
    }
}

fn definitions(format: Format, layers: &Layers, cx: &Context) -> Result<()> {
    let definitions = layers.definitions()?.layers;
    match format {
        Format::Text => {
            let rows = definitions.iter().map(|layer| [layer.name.clone(), layer.dependencies.join(",")]);
            cx.print(table_with_dashes(["LAYER", "DEPENDENCIES"], rows))
        }
        Format::Json => {
            let entries = definitions.iter().map(|layer| {
                let files: Vec<_> = layer.files.keys().map(|path| layer.origin(path)).collect();
                json!({ "name": layer.name, "dependencies": layer.dependencies, "files": files, "digest": layer.digest() })
            });
            cx.print_json(&entries.collect::<Vec<_>>())
        }
    }
}

fn instances(format: Format, layers: &Layers, cx: &Context) -> Result<(), Diagnostics> {
    let (instances, unreadable) = layers.instances()?;
    match format {
        Format::Text => {
            cx.print(table_with_dashes(
                ["ID", "LAYER", "BASES", "STATUS", "EXPIRES", "OWNER", "NOTES"],
                instances.iter().map(row),
            ))?;
        }
        Format::Json => cx.print_json(&instances)?,
    }
    unreadable.or_ok(())
}

fn variables(format: Format, layers: &Layers, cx: &Context) -> Result<(), Diagnostics> {
    let (variables, unreadable) = layers.stored_variables()?;
    match format {
        Format::Text => {
            let rows =
                variables.into_iter().map(|it| [it.name, it.instance.unwrap_or_default(), it.source.into()]);
            cx.print(table_with_dashes(["NAME", "INSTANCE", "SOURCE"], rows))?;
        }
        Format::Json => cx.print_json(&variables)?,
    }
    unreadable.or_ok(())
}

/// The cells of `instance` in the table of `list instances`.
fn row(instance: &Instance) -> [String; 7] {
    let bases: Vec<_> = instance.bases.iter().map(|(layer, id)| format!("{layer}={id}")).collect();
    let notes = [
        (!instance.behind.is_empty()).then(|| format!("behind {}", instance.behind.join(", "))),
        instance.outdated.then(|| "outdated definition".to_owned()),
        instance.locked_by.as_ref().map(|holder| format!("locked by {holder}")),
    ];
    [
        instance.id.clone(),
        instance.layer.clone(),
        bases.join(","),
        instance.status.as_str().to_owned(),
        instance.expires.clone().unwrap_or_default(),
        instance.owner.clone(),
        notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
    ]
}

/// Aligned columns, with `-` in empty cells so that each line has the same number of fields.
fn table_with_dashes<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let filled = rows.map(|row| row.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell }));
    let rows: Vec<_> = std::iter::once(header.map(String::from)).chain(filled).collect();
    table::text(&rows)
}
