//! Declares the provider's schema, and answers each of Terraform's calls.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rmpv::Value;

use super::messages::{
    ConfigRequest, ConfigureResponse, DynamicValue, PluginDiagnostic, ReadResponse, Schema, SchemaAttribute,
    SchemaBlock, SchemaResponse, ValidateRequest, ValidateResponse,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Severity};
use crate::cloud::provider::input::select;
use crate::cloud::provider::{Input, NAME, unwritable};
use crate::language::config_merge::{Filter, Selection};

/// The two names of the one data source. The published provider's README has the first, and its releases have the
/// second.
const DATA_SOURCES: [&str; 2] = ["merged", "result"];

/// The state of one instance of the provider.
pub(super) struct Merger {
    /// The directory of the root module.
    working_dir: PathBuf,
    /// The arguments of the `provider` block. Each such block has a process of its own.
    settings: Mutex<BlockArguments>,
}

/// Answers `GetProviderSchema`.
pub(super) fn schemas() -> SchemaResponse {
    const STRING: &str = r#""string""#;
    let attribute = |name: &str, kind: &str, description: &str| SchemaAttribute {
        name: name.to_owned(),
        kind: kind.to_owned(),
        description: description.to_owned(),
        ..SchemaAttribute::default()
    };
    let required = |attribute| SchemaAttribute { required: true, ..attribute };
    let optional = |attribute| SchemaAttribute { optional: true, ..attribute };
    let computed = |attribute| SchemaAttribute { computed: true, ..attribute };
    let schema = |attributes: Vec<SchemaAttribute>| Schema { block: Some(SchemaBlock { attributes }) };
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
    SchemaResponse { provider: Some(provider), data_sources }
}

/// Answers `ValidateProviderConfig`, by checking the layout if it is known.
pub(super) fn validate(request: ValidateRequest) -> ValidateResponse {
    let checked = BlockArguments::decode(request.config).and_then(|settings| {
        match settings.get("project_config").as_str() {
            Some(layout) => Selection::check_layout(layout),
            None => Ok(()),
        }
    });
    match checked {
        Ok(()) => ValidateResponse { problems: Vec::new() },
        Err(error) => ValidateResponse { problems: vec![plugin_diagnostic(&error)] },
    }
}

impl Merger {
    pub fn new(working_dir: PathBuf) -> Self {
        Self { working_dir, settings: Mutex::default() }
    }

    /// Answers `ConfigureProvider`. An argument that is not known yet is no error, since the data sources may wait too.
    pub fn configure(&self, arguments: ConfigRequest) -> ConfigureResponse {
        match BlockArguments::decode(arguments.config) {
            Ok(settings) => {
                *self.settings.lock() = settings;
                ConfigureResponse { problems: Vec::new() }
            }
            Err(error) => ConfigureResponse { problems: vec![plugin_diagnostic(&error)] },
        }
    }

    /// Answers `ReadDataSource`.
    pub fn read(&self, arguments: ConfigRequest) -> ReadResponse {
        let mut diagnostics = Diagnostics::default();
        let state = self.merge(arguments);
        ReadResponse {
            state: diagnostics.keep(state),
            problems: diagnostics.iter().map(plugin_diagnostic).collect(),
        }
    }

    /// Merges and evaluates the files, and returns the data source's attributes. Nothing is kept from one call to the
    /// next, since an apply may write the files.
    fn merge(&self, arguments: ConfigRequest) -> Result<DynamicValue, Diagnostics> {
        let settings = self.settings.lock().clone();
        settings.refuse_unknown()?;
        let arguments = BlockArguments::decode(arguments.config)?;
        let layout = settings.text("project_config")?;
        let path = arguments.text("config_path")?;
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

/// The provider's `config_globs`. The result is empty, which selects the default files, if it is not set.
fn globs(settings: &BlockArguments) -> Result<Vec<String>> {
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
struct BlockArguments(Vec<(Value, Value)>);

impl BlockArguments {
    fn decode(encoded: Option<DynamicValue>) -> Result<Self> {
        match rmpv::decode::read_value(&mut &*encoded.unwrap_or_default().msgpack) {
            Ok(Value::Map(attributes)) => Ok(Self(attributes)),
            _ => Err(Diagnostic::error("the arguments are not an object in MessagePack")),
        }
    }

    /// The argument `name`, or nil if it is not set.
    fn get(&self, name: &str) -> &Value {
        self.0.iter().find(|(key, _)| key.as_str() == Some(name)).map_or(&Value::Nil, |(_, value)| value)
    }

    fn text(&self, name: &str) -> Result<&str> {
        self.get(name).as_str().ok_or_else(|| Diagnostic::error(format!("`{name}` is not set")))
    }

    /// Fails if one of the provider's arguments is unknown. Terraform puts off a data source whose own arguments are
    /// unknown, but not one whose provider's are, and takes no unknown value for an answer.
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

fn encode(attributes: [(&str, Value); 4]) -> DynamicValue {
    let object = Value::Map(attributes.map(|(name, value)| (name.into(), value)).into());
    let mut msgpack = Vec::new();
    rmpv::encode::write_value(&mut msgpack, &object).expect("memory takes any bytes");
    DynamicValue { msgpack }
}

/// Converts a diagnostic for Terraform. The summary has the file and line, so that they reach a reader who is shown no
/// more.
fn plugin_diagnostic(diagnostic: &Diagnostic) -> PluginDiagnostic {
    let rendered = diagnostic.render();
    // Terraform wraps each line that does not start with a space.
    let detail = rendered.lines().skip(diagnostic.message.lines().count());
    let detail = detail.skip_while(|line| line.trim() == "|").map(|line| format!(" {line}"));
    PluginDiagnostic {
        severity: if diagnostic.severity == Severity::Error { 1 } else { 2 },
        summary: diagnostic.to_string(),
        detail: detail.collect::<Vec<_>>().join("\n"),
    }
}
