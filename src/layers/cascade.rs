//! `refresh --cascade`: after a base, the instances that sit on it.

use super::name::list;
use super::record::Record;
use super::spawn::{Mode, Request};
use super::{Action, InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::process::check_stop;

impl Layers<'_> {
    /// Refreshes `dependants`, which come bases first. One that fails holds back only those above it.
    pub(super) fn cascade(&self, request: &Request, dependants: &[Record]) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        let mut left: Vec<&InstanceName> = Vec::new();
        for Record { name, bases, .. } in dependants {
            let may_start = check_stop().is_ok() && !bases.iter().any(|base| left.contains(&base));
            if !may_start || errors.keep(self.follow(request, name)).is_none() {
                left.push(name);
            }
        }
        if !left.is_empty() {
            let base = &request.name;
            errors.push(
                Diagnostic::error(format!("refreshed {base}, but not {}", list(left)))
                    .hint(format!("run {} again with `--cascade` to go on", base.command("refresh"))),
            );
        }
        errors.or_ok(())
    }

    fn follow(&self, request: &Request, name: &InstanceName) -> Result<(), Diagnostics> {
        // Its owner may have killed it meanwhile.
        if self.find_record(name)?.is_none() {
            return Ok(());
        }
        let request =
            Request { variables: request.variables.clone(), ..Request::new(name.clone(), Mode::Follow) };
        self.converge(Action::Refresh, &request).map(drop)
    }
}
