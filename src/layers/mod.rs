//! Environments on shared bases.
//!
//! An instance stores only its own resources. Each operation joins them to the current state of its bases,
//! plans, refuses the plan if it touches a base, applies it and stores the instance's part again.

mod apply;
mod cascade;
mod catalogue;
mod configure;
mod default_store;
mod definition;
mod environment;
mod handover;
mod kill;
mod layerform;
mod layout;
mod lineage;
mod manifest;
mod name;
mod outline;
mod outputs;
mod ownership;
mod reads;
mod record;
mod recovery;
mod relaying;
mod repeats;
mod requirements;
mod sensitive;
mod session;
mod settings;
mod sources;
mod spawn;
mod state;
mod tags;
mod template;
mod terraform;
mod variable_files;
mod variables;
mod workspace;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use catalogue::Instance;
pub(crate) use handover::Donor;
pub(crate) use manifest::MANIFEST;
pub(crate) use name::{InstanceName, parse_name};
pub(crate) use outputs::render as render_outputs;
pub(crate) use relaying::SharedRelay;
pub(crate) use settings::Settings;
pub(crate) use spawn::{Expiry, Mode, Request};
pub(crate) use variables::Assignment;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::cloud::store::{Holder, Store};

/// The layers of one store, and what is needed to work on them.
pub(crate) struct Layers<'a> {
    pub store: Store,
    pub working_dir: &'a Path,
    /// The program to drive. By default `tofu`, or else `terraform`.
    pub terraform: Option<PathBuf>,
    pub relay: SharedRelay,
    pub color: bool,
    pub lock_timeout: Duration,
    pub user: &'a dyn User,
}

/// Whoever follows an operation and approves its steps.
pub(crate) trait User: Sync {
    fn notify(&self, event: Event);

    /// An error means no.
    fn approve(&self, question: Question) -> Result<()>;
}

pub(crate) enum Event<'a> {
    Validating {
        layer: &'a str,
    },
    Waiting {
        instance: &'a str,
        holder: &'a Holder,
    },
    ReadingVariables {
        file: &'a Path,
    },
    Planning(Action, &'a InstanceName),
    /// As Terraform shows it.
    Plan(&'a str),
    /// The instances on a base that is about to change, each with its owner.
    Dependants {
        base: &'a InstanceName,
        dependants: &'a [(&'a InstanceName, &'a str)],
        /// Whether they are refreshed next.
        follow: bool,
    },
    OnlyPlanned,
    Done(Action, &'a InstanceName),
    Recovered(&'a InstanceName),
    Released(&'a Holder),
    Imported(&'a InstanceName),
    Warning(Diagnostic),
}

pub(crate) enum Question<'a> {
    Apply(Action, &'a InstanceName),
    Release(&'a Holder),
}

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

    /// A store comes into being at its first write, so a mistyped location looks like an empty one.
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
