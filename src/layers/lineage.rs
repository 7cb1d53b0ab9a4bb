//! Which instances an instance sits on.

use std::collections::BTreeMap;

use super::InstanceName;
use super::definition::{Definition, Definitions};
use super::name::DEFAULT_ID;
use super::record::Record;
use crate::base::diagnostic::{Diagnostic, Result};

/// Everything below one instance: at most one instance of each layer, bases first.
#[derive(Debug, Default)]
pub(super) struct Lineage {
    pub existing: Vec<Record>,
    /// Bases that have yet to be spawned.
    pub missing: Vec<InstanceName>,
    /// For each layer, the path from the top to its instance.
    reached: BTreeMap<String, Vec<InstanceName>>,
}

/// How bases are picked for an instance that has none recorded yet.
pub(super) struct Choices<'a> {
    pub definitions: &'a Definitions,
    /// From `--base`.
    pub chosen: &'a [InstanceName],
}

impl Choices<'_> {
    /// The direct bases for `definition`, keeping those of `current` that it still depends on.
    pub fn bases(&self, definition: &Definition, current: &[InstanceName]) -> Vec<InstanceName> {
        let pick = |layer: &String| {
            let known = current.iter().chain(self.chosen).find(|base| base.layer == *layer);
            known.cloned().unwrap_or_else(|| InstanceName::new(layer, DEFAULT_ID))
        };
        definition.dependencies.iter().map(pick).collect()
    }

    /// Refuses a `--base` that would be ignored.
    pub fn check_all_used(&self, top: &InstanceName, lineage: &Lineage) -> Result<()> {
        for choice in self.chosen {
            let error = match lineage.names().find(|name| name.layer == choice.layer) {
                Some(used) if used == choice => continue,
                Some(used) => already_chosen(&lineage.reached[&used.layer], choice),
                None => Diagnostic::error(format!("`{}` is not a base of `{}`", choice.layer, top.layer))
                    .suggest(&choice.layer, lineage.names().map(|name| &*name.layer)),
            };
            return Err(error);
        }
        Ok(())
    }
}

/// `path` leads from the top to another instance of the layer of `choice`.
fn already_chosen(path: &[InstanceName], choice: &InstanceName) -> Diagnostic {
    let (top, used) = (&path[0], &path[path.len() - 1]);
    let error = Diagnostic::error(format!("{top} sits on {used}, so it cannot use {choice}"));
    let rule = "an instance that exists keeps the bases that it was spawned on";
    let [_, between @ .., _] = path else { return error };
    let Some(cause) = between.last() else { return error.note(rule) };
    let fresh: Vec<_> = between.iter().map(|name| format!("{}={}", name.layer, choice.id)).collect();
    error
        .note(format!("{cause} is the cause: {}", show(path)))
        .note(rule)
        .hint(format!("choose what is in between too, as in `--base {}`", fresh.join(",")))
}

type Lookup<'a> = &'a dyn Fn(&InstanceName) -> Result<Option<Record>>;

impl Lineage {
    /// Follows `bases` down from `top`. Without `choices`, every one of them must exist.
    pub fn below(
        top: &InstanceName,
        bases: &[InstanceName],
        choices: Option<&Choices>,
        lookup: Lookup,
    ) -> Result<Self> {
        let mut walk = Walk { lookup, path: vec![top.clone()], found: Self::default() };
        bases.iter().try_for_each(|base| walk.visit(base, choices))?;
        Ok(walk.found)
    }

    pub fn names(&self) -> impl Iterator<Item = &InstanceName> {
        self.existing.iter().map(|record| &record.name).chain(&self.missing)
    }
}

struct Walk<'a> {
    lookup: Lookup<'a>,
    /// From the top down to the instance whose bases are being visited.
    path: Vec<InstanceName>,
    found: Lineage,
}

impl Walk<'_> {
    fn visit(&mut self, name: &InstanceName, choices: Option<&Choices>) -> Result<()> {
        let is_cycle = self.path.iter().any(|above| above.layer == name.layer);
        self.path.push(name.clone());
        if is_cycle {
            return Err(Diagnostic::error(format!(
                "`{}` would sit on itself: {}",
                name.layer,
                show(&self.path)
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

    fn descend(&mut self, name: &InstanceName, choices: Option<&Choices>) -> Result<()> {
        self.found.reached.insert(name.layer.clone(), self.path.clone());
        match ((self.lookup)(name)?, choices) {
            (Some(record), _) => {
                record.bases.iter().try_for_each(|base| self.visit(base, None))?;
                self.found.existing.push(record);
            }
            (None, Some(choices)) => {
                let bases = choices.bases(choices.definitions.get(&name.layer)?, &[]);
                bases.iter().try_for_each(|base| self.visit(base, Some(choices)))?;
                self.found.missing.push(name.clone());
            }
            (None, None) => {
                return Err(Diagnostic::error(format!("the record of the base {name} is missing"))
                    .note(show(&self.path)));
            }
        }
        Ok(())
    }

    fn two_instances(&self, layer: &str, first: &[InstanceName]) -> Diagnostic {
        Diagnostic::error(format!("{} would reach two instances of `{layer}`", self.path[0]))
            .note(show(first))
            .note(show(&self.path))
            .hint(format!("choose bases that share one, with `--base {layer}=ID` and the like"))
    }
}

fn show(path: &[InstanceName]) -> String {
    path.iter().map(InstanceName::to_string).collect::<Vec<_>>().join(" -> ")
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
            Ok(found.map(|names| Record::new(wanted.clone(), definition, names[1..].to_vec())))
        };
        let chosen: Vec<_> = chosen.iter().copied().map(name).collect();
        let choices = Choices { definitions: &definitions, chosen: &chosen };
        let top = name("app/me");
        let bases = choices.bases(&definitions.layers[3], &[]);
        let lineage = Lineage::below(&top, &bases, Some(&choices), &lookup);
        match lineage.and_then(|lineage| choices.check_all_used(&top, &lineage).map(|()| lineage)) {
            Ok(lineage) => format!("spawn {}", list(&lineage.missing)),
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
