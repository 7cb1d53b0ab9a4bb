//! Implements the operators whose results come from outside the tree: files, the environment, secrets or chance.

use std::hash::{BuildHasher, RandomState};

use super::super::call::Term;
use super::super::evaluate::{NoResult, Outcome, first_resolved};
use super::super::node::NodeKind;
use super::super::{Purpose, SecretStore, load};
use super::{Invocation, data};
use crate::base::diagnostic::Diagnostic;
use crate::base::files;
use crate::language::value::limits::MAX_WEIGHT;

/// The text of the file that `file` or `load` names. Its path is recorded even if it cannot be read.
fn read(call: &mut Invocation, name: &str) -> Outcome<String> {
    let path = call.context.included_path(name);
    call.effects.included.push(path.clone());
    call.context.check_boundaries(&path)?;
    let read = call.context.files.read_host(&path, MAX_WEIGHT);
    let bytes = read.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    Ok(files::text(name, bytes).map_err(in_included_file)?)
}

/// An error in an included file, as one line for the operator's own error.
fn in_included_file(error: Diagnostic) -> String {
    let at = error.span.as_ref().map(|span| format!("{span}: ")).unwrap_or_default();
    let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    format!("{at}{}{hint}", error.message)
}

/// Implements `file PATH`, which gives the file's text.
pub(super) fn file(call: &mut Invocation) -> Outcome<NodeKind> {
    let name = call.joined()?;
    Ok(NodeKind::text(read(call, &name)?))
}

/// Implements `load PATH`, which gives the map or list in a YAML file. Operators in that file stay text.
pub(super) fn load(call: &mut Invocation) -> Outcome<NodeKind> {
    let name = call.joined()?;
    if name.contains("://") {
        return Err("`load` reads only local files, not a URL; download it into the project first".into());
    }
    let loaded = load::data(&name, read(call, &name)?).map_err(in_included_file)?;
    match loaded.scalar() {
        None => Ok(loaded.kind),
        Some(_) => Err(format!("the root of {name} is {}, not a map or list", loaded.description()).into()),
    }
}

/// Implements `raw_env $NAME`, which gives a variable as a string, even if it is empty or looks like a number.
pub(super) fn raw_env(call: &mut Invocation) -> Outcome<NodeKind> {
    if !matches!(call.arguments[0].0[0], Term::Environment(_)) {
        return Err("`raw_env` takes an environment variable, such as `$HOME`".into());
    }
    first_resolved(&call.arguments[0], |term| match term {
        Term::Environment(name) => call
            .variable(name)
            .map(NodeKind::text)
            .ok_or_else(|| NoResult::Missing(format!("the environment variable `{name}` is not set"))),
        _ => Ok(call.complete(call.term(term)?)?.kind),
    })
}

/// Implements `shuffle`, which gives its scalars and the items of its lists in random order.
pub(super) fn shuffle(call: &mut Invocation) -> Outcome<NodeKind> {
    if matches!(call.context.purpose, Purpose::Template(_)) {
        return Err(
            "`shuffle` cannot be used in a template, as generated files would differ on each run".into()
        );
    }
    if let Some((index, map)) = call.values()?.iter().enumerate().find(|(_, value)| value.as_map().is_some())
    {
        return call.wrong_argument(index, map, "lists and scalars");
    }
    let mut items: Vec<_> = data::flattened(call)?.into_iter().enumerate().collect();
    let chance = RandomState::new();
    items.sort_by_cached_key(|(index, _)| chance.hash_one(index));
    Ok(call.list(items.into_iter().map(|(_, item)| item)))
}

/// Implements `vault`, `awsparam` and `awssecret`. If the variable `REDACT` is set, nothing is read.
pub(super) fn secret(call: &mut Invocation, store: SecretStore) -> Outcome<NodeKind> {
    let operator = call.name;
    let Purpose::Command { secrets } = call.context.purpose else {
        return Err(format!(
            "`{operator}` cannot be used in a template, as generated files are committed; \
             read secrets at plan time with `terrace config external --allow-secrets`"
        )
        .into());
    };
    let name = call.joined()?;
    if std::env::var_os("REDACT").is_some_and(|value| !value.is_empty()) {
        return Ok(NodeKind::text("REDACTED"));
    }
    let secrets = secrets.ok_or_else(|| {
        format!("`{operator}` reads a secret, which needs `--allow-secrets`, or `allow_secrets = true` in Terraform")
    })?;
    Ok(NodeKind::text(secrets.read(store, &name)?))
}
