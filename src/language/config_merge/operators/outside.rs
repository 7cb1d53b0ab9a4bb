//! Operators that reach files, the environment, secrets or chance.

use std::hash::{BuildHasher, RandomState};

use super::super::call::Term;
use super::super::evaluate::{Outcome, Stop, first_resolved};
use super::super::node::Kind;
use super::super::{Purpose, SecretStore, load};
use super::{Invocation, data};
use crate::base::diagnostic::Diagnostic;
use crate::base::files;
use crate::language::value::limits::MAX_WEIGHT;

fn read(call: &mut Invocation, name: &str) -> Outcome<String> {
    let path = call.setting.included_path(name);
    call.effects.included.push(path.clone());
    call.setting.check_boundaries(&path)?;
    let read = call.setting.files.read_host(&path, MAX_WEIGHT);
    let bytes = read.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    Ok(files::text(name, bytes).map_err(in_included_file)?)
}

fn in_included_file(error: Diagnostic) -> String {
    let place = error.span.as_ref().map(|span| format!("{span}: ")).unwrap_or_default();
    let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    format!("{place}{}{hint}", error.message)
}

pub(super) fn file(call: &mut Invocation) -> Outcome<Kind> {
    let name = call.joined()?;
    Ok(Kind::text(read(call, &name)?))
}

/// Operators in the loaded file stay text.
pub(super) fn load(call: &mut Invocation) -> Outcome<Kind> {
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

/// A variable as a string, even if it is empty or looks like a number.
pub(super) fn raw_env(call: &mut Invocation) -> Outcome<Kind> {
    if !matches!(call.arguments[0].0[0], Term::Environment(_)) {
        return Err("`raw_env` takes an environment variable, such as `$HOME`".into());
    }
    first_resolved(&call.arguments[0], |term| match term {
        Term::Environment(name) => call
            .variable(name)
            .map(Kind::text)
            .ok_or_else(|| Stop::Missing(format!("the environment variable `{name}` is not set"))),
        _ => Ok(call.complete(call.term(term)?)?.kind),
    })
}

pub(super) fn shuffle(call: &mut Invocation) -> Outcome<Kind> {
    if matches!(call.setting.purpose, Purpose::Template(_)) {
        return Err(
            "`shuffle` cannot be used in a template, as generated files would differ on each run".into()
        );
    }
    if let Some((index, map)) = call.values()?.iter().enumerate().find(|(_, value)| value.as_map().is_some())
    {
        return call.misfit(index, map, "lists and scalars");
    }
    let (mut items, chance): (Vec<_>, _) =
        (data::flattened(call)?.into_iter().enumerate().collect(), RandomState::new());
    items.sort_by_cached_key(|(index, _)| chance.hash_one(index));
    Ok(call.list(items.into_iter().map(|(_, item)| item)))
}

pub(super) fn secret(call: &mut Invocation, store: SecretStore) -> Outcome<Kind> {
    let operator = call.name;
    let Purpose::Command { secrets } = call.setting.purpose else {
        return Err(format!(
            "`{operator}` cannot be used in a template, as generated files are committed; \
             read secrets at plan time with `terrace config external --allow-secrets`"
        )
        .into());
    };
    let name = call.joined()?;
    if std::env::var_os("REDACT").is_some_and(|value| !value.is_empty()) {
        return Ok(Kind::text("REDACTED"));
    }
    let secrets = secrets.ok_or_else(|| {
        format!("`{operator}` reads a secret, which needs `--allow-secrets`, or `allow_secrets = true` in Terraform")
    })?;
    Ok(Kind::text(secrets.read(store, &name)?))
}
