//! What the provider offers, and its answer to each call.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rmpv::Value;

use super::messages::{
    Arguments, Attribute, Block, Configured, Encoded, Problem, Proposal, Reading, Schema, Schemas, Verdict,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Severity};
use crate::cloud::provider::input::select;
use crate::cloud::provider::{Input, NAME, unwritable};
use crate::language::config_merge::{Filter, Selection};

/// The provider's README has the first name, and its releases have the second.
const DATA_SOURCES: [&str; 2] = ["merged", "result"];

pub(super) struct Merger {
    /// The root module.
    working_dir: PathBuf,
    /// The `provider` block. Each has a process of its own.
    settings: Mutex<Object>,
}

pub(super) fn schemas() -> Schemas {
    const STRING: &str = r#""string""#;
    let attribute = |name: &str, kind: &str, description: &str| Attribute {
        name: name.to_owned(),
        kind: kind.to_owned(),
        description: description.to_owned(),
        ..Attribute::default()
    };
    let required = |attribute| Attribute { required: true, ..attribute };
    let optional = |attribute| Attribute { optional: true, ..attribute };
    let computed = |attribute| Attribute { computed: true, ..attribute };
    let schema = |attributes: Vec<Attribute>| Schema { block: Some(Block { attributes }) };
    let provider = schema(vec![
        required(attribute("project_config", STRING, "The layout, such as config/{{facts.environment}}.")),
        optional(attribute(
            "config_globs",
            r#"["list","string"]"#,
            "The files to merge at each level, in order.",
        )),
        optional(attribute(
            "allow_secrets",
            r#""bool""#,
            "Whether operators may read secrets into the state.",
        )),
    ]);
    let data_source = || {
        schema(vec![
            required(attribute("config_path", STRING, "The most specific directory, from the root module.")),
            computed(attribute("result", STRING, "The merged configuration, as YAML.")),
            computed(attribute("id", STRING, "The facts of the path, as YAML.")),
            computed(attribute("secrets", r#"["list","string"]"#, "The secrets that are in the result.")),
        ])
    };
    let data_sources = DATA_SOURCES.map(|name| (format!("{NAME}_{name}"), data_source())).into();
    Schemas { provider: Some(provider), data_sources }
}

pub(super) fn validate(proposal: Proposal) -> Verdict {
    let check =
        |settings: Object| settings.get("project_config").as_str().map_or(Ok(()), Selection::check_layout);
    Verdict { problems: Object::decode(proposal.config).and_then(check).err().iter().map(problem).collect() }
}

impl Merger {
    pub fn new(working_dir: PathBuf) -> Self {
        Self { working_dir, settings: Mutex::default() }
    }

    /// What is not known yet is no error, since the data sources may wait too.
    pub fn configure(&self, arguments: Arguments) -> Configured {
        let store = |settings| *self.settings.lock() = settings;
        Configured {
            problems: Object::decode(arguments.config).map(store).err().iter().map(problem).collect(),
        }
    }

    pub fn read(&self, arguments: Arguments) -> Reading {
        let mut diagnostics = Diagnostics::default();
        let state = self.merge(arguments);
        Reading { state: diagnostics.keep(state), problems: diagnostics.iter().map(problem).collect() }
    }

    /// Nothing is kept from one call to the next, since an apply may write the files.
    fn merge(&self, arguments: Arguments) -> Result<Encoded, Diagnostics> {
        let settings = self.settings.lock().clone();
        settings.refuse_unknown()?;
        let arguments = Object::decode(arguments.config)?;
        let (layout, path) = (settings.text("project_config")?, arguments.text("config_path")?);
        let selection = select(&self.working_dir, layout, Path::new(path), &globs(&settings)?)?;
        let input = Input::from_selection(&self.working_dir, &selection, vec![self.working_dir.clone()])?;
        let allow_secrets = settings.get("allow_secrets").as_bool() == Some(true);
        let (result, secrets) = input
            .reading_secrets(allow_secrets, |merged, setting| merged.evaluate(setting, &Filter::default()));
        Ok(encode([
            ("config_path", path.into()),
            ("id", selection.facts().to_yaml().map_err(unwritable)?.into()),
            ("result", result?.to_yaml().map_err(unwritable)?.into()),
            ("secrets", secrets.into_iter().collect()),
        ]))
    }
}

fn globs(settings: &Object) -> Result<Vec<String>> {
    let Some(list) = settings.get("config_globs").as_array() else { return Ok(Vec::new()) };
    // An empty list selects no file, and not the default ones.
    if list.is_empty() {
        return Ok(vec![String::new()]);
    }
    let globs: Option<_> = list.iter().map(|glob| glob.as_str().map(str::to_owned)).collect();
    globs.ok_or_else(|| Diagnostic::error("`config_globs` cannot hold null"))
}

/// The arguments of a block.
#[derive(Clone, Default)]
struct Object(Vec<(Value, Value)>);

impl Object {
    fn decode(encoded: Option<Encoded>) -> Result<Self> {
        match rmpv::decode::read_value(&mut &*encoded.unwrap_or_default().msgpack) {
            Ok(Value::Map(attributes)) => Ok(Self(attributes)),
            _ => Err(Diagnostic::error("the arguments are not an object in MessagePack")),
        }
    }

    fn get(&self, name: &str) -> &Value {
        self.0.iter().find(|(key, _)| key.as_str() == Some(name)).map_or(&Value::Nil, |(_, value)| value)
    }

    fn text(&self, name: &str) -> Result<&str> {
        self.get(name).as_str().ok_or_else(|| Diagnostic::error(format!("`{name}` is not set")))
    }

    /// Terraform puts off a data source whose own arguments are unknown, but not one whose provider's are, and
    /// takes no unknown value for an answer.
    fn refuse_unknown(&self) -> Result<()> {
        let is_unknown = |value: &Value| {
            value.is_ext() || value.as_array().is_some_and(|items| items.iter().any(Value::is_ext))
        };
        let Some((name, _)) = self.0.iter().find(|(_, value)| is_unknown(value)) else { return Ok(()) };
        let name = name.as_str().unwrap_or_default();
        Err(Diagnostic::error(format!("the provider's `{name}` is not known until the apply"))
            .hint("name what it comes from in this data source's `depends_on`, so that it waits"))
    }
}

fn encode(attributes: [(&str, Value); 4]) -> Encoded {
    let object = Value::Map(attributes.map(|(name, value)| (name.into(), value)).into());
    let mut msgpack = Vec::new();
    rmpv::encode::write_value(&mut msgpack, &object).expect("memory takes any bytes");
    Encoded { msgpack }
}

/// The summary has the file and line, so that they reach a reader who is shown no more.
fn problem(diagnostic: &Diagnostic) -> Problem {
    let rendered = diagnostic.render(false);
    // Terraform wraps each line that does not start with a space.
    let detail = rendered.lines().skip(diagnostic.message.lines().count());
    let detail = detail.skip_while(|line| line.trim() == "|").map(|line| format!(" {line}"));
    Problem {
        severity: if diagnostic.severity == Severity::Error { 1 } else { 2 },
        summary: diagnostic.to_string(),
        detail: detail.collect::<Vec<_>>().join("\n"),
    }
}
