//! Implements `refresh --cascade`, which refreshes a base and then the instances that sit on it.

use super::name::list;
use super::record::InstanceRecord;
use super::spawn::{Mode, Request};
use super::{Action, InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::process::check_stop;

impl Layers<'_> {
    /// Refreshes `dependants`, which come bases first. One that fails holds back only those above it.
    pub(super) fn cascade(
        &self,
        request: &Request,
        dependants: &[InstanceRecord],
    ) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        let mut not_refreshed: Vec<&InstanceName> = Vec::new();
        for InstanceRecord { name, bases, .. } in dependants {
            let may_start = check_stop().is_ok() && !bases.iter().any(|base| not_refreshed.contains(&base));
            if !may_start || errors.keep(self.refresh_dependant(request, name)).is_none() {
                not_refreshed.push(name);
            }
        }
        if !not_refreshed.is_empty() {
            let base = &request.name;
            errors.push(
                Diagnostic::error(format!("refreshed {base}, but not {}", list(not_refreshed)))
                    .hint(format!("run {} again with `--cascade` to go on", base.command("refresh"))),
            );
        }
        errors.or_ok(())
    }

    /// Refreshes one dependant as part of the cascade that `request` began.
    fn refresh_dependant(&self, request: &Request, name: &InstanceName) -> Result<(), Diagnostics> {
        // Its owner may have killed it meanwhile.
        if self.find_record(name)?.is_none() {
            return Ok(());
        }
        let request =
            Request { variables: request.variables.clone(), ..Request::new(name.clone(), Mode::Follow) };
        self.apply_request(Action::Refresh, &request).map(drop)
    }
}
