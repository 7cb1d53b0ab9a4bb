//! The `terramate` block.

use super::ConfigFile;
use super::schema::{BlockSchema, Contents, Kind, in_same_directory, repeated};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::git::BranchSettings;
use crate::language::eval::{Evaluator, functions};
use crate::language::syntax::{Attribute, Block, Name};
use crate::language::value::Value;

/// The release that terrace stands in for, in `required_version` and `terramate.version`.
pub(crate) const TERRAMATE_VERSION: &str = "0.17.2";

/// Terramate lets any attribute pass in these blocks, so a mistake there is only a warning.
const LENIENT_BLOCKS: &[&str] = &[
    "terramate.config.change_detection",
    "terramate.config.change_detection.terragrunt",
    "terramate.config.targets",
    "terramate.config.telemetry",
];

/// The older switches for safeguards, each with the keyword that replaces it.
const SAFEGUARD_SWITCHES: [(&str, &str); 4] = [
    ("git.check_untracked", "git-untracked"),
    ("git.check_uncommitted", "git-uncommitted"),
    ("git.check_remote", "git-out-of-sync"),
    ("run.check_gen_code", "outdated-code"),
];

pub(super) struct Setting {
    /// With the blocks around it, as in `terramate.config.experiments`.
    pub name: String,
    pub span: Span,
    value: Value,
}

/// The project-wide settings, from the root directory.
#[derive(Default)]
pub(crate) struct Config {
    pub experiments: Vec<Name>,
    pub git: BranchSettings,
    /// The keywords of `disable_safeguards`, or those that the older `check_*` switches amount to.
    pub disabled_safeguards: Vec<Name>,
    /// Generated files start with `#` rather than `//`.
    pub hash_header: bool,
    pub detect_untracked: Option<bool>,
    pub detect_uncommitted: Option<bool>,
    /// `change_detection.terragrunt.enabled = "off"`
    pub ignores_terragrunt: bool,
}

impl Config {
    pub fn has_experiment(&self, name: &str) -> bool {
        self.experiments.iter().any(|experiment| &**experiment == name)
    }

    pub(super) fn new<'a>(all: impl Iterator<Item = &'a Setting>, errors: &mut Diagnostics) -> Self {
        let mut settings: Vec<&Setting> = Vec::new();
        for setting in all {
            let earlier = settings.iter().rfind(|earlier| earlier.name == setting.name);
            if let Some(earlier) = earlier.filter(|earlier| in_same_directory(&earlier.span, &setting.span)) {
                errors.push(repeated(&format!("`{}`", setting.name), &setting.span, &earlier.span));
            }
            settings.push(setting);
        }
        let find = |name: &str| {
            settings.iter().copied().rfind(|setting| {
                setting.name.trim_start_matches("terramate.").trim_start_matches("config.") == name
            })
        };
        let flag = |name: &str| find(name)?.value.as_bool();
        let text = |name: &str| find(name)?.value.as_str().filter(|text| !text.is_empty());
        let list = |name: &str| -> Vec<Name> {
            let items = find(name).and_then(|setting| setting.value.as_items());
            items
                .into_iter()
                .flat_map(|items| items.iter())
                .filter_map(Value::as_str)
                .map(Name::from)
                .collect()
        };
        if let Some(required) = find("required_version") {
            errors.keep(check_version(required, flag("required_version_allow_prereleases") == Some(true)));
        }
        let mut disabled_safeguards = list("disable_safeguards");
        if !disabled_safeguards.is_empty() {
            let conflict = |switch: &Setting| {
                Diagnostic::error("this cannot be set together with `disable_safeguards`").at(&switch.span)
            };
            errors.extend(SAFEGUARD_SWITCHES.iter().filter_map(|(name, _)| find(name)).map(conflict));
        }
        let switched_off = SAFEGUARD_SWITCHES.iter().filter(|(name, _)| flag(name) == Some(false));
        disabled_safeguards.extend(switched_off.map(|(_, keyword)| Name::from(*keyword)));
        Self {
            experiments: list("experiments"),
            git: BranchSettings {
                default_branch: text("git.default_branch").map(String::from),
                default_remote: text("git.default_remote").map(String::from),
            },
            disabled_safeguards,
            hash_header: text("generate.hcl_magic_header_comment_style") == Some("#"),
            detect_untracked: flag("change_detection.git.untracked"),
            detect_uncommitted: flag("change_detection.git.uncommitted"),
            ignores_terragrunt: text("change_detection.terragrunt.enabled") == Some("off"),
        }
    }
}

fn check_version(required: &Setting, allow_prereleases: bool) -> Result<()> {
    let constraint = required.value.as_str().unwrap_or("");
    if constraint.is_empty() {
        return Ok(());
    }
    let error = match functions::version_matches(TERRAMATE_VERSION, constraint, allow_prereleases) {
        Ok(true) => return Ok(()),
        Ok(false) => Diagnostic::error(format!(
            "the project requires Terramate {constraint:?}, and terrace stands in for {TERRAMATE_VERSION}"
        ))
        .hint("widen the constraint once you have checked that `generate` changes nothing"),
        Err(cause) => Diagnostic::error(cause.message),
    };
    Err(error.at(&required.span))
}

pub(super) fn read(block: Block, schema: &BlockSchema, file: &mut ConfigFile) -> Result<(), Diagnostics> {
    let mut errors = Diagnostics::default();
    read_block(schema.name, block, schema, file, &mut errors);
    errors.or_ok(())
}

fn read_block(
    path: &str,
    block: Block,
    schema: &BlockSchema,
    file: &mut ConfigFile,
    errors: &mut Diagnostics,
) {
    errors.extend(
        block
            .labels
            .first()
            .map(|label| Diagnostic::error(format!("`{path}` takes no label")).at(&label.span)),
    );
    if schema.contents == Contents::Assignments {
        file.run_env.extend(block.body.attributes);
    } else {
        for attribute in &block.body.attributes {
            match read_setting(path, schema, attribute) {
                Ok(setting) => file.settings.push(setting),
                Err(error) if LENIENT_BLOCKS.contains(&path) => file.warnings.push(error.into_warning()),
                Err(error) => errors.push(error),
            }
        }
    }
    for inner in block.body.blocks {
        if let Some(declared) = schema.block(&inner.kind) {
            read_block(&format!("{path}.{}", inner.kind), inner, declared, file, errors);
        } else {
            let error =
                Diagnostic::error(format!("`{path}` has no block `{}`", inner.kind)).at(&inner.kind_span);
            errors.push(error.suggest(&inner.kind, schema.names()));
        }
    }
}

fn read_setting(path: &str, schema: &BlockSchema, attribute: &Attribute) -> Result<Setting> {
    let name = &format!("{path}.{}", attribute.name);
    let Some(declared) = schema.attribute(&attribute.name) else {
        let error = Diagnostic::error(format!("`{path}` has no attribute `{}`", attribute.name))
            .at(&attribute.name_span);
        return Err(error.suggest(&attribute.name, schema.names()));
    };
    let (expr, mut evaluator) = (&attribute.value, Evaluator::without_functions());
    let among = |text: Name, allowed: &[&str]| {
        if allowed.is_empty() || allowed.contains(&&*text) {
            return Ok(Value::String(text));
        }
        Err(Diagnostic::error(format!("`{name}` cannot be {text:?}"))
            .at(&expr.span)
            .hint(format!("use one of {allowed:?}")))
    };
    let value = match declared.kind {
        Kind::Switch if matches!(expr.as_str(), Some("on" | "off")) => {
            Value::Bool(expr.as_str() == Some("on"))
        }
        Kind::Bool | Kind::Switch => Value::Bool(evaluator.evaluate_bool(expr, name)?),
        Kind::OneOf(allowed) => among(evaluator.evaluate_string(expr, name)?, allowed)?,
        Kind::Strings(allowed) => Value::tuple(
            evaluator
                .evaluate_strings(expr, name)?
                .into_iter()
                .map(|text| among(text, allowed))
                .collect::<Result<_>>()?,
        ),
        _ => Value::String(evaluator.evaluate_string(expr, name)?),
    };
    Ok(Setting { name: name.clone(), span: attribute.name_span.to(&expr.span), value })
}
