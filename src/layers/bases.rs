//! Works out which instances an instance sits on, directly or not.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::InstanceName;
use super::definition::{Definition, Definitions};
use super::name::DEFAULT_ID;
use super::record::InstanceRecord;
use crate::base::diagnostic::{Diagnostic, Result};

/// All the bases below one instance, lowest first. There is at most one instance of each layer.
#[derive(Debug, Default)]
pub(super) struct AllBases {
    /// The records of the bases that exist.
    pub existing: Vec<InstanceRecord>,
    /// Bases that have yet to be spawned.
    pub missing: Vec<InstanceName>,
    /// For each layer, the path from the top to its instance.
    reached: BTreeMap<String, Vec<InstanceName>>,
}

/// The means to pick bases for an instance that has none recorded yet.
pub(super) struct BaseChoices<'a> {
    pub definitions: &'a Definitions,
    /// The instances named with `--base`.
    pub chosen: &'a [InstanceName],
}

impl BaseChoices<'_> {
    /// The direct bases for `definition`, keeping those of `current` that it still depends on.
    pub fn bases(&self, definition: &Definition, current: &[InstanceName]) -> Vec<InstanceName> {
        let pick = |layer: &String| {
            let known = current.iter().chain(self.chosen).find(|base| base.layer == *layer);
            known.cloned().unwrap_or_else(|| InstanceName::new(layer, DEFAULT_ID))
        };
        definition.dependencies.iter().map(pick).collect()
    }

    /// Refuses a `--base` that would be ignored.
    pub fn check_all_used(&self, top: &InstanceName, all_bases: &AllBases) -> Result<()> {
        for choice in self.chosen {
            let error = match all_bases.names().find(|name| name.layer == choice.layer) {
                Some(used) if used == choice => continue,
                Some(used) => already_chosen(&all_bases.reached[&used.layer], choice),
                None => Diagnostic::error(format!("`{}` is not a base of `{}`", choice.layer, top.layer))
                    .suggest(&choice.layer, all_bases.names().map(|name| &*name.layer)),
            };
            return Err(error);
        }
        Ok(())
    }
}

/// The error for a `--base` that cannot be used, because `path` leads from the top to another instance of its layer.
fn already_chosen(path: &[InstanceName], choice: &InstanceName) -> Diagnostic {
    let top = &path[0];
    let used = &path[path.len() - 1];
    let error = Diagnostic::error(format!("{top} sits on {used}, so it cannot use {choice}"));
    let rule = "an instance that exists keeps the bases that it was spawned on";
    let [_, between @ .., _] = path else { return error };
    let Some(cause) = between.last() else { return error.note(rule) };
    let fresh: Vec<_> = between.iter().map(|name| format!("{}={}", name.layer, choice.id)).collect();
    error
        .note(format!("{cause} is the cause: {}", show_path(path)))
        .note(rule)
        .hint(format!("choose what is in between too, as in `--base {}`", fresh.join(",")))
}

/// A function that finds the record of an instance, if it exists.
type Lookup<'a> = &'a dyn Fn(&InstanceName) -> Result<Option<InstanceRecord>>;

impl AllBases {
    /// Follows `bases` down from `top`. Without `choices`, every one of them must exist.
    pub fn below(
        top: &InstanceName,
        bases: &[InstanceName],
        choices: Option<&BaseChoices>,
        lookup: Lookup,
    ) -> Result<Self> {
        let mut walk = BaseWalk { lookup, path: vec![top.clone()], found: Self::default() };
        for base in bases {
            walk.visit(base, choices)?;
        }
        Ok(walk.found)
    }

    /// The names of all bases, whether they exist or not.
    pub fn names(&self) -> impl Iterator<Item = &InstanceName> {
        self.existing.iter().map(|record| &record.name).chain(&self.missing)
    }
}

/// A depth-first walk down the bases, which notes each base after those that it sits on.
struct BaseWalk<'a> {
    lookup: Lookup<'a>,
    /// The instances from the top down to the one whose bases are being visited.
    path: Vec<InstanceName>,
    found: AllBases,
}

impl BaseWalk<'_> {
    /// Visits the base `name`. Fails on a cycle, and on a second instance of a layer that has been reached.
    fn visit(&mut self, name: &InstanceName, choices: Option<&BaseChoices>) -> Result<()> {
        let is_cycle = self.path.iter().any(|above| above.layer == name.layer);
        self.path.push(name.clone());
        if is_cycle {
            return Err(Diagnostic::error(format!(
                "`{}` would sit on itself: {}",
                name.layer,
                show_path(&self.path)
            )));
        }
        match self.found.reached.get(&name.layer) {
            Some(first) if first.last() == Some(name) => {}
            Some(first) => return Err(self.two_instances(&name.layer, first)),
            None => self.descend(name, choices)?,
        }
        self.path.pop();
        Ok(())
    }

    /// Visits the bases of `name`, and then notes it as existing or missing.
    fn descend(&mut self, name: &InstanceName, choices: Option<&BaseChoices>) -> Result<()> {
        self.found.reached.insert(name.layer.clone(), self.path.clone());
        match ((self.lookup)(name)?, choices) {
            (Some(record), _) => {
                for base in &record.bases {
                    self.visit(base, None)?;
                }
                self.found.existing.push(record);
            }
            (None, Some(choices)) => {
                let bases = choices.bases(choices.definitions.get(&name.layer)?, &[]);
                for base in &bases {
                    self.visit(base, Some(choices))?;
                }
                self.found.missing.push(name.clone());
            }
            (None, None) => {
                return Err(Diagnostic::error(format!("the record of the base {name} is missing"))
                    .note(show_path(&self.path)));
            }
        }
        Ok(())
    }

    /// The error for reaching `layer` at two instances: by the path `first`, and by the present one.
    fn two_instances(&self, layer: &str, first: &[InstanceName]) -> Diagnostic {
        Diagnostic::error(format!("{} would reach two instances of `{layer}`", self.path[0]))
            .note(show_path(first))
            .note(show_path(&self.path))
            .hint(format!("choose bases that share one, with `--base {layer}=ID` and the like"))
    }
}

fn show_path(path: &[InstanceName]) -> String {
    path.iter().join(" -> ")
}

#[cfg(test)]
mod tests {
    use super::super::name::list;
    use super::*;

    /// Resolves `app/me` in a diamond, given instances as `layer/id base...`.
    fn resolve(existing: &[&str], chosen: &[&str]) -> String {
        let name = |text: &str| InstanceName::parse(text).unwrap();
        let layers = [("eks", &[][..]), ("db", &["eks"]), ("mq", &["eks"]), ("app", &["db", "mq"])];
        let definitions = Definitions { layers: layers.map(|(n, on)| Definition::of(n, on, &[])).into() };
        let lookup = |wanted: &InstanceName| {
            let mut lines = existing.iter().map(|line| line.split(' ').map(name).collect::<Vec<_>>());
            let definition = definitions.get(&wanted.layer)?.clone();
            let found = lines.find(|names| names[0] == *wanted);
            Ok(found.map(|names| InstanceRecord::new(wanted.clone(), definition, names[1..].to_vec())))
        };
        let chosen: Vec<_> = chosen.iter().copied().map(name).collect();
        let choices = BaseChoices { definitions: &definitions, chosen: &chosen };
        let top = name("app/me");
        let bases = choices.bases(&definitions.layers[3], &[]);
        let all_bases = AllBases::below(&top, &bases, Some(&choices), &lookup);
        match all_bases.and_then(|all_bases| choices.check_all_used(&top, &all_bases).map(|()| all_bases)) {
            Ok(all_bases) => format!("spawn {}", list(&all_bases.missing)),
            Err(error) => error.message.clone(),
        }
    }

    #[test]
    fn missing_bases_come_bottom_first_and_once() {
        assert_eq!(resolve(&[], &[]), "spawn eks/default, db/default, mq/default");
        assert_eq!(resolve(&["eks/b", "db/b eks/b"], &["db/b", "eks/b"]), "spawn mq/default");
    }

    #[test]
    fn contradictions_are_refused() {
        let on_b = ["eks/b", "db/default eks/b", "mq/default eks/b"];
        assert_eq!(resolve(&on_b[..2], &[]), "app/me would reach two instances of `eks`");
        assert_eq!(resolve(&on_b, &["eks/c"]), "app/me sits on eks/b, so it cannot use eks/c");
        assert_eq!(resolve(&on_b, &["vpc/c"]), "`vpc` is not a base of `app`");
        assert_eq!(resolve(&on_b[1..], &[]), "the record of the base eks/b is missing");
        assert!(resolve(&["db/default app/x"], &[]).starts_with("`app` would sit on itself"));
    }
}
