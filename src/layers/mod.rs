//! Implements `terrace layer`: environments that sit on shared bases.
//!
//! A layer is a set of Terraform files, and an instance is one applied copy of it. An instance sits on one instance of
//! each layer that its own depends on: those are its bases, and it is their dependant.
//!
//! An instance stores only its own resources. Each operation joins them to the current state of its bases, plans,
//! refuses the plan if it touches a base, applies it and stores the instance's part again. `apply` has those steps,
//! and `spawn`, `kill` and `configure` have the commands.

mod apply;
mod bases;
mod cascade;
mod config_file;
mod configure;
mod default_store;
mod definition;
mod environment;
mod instances;
mod kill;
mod layerform;
mod manifest;
mod module_files;
mod name;
mod outputs;
mod ownership;
mod reads;
mod record;
mod recovery;
mod repeats;
mod requirements;
mod root_module;
mod sensitive;
mod session;
mod settings;
mod sources;
mod spawn;
mod state;
mod tags;
mod takeover;
mod template;
mod terraform;
mod variable_files;
mod variables;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use instances::Instance;
pub(crate) use manifest::MANIFEST;
pub(crate) use name::{InstanceName, parse_name};
pub(crate) use outputs::render as render_outputs;
pub(crate) use settings::Settings;
pub(crate) use spawn::{Expiry, Mode, Request};
pub(crate) use takeover::TakeFrom;
pub(crate) use variables::Assignment;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::cloud::store::{Holder, Store};
use crate::deploy::module_relay::SharedRelay;

/// The layers of one store, and what is needed to work on them.
pub(crate) struct Layers<'a> {
    pub store: Store,
    pub working_dir: &'a Path,
    /// The program to drive. By default `tofu`, or else `terraform`.
    pub terraform: Option<PathBuf>,
    pub relay: SharedRelay,
    pub color: bool,
    /// How long to wait for a lock that someone else holds.
    pub lock_timeout: Duration,
    pub user: &'a dyn User,
}

/// The person or program that follows an operation and approves its steps.
pub(crate) trait User: Sync {
    fn notify(&self, event: Event);

    /// Asks for approval. An error means no.
    fn approve(&self, question: Question) -> Result<()>;
}

/// A step of an operation, to be shown to the user.
pub(crate) enum Event<'a> {
    Validating {
        layer: &'a str,
    },
    /// The instance is locked by `holder`, and this command waits for it.
    Waiting {
        instance: &'a str,
        holder: &'a Holder,
    },
    ReadingVariables {
        file: &'a Path,
    },
    Planning(Action, &'a InstanceName),
    /// A plan, as Terraform shows it.
    Plan(&'a str),
    /// The instances on a base that is about to change, each with its owner.
    Dependants {
        base: &'a InstanceName,
        dependants: &'a [(&'a InstanceName, &'a str)],
        /// Whether they are refreshed next.
        follow: bool,
    },
    /// A command with `--plan-only` has ended, and nothing was applied.
    OnlyPlanned,
    Done(Action, &'a InstanceName),
    /// The state that an unfinished apply left behind has been stored.
    Recovered(&'a InstanceName),
    /// The locks of another command have been released.
    Released(&'a Holder),
    Imported(&'a InstanceName),
    Warning(Diagnostic),
}

/// A step that needs the user's approval.
pub(crate) enum Question<'a> {
    /// Apply the plan that has just been shown?
    Apply(Action, &'a InstanceName),
    /// Release the locks of a command that may still be running elsewhere?
    Release(&'a Holder),
}

/// The kind of change that is made to an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Spawn,
    Refresh,
    Kill,
}

impl Action {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Spawn => "spawn",
            Self::Refresh => "refresh",
            Self::Kill => "kill",
        }
    }
}

impl Layers<'_> {
    /// Warns of a store to which nothing has been published.
    pub fn warn_if_unconfigured(&self) -> Result<()> {
        if let Some(problem) = self.unconfigured()? {
            self.warn(problem);
        }
        Ok(())
    }

    /// An error if nothing has been published to the store. A store comes into being at its first write, so a mistyped
    /// location looks like an empty one.
    fn unconfigured(&self) -> Result<Option<Diagnostic>> {
        if self.store.get(definition::DEFINITIONS)?.is_some() {
            return Ok(None);
        }
        let error = Diagnostic::error(format!("no layers have been published to {}", self.store));
        Ok(Some(error.hint("check the location of the store, or run `terrace layer configure`")))
    }

    fn warn(&self, warning: Diagnostic) {
        self.user.notify(Event::Warning(warning.into_warning()));
    }
}
