//! The attributes that may differ between the review and the apply, such as a token that each plan fetches anew.

use regex::Regex;

use super::from_plan::ObjectKind;
use super::raw::RawChange;
use crate::analysis::terraform::{PlanValue, address};
use crate::base::diagnostic::{Diagnostic, Result};

/// The entries of a `volatile` setting. The default has none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Volatile(Vec<VolatileRule>);

/// One entry of the form `ADDRESSES:PATH`.
#[derive(Clone, Debug)]
struct VolatileRule {
    addresses: Regex,
    /// Keys and indices, where `*` stands for any.
    path: Vec<String>,
}

impl Volatile {
    /// Reads entries such as `helm_release.*:repository_password`, `aws_x.y:rule[*].token` and `output.at:value`.
    pub fn parse(entries: &[String]) -> Result<Self> {
        entries.iter().map(|entry| VolatileRule::parse(entry)).collect::<Result<_>>().map(Self)
    }

    /// The paths of the volatile parts of `value`, which is the old or the new value of `change`.
    pub(super) fn paths_in(
        &self,
        value: &PlanValue,
        change: &RawChange,
        object_kind: ObjectKind,
    ) -> Vec<Vec<PlanValue>> {
        let mut found = Vec::new();
        for rule in &self.0 {
            let path = match object_kind {
                ObjectKind::Resource if rule.names(&change.address) => &rule.path[..],
                ObjectKind::Output
                    if rule.names(&format!("output.{}", change.address)) && rule.path[0] == "value" =>
                {
                    &rule.path[1..]
                }
                _ => continue,
            };
            collect_paths(value, path, &mut Vec::new(), &mut found);
        }
        found
    }

    /// `change` with its volatile parts unknown, so that its hash accepts any value there. It is `None` if no part is
    /// volatile.
    pub(super) fn blanked(&self, change: &RawChange, object_kind: ObjectKind) -> Option<RawChange> {
        let old_paths = self.paths_in(&change.before, change, object_kind);
        let new_paths = self.paths_in(&change.after, change, object_kind);
        if old_paths.is_empty() && new_paths.is_empty() {
            return None;
        }
        let mut change = change.clone();
        for steps in &old_paths {
            blank(&mut change.before, steps);
        }
        for steps in &new_paths {
            blank(&mut change.after, steps);
        }
        Some(change)
    }
}

impl VolatileRule {
    fn parse(entry: &str) -> Result<Self> {
        let invalid = || {
            Diagnostic::error(format!("`{entry}` does not name a volatile attribute"))
                .hint("write ADDRESS:ATTRIBUTE, as in `helm_release.*:repository_password`")
        };
        let (addresses, path) = entry.rsplit_once(':').ok_or_else(invalid)?;
        let path: Vec<_> =
            path.split(['.', '[']).map(|step| step.trim_end_matches(']').trim_matches('"')).collect();
        if addresses.is_empty() || path.iter().any(|step| step.is_empty()) {
            return Err(invalid());
        }
        let literal_parts: Vec<_> = addresses.split('*').map(regex::escape).collect();
        let addresses = Regex::new(&format!("^{}$", literal_parts.join(".*"))).map_err(|_| invalid())?;
        Ok(Self { addresses, path: path.into_iter().map(str::to_owned).collect() })
    }

    /// Whether the rule is about `address`. A rule without instance keys holds for all instances.
    fn names(&self, address: &str) -> bool {
        self.addresses.is_match(address) || self.addresses.is_match(&address::without_keys(address))
    }
}

/// Adds to `found` the path of each part of `value` that `path` matches. `here` is the path of `value` itself.
fn collect_paths(
    value: &PlanValue,
    path: &[String],
    here: &mut Vec<PlanValue>,
    found: &mut Vec<Vec<PlanValue>>,
) {
    let Some((wanted, rest)) = path.split_first() else {
        found.push(here.clone());
        return;
    };
    let steps: Vec<_> = match value.unmarked() {
        PlanValue::Object(entries) => {
            entries.iter().map(|(key, part)| (PlanValue::from(&**key), part)).collect()
        }
        PlanValue::List(items) => items
            .iter()
            .enumerate()
            .map(|(index, part)| (PlanValue::Number(index.to_string()), part))
            .collect(),
        _ => Vec::new(),
    };
    for (step, part) in steps {
        if wanted == "*"
            || matches!(&step, PlanValue::String(name) | PlanValue::Number(name) if name == wanted)
        {
            here.push(step);
            collect_paths(part, rest, here, found);
            here.pop();
        }
    }
}

/// Makes the part of `value` at `steps` unknown.
fn blank(value: &mut PlanValue, steps: &[PlanValue]) {
    let Some((step, rest)) = steps.split_first() else {
        *value = PlanValue::Unknown;
        return;
    };
    let part = match (value, step) {
        (PlanValue::Sensitive(inner), _) => return blank(inner, steps),
        (PlanValue::Object(entries), PlanValue::String(key)) => entries.get_mut(key),
        (PlanValue::List(items), PlanValue::Number(index)) => {
            index.parse().ok().and_then(|at: usize| items.get_mut(at))
        }
        _ => None,
    };
    if let Some(part) = part {
        blank(part, rest);
    }
}
