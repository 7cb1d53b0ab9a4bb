//! The attributes that may differ between the review and the apply, such as a token that each plan fetches anew.

use regex::Regex;

use super::describe::Subject;
use super::raw::RawChange;
use crate::analysis::terraform::{PlanValue, address};
use crate::base::diagnostic::{Diagnostic, Result};

/// The entries of a `volatile` setting. The default has none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Volatile(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    addresses: Regex,
    /// Keys and indices, where `*` stands for any.
    path: Vec<String>,
}

impl Volatile {
    /// Reads entries such as `helm_release.*:repository_password`, `aws_x.y:rule[*].token` and `output.at:value`.
    pub fn parse(entries: &[String]) -> Result<Self> {
        entries.iter().map(|entry| Rule::parse(entry)).collect::<Result<_>>().map(Self)
    }

    /// The places in `value`, which is a side of `change`, that are volatile.
    pub(super) fn places_in(
        &self,
        value: &PlanValue,
        change: &RawChange,
        subject: Subject,
    ) -> Vec<Vec<PlanValue>> {
        let mut places = Vec::new();
        for rule in &self.0 {
            let path = match subject {
                Subject::Resource if rule.names(&change.address) => &rule.path[..],
                Subject::Output
                    if rule.names(&format!("output.{}", change.address)) && rule.path[0] == "value" =>
                {
                    &rule.path[1..]
                }
                _ => continue,
            };
            collect_places(value, path, &mut Vec::new(), &mut places);
        }
        places
    }

    /// `change` with its volatile parts unknown, so that a seal takes any value there. None if it has none.
    pub(super) fn blanked(&self, change: &RawChange, subject: Subject) -> Option<RawChange> {
        let old_places = self.places_in(&change.before, change, subject);
        let new_places = self.places_in(&change.after, change, subject);
        if old_places.is_empty() && new_places.is_empty() {
            return None;
        }
        let mut change = change.clone();
        old_places.iter().for_each(|place| blank(&mut change.before, place));
        new_places.iter().for_each(|place| blank(&mut change.after, place));
        Some(change)
    }
}

impl Rule {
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

    /// An entry without instance keys holds for all instances.
    fn names(&self, address: &str) -> bool {
        self.addresses.is_match(address) || self.addresses.is_match(&address::without_keys(address))
    }
}

fn collect_places(
    value: &PlanValue,
    path: &[String],
    here: &mut Vec<PlanValue>,
    places: &mut Vec<Vec<PlanValue>>,
) {
    let Some((wanted, rest)) = path.split_first() else {
        places.push(here.clone());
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
            collect_places(part, rest, here, places);
            here.pop();
        }
    }
}

fn blank(value: &mut PlanValue, place: &[PlanValue]) {
    let Some((step, rest)) = place.split_first() else {
        *value = PlanValue::Unknown;
        return;
    };
    let part = match (value, step) {
        (PlanValue::Sensitive(inner), _) => return blank(inner, place),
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
