//! Reads `--allow-destroy`, which says which resources of which stacks may be destroyed or replaced.

use regex::Regex;

use crate::analysis::deployments::{Deployment, split_full_name};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Glob;
use crate::base::path::ProjectPath;

/// The resources that the user allows an apply to destroy or replace. The default allows none.
#[derive(Default)]
pub(crate) struct DestroyConsent(Vec<ConsentPattern>);

/// One entry of the form `STACKS[@DEPLOYMENT][:ADDRESSES]`. A part that is `None` matches everything.
struct ConsentPattern {
    /// A glob of directories. Each that it matches counts with all below it.
    stacks: Option<Glob>,
    deployment: Option<String>,
    addresses: Option<Regex>,
}

impl DestroyConsent {
    pub fn to_everything() -> Self {
        Self(vec![ConsentPattern { stacks: None, deployment: None, addresses: None }])
    }

    /// Reads the values of `--allow-destroy`. A pattern of stacks starts at `dir`, unless it starts with a slash.
    pub fn parse(entries: &[String], dir: &ProjectPath) -> Result<Self> {
        entries.iter().map(|entry| ConsentPattern::parse(entry, dir)).collect::<Result<_>>().map(Self)
    }

    /// Whether the resource at `address` in `deployment` may be destroyed.
    pub(super) fn covers(&self, deployment: &Deployment, address: &str) -> bool {
        self.0.iter().any(|consent| {
            let mut dirs = deployment.stack.dir.ancestors();
            consent.stacks.as_ref().is_none_or(|glob| dirs.any(|dir| glob.is_match(dir)))
                && consent.deployment.as_deref().is_none_or(|name| deployment.name() == Some(name))
                && consent.addresses.as_ref().is_none_or(|pattern| pattern.is_match(address))
        })
    }
}

impl ConsentPattern {
    fn parse(entry: &str, dir: &ProjectPath) -> Result<Self> {
        let wrong = |cause: &str| {
            Diagnostic::error(format!("`--allow-destroy={entry}` {cause}"))
                .hint("write STACKS or STACKS:ADDRESSES, as in '/dev/**' or '/prod/app:aws_instance.old'")
        };
        let (stacks, addresses) = entry.split_once(':').map_or((entry, None), |(it, rest)| (it, Some(rest)));
        let (stacks, deployment) = split_full_name(stacks);
        // An empty variable in a pipeline must not turn into consent to everything.
        if stacks.is_empty() || addresses == Some("") || deployment == Some("") {
            return Err(wrong("has an empty part"));
        }
        let pattern = dir.resolve(stacks).ok_or_else(|| wrong("leads out of the project"))?;
        Ok(Self {
            stacks: Some(Glob::new(pattern.as_str()).map_err(|error| wrong(&error.message))?),
            deployment: deployment.map(str::to_owned),
            addresses: addresses.map(address_pattern).transpose().map_err(|_| wrong("is too long"))?,
        })
    }
}

/// Turns a glob of addresses into a regular expression. A resource or a module counts with all that is in it.
///
/// Only `*` and `?` are special, since addresses have brackets.
fn address_pattern(glob: &str) -> Result<Regex, regex::Error> {
    let pattern = regex::escape(glob).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!(r"(?s)^{pattern}($|[\[. ])"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_covers_its_instances_and_no_longer_name() {
        let covers = |glob: &str, address: &str| address_pattern(glob).unwrap().is_match(address);
        assert!(covers("a.b", "a.b") && covers("a.b", "a.b[0]") && covers("module.m", "module.m.a.b"));
        assert!(covers("a.b[\"k\"]", "a.b[\"k\"]") && covers("a.o*", "a.old"));
        assert!(!covers("a.b", "a.bc") && !covers("a.b", "module.m.a.b") && !covers("a.b[0]", "a.b[1]"));
    }

    #[test]
    fn an_empty_part_is_no_consent() {
        for entry in ["", ":a.b", "/a:", "/a@"] {
            assert!(DestroyConsent::parse(&[entry.to_owned()], &ProjectPath::root()).is_err(), "{entry}");
        }
    }
}
