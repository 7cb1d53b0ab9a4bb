//! `terrace layer spawn`, `refresh`, `kill` and `gc` change instances.

use std::time::Duration;

use clap::builder::FalseyValueParser;

use super::InstanceArgs;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::cli::Context;
use crate::cli::flags::duration;
use crate::layers::{
    Assignment, Expiry, InstanceName, Layers, Mode, Request, Settings, TakeFrom, parse_name,
};

#[derive(clap::Args)]
pub(super) struct Spawn {
    /// The name of the layer
    #[arg(value_parser = parse_name)]
    layer: String,
    /// The id of the new instance [default: `default` for the first of a base, or else a random one]
    #[arg(value_parser = parse_name)]
    id: Option<String>,
    #[command(flatten)]
    options: ApplyArgs,
}

impl Spawn {
    pub fn run(self, layers: &Layers, settings: &Settings) -> Result<(), Diagnostics> {
        let name = match &self.id {
            Some(id) => InstanceName::new(&self.layer, id),
            None => layers.unnamed(&self.layer)?,
        };
        let request = self.options.request(name)?;
        layers.spawn(&Request { tags: request.tags.or(settings.cost_tags), ..request })
    }
}

#[derive(clap::Args)]
pub(super) struct Refresh {
    #[command(flatten)]
    target: InstanceArgs,
    #[command(flatten)]
    options: ApplyArgs,
    /// Then refresh the instances that sit on it, bases first
    #[arg(long, conflicts_with = "plan_only")]
    cascade: bool,
    /// Take over this instance's objects for resources that moved down; or `none`
    #[arg(long, value_name = "LAYER=ID", value_parser = parse_take_from)]
    take_from: Option<TakeFrom>,
}

impl Refresh {
    pub fn run(self, layers: &Layers) -> Result<(), Diagnostics> {
        let request = self.options.request(self.target.name())?;
        let mode = if self.cascade { Mode::Cascade } else { request.mode };
        layers.refresh(&Request { mode, take_from: self.take_from.unwrap_or_default(), ..request })
    }
}

// The flags that `spawn` and `refresh` share.
#[derive(clap::Args)]
struct ApplyArgs {
    /// Sit on this instance of a base layer instead of `default`
    #[arg(long, value_name = "LAYER=ID", value_delimiter = ',', value_parser = parse_base)]
    base: Vec<InstanceName>,
    #[command(flatten)]
    variables: VariableArgs,
    /// Let `gc` kill the instance after this long, such as 8h or 3d; or `never`
    #[arg(long, value_name = "DURATION", value_parser = parse_expiry)]
    ttl: Option<Expiry>,
    /// Tag resources with their layer and instance
    #[arg(long, env = "LF_ENABLE_TAGS", value_name = "BOOL", value_parser = FalseyValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    cost_tags: Option<bool>,
    /// Show the plan, and change nothing
    #[arg(long)]
    plan_only: bool,
}

impl ApplyArgs {
    /// The request that the flags make for the instance `name`.
    fn request(self, name: InstanceName) -> Result<Request> {
        Ok(Request {
            bases: self.base,
            variables: self.variables.parse()?,
            tags: self.cost_tags,
            expiry: self.ttl,
            ..Request::new(name, if self.plan_only { Mode::PlanOnly } else { Mode::Apply })
        })
    }
}

#[derive(clap::Args)]
pub(super) struct Kill {
    #[command(flatten)]
    target: InstanceArgs,
    /// Kill the instances that sit on it first
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    variables: VariableArgs,
}

impl Kill {
    pub fn run(self, layers: &Layers) -> Result<(), Diagnostics> {
        layers.kill(&self.target.name(), self.force, &self.variables.parse()?)
    }
}

#[derive(clap::Args)]
pub(super) struct Gc {
    /// Only list what would be killed
    #[arg(long)]
    dry_run: bool,
}

impl Gc {
    pub fn run(self, layers: &Layers, cx: &Context) -> Result<(), Diagnostics> {
        if !self.dry_run {
            return layers.gc();
        }
        Ok(cx.print(layers.garbage()?.iter().map(|name| format!("{name}\n")).collect::<String>())?)
    }
}

#[derive(clap::Args)]
struct VariableArgs {
    /// Set a Terraform variable
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
}

impl VariableArgs {
    /// Splits each `--var` at its `=`. This is not left to clap, whose error would repeat the argument, secret or not.
    fn parse(&self) -> Result<Vec<Assignment>> {
        let split = |text: &String| text.split_once('=').map(|(name, value)| (name.into(), value.into()));
        let assignments: Option<_> = self.var.iter().map(split).collect();
        assignments.ok_or_else(|| Diagnostic::error("`--var` takes NAME=VALUE"))
    }
}

/// Parses `LAYER=ID`.
fn parse_base(text: &str) -> Result<InstanceName, String> {
    let (layer, id) = text.split_once('=').ok_or("expected LAYER=ID")?;
    Ok(InstanceName::new(&parse_name(layer)?, &parse_name(id)?))
}

/// Parses the value of `--take-from`: `LAYER=ID` or `none`.
fn parse_take_from(text: &str) -> Result<TakeFrom, String> {
    if text == "none" { Ok(TakeFrom::Nobody) } else { parse_base(text).map(TakeFrom::Named) }
}

/// Parses the value of `--ttl`: a duration or `never`.
fn parse_expiry(text: &str) -> Result<Expiry, String> {
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
    if text == "never" {
        return Ok(Expiry::Never);
    }
    match duration(text)? {
        ttl if ttl > LONGEST => Err("that is too long; use `never`".into()),
        ttl => Ok(Expiry::After(ttl)),
    }
}
