//! Finds the states of other root modules that one reads, through `terraform_remote_state` and `tfe_outputs`.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::backend::Setting;
use super::input_search::InputSearch;
use super::location::location_keys;
use super::values::{ExprScope, Loop, LoopBinding, Purpose, ValueResolver};
use super::{BackendLocation, Invocation, Module, ModuleCode, ModuleReader, State};
use crate::base::diagnostic::{Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::language::syntax::{Block, Expr, ExprKind, Name, Step};
use crate::language::value::Text;

/// The data sources that read a state.
const KINDS: [&str; 2] = ["terraform_remote_state", "tfe_outputs"];

/// The limit on the combinations of settings for one block. A setting that would pass it is taken as unknown.
const MOST_STATES: usize = 1024;

/// The known arguments of a block by name, as the code spells them.
type Spelling = BTreeMap<String, String>;

/// One `data` block that reads a state, as one root module uses it.
pub(crate) struct StateRead {
    pub span: Span,
    /// The states that it may read. With `for_each`, or where a value is not certain, there are several.
    pub states: Vec<State>,
    /// For each of `states`, the known arguments that give it, as the code spells them: `workspace`, `config.key`.
    pub spellings: Vec<Spelling>,
    /// The directory of the module that has the block.
    pub module: ProjectPath,
    /// The outputs that the code fails without.
    pub outputs: Vec<(Name, Span)>,
    /// The names of all outputs that the code may use, or `None` if that cannot be told.
    pub used: Option<Vec<Name>>,
}

impl ModuleReader<'_> {
    /// The state reads in a root module and in the local modules that it calls.
    pub fn state_reads(&self, module: Arc<Module>, invocation: &Invocation) -> Vec<StateRead> {
        let root = &module.dir.clone();
        let mut search = InputSearch::new(self, root, module, invocation);
        search.follow_calls();
        let values = search.values(Purpose::State);
        let mut reads = Vec::new();
        for node in (0..search.nodes.len()).filter(|&node| search.nodes[node].module.mentions(&KINDS)) {
            let code = values.code(node);
            let uses = output_uses(code);
            let checked = code.blocks_of("check").flat_map(|check| check.body.blocks_of("data"));
            for block in code.blocks_of("data").chain(checked) {
                let [kind, name] = &block.labels[..] else { continue };
                if KINDS.contains(&&*kind.text) && values.is_instantiated(block, node) {
                    let (states, spellings) = states(&values, block, node, root).into_iter().unzip();
                    let uses = uses.get(&[&*kind.text, &*name.text]).map_or(&[][..], Vec::as_slice);
                    reads.push(StateRead {
                        span: block.span.clone(),
                        states,
                        spellings,
                        module: search.nodes[node].module.dir.clone(),
                        outputs: needed(block, uses),
                        used: uses.iter().map(|it| it.output.cloned()).collect(),
                    });
                }
            }
        }
        reads
    }

    /// The errors of the files that could not be parsed, in a root module and in the modules that it calls.
    ///
    /// Call this after finding the backend and the state reads. A module that was not parsed for them hides none.
    pub fn parse_errors(&self, module: Arc<Module>, invocation: &Invocation) -> Diagnostics {
        let root = module.dir.clone();
        let mut search = InputSearch::new(self, &root, module, invocation);
        search.follow_calls();
        let parsed = search.nodes.iter().map(|node| &node.module).filter(|module| module.is_parsed());
        parsed.flat_map(|module| module.code().errors.clone()).collect()
    }
}

/// The states that `block` may read, each with the arguments that give it.
fn states(values: &ValueResolver, block: &Block, node: usize, root: &ProjectPath) -> Vec<(State, Spelling)> {
    let outer = ExprScope::top_of(node);
    let argument = |name| Some(&block.body.attribute(name)?.value);
    let each =
        argument("for_each").map(|collection| Loop { binds: LoopBinding::Pair("each"), collection, outer });
    let scope = ExprScope { within: each.as_ref(), ..outer };
    let seen = |texts: Vec<Text>| texts.iter().map(|text| text.seen_from(root)).collect::<Vec<_>>();
    let texts = |name| argument(name).map(|expr| seen(values.of(expr, scope))).unwrap_or_default();
    let mut states = Vec::new();
    if &*block.labels[0].text == "tfe_outputs" {
        // The provider's block has the host.
        let settings = [("organization", texts("organization")), ("workspaces.name", texts("workspace"))];
        let all = combinations(settings.into_iter().chain([("hostname", vec![Text::unknown()])]));
        for settings in all {
            let spelling = spelling(&settings, |name| name.replace("workspaces.name", "workspace"));
            states.push((BackendLocation::new("cloud", settings, root).state(root, None), spelling));
        }
    }
    for kind in texts("backend").iter().map(Text::to_string) {
        let given = |key: &'static str| {
            let names: Vec<_> = key.split('.').collect();
            (key, argument("config").map(|config| seen(values.at(config, &names, scope))).unwrap_or_default())
        };
        let workspaces = texts("workspace");
        for settings in combinations(location_keys(&kind).map(given)) {
            let spelling = spelling(&settings, |name| format!("config.{name}"));
            let location = BackendLocation::new(&kind, settings, root).with_default_prefix();
            for workspace in &workspaces {
                let mut spelling = spelling.clone();
                if let Some(name) = workspace.known() {
                    spelling.insert("workspace".to_owned(), name.to_owned());
                }
                states.push((location.state(root, Some(workspace)), spelling));
            }
            if workspaces.is_empty() {
                states.push((location.state(root, None), spelling));
            }
        }
    }
    states
}

/// The settings that are known, each under the name of its `argument`.
fn spelling(settings: &BTreeMap<String, Setting>, argument: impl Fn(&str) -> String) -> Spelling {
    let known = settings.iter().filter_map(|(name, setting)| Some((name, setting.as_text()?)));
    known.map(|(name, text)| (argument(name), text.to_owned())).collect()
}

/// Each choice of one value for each setting that has any.
fn combinations(settings: impl Iterator<Item = (&'static str, Vec<Text>)>) -> Vec<BTreeMap<String, Setting>> {
    let mut all = vec![BTreeMap::new()];
    for (name, mut values) in settings.filter(|(_, values)| !values.is_empty()) {
        if all.len() * values.len() > MOST_STATES {
            values = vec![Text::unknown()];
        }
        let with = |chosen: &BTreeMap<_, _>, value: &Text| {
            chosen.clone().into_iter().chain([(name.to_owned(), Setting::from(value.clone()))]).collect()
        };
        all = all.iter().flat_map(|chosen| values.iter().map(|value| with(chosen, value))).collect();
    }
    all
}

/// One reference to a block that reads a state.
struct OutputUse<'c> {
    /// The output that it names, or `None` if it takes all outputs, or one that is computed.
    output: Option<&'c Name>,
    span: &'c Span,
    /// The code fails if the output is missing.
    is_needed: bool,
}

/// The references in a module, by the type and the name of the block that they refer to.
type OutputUses<'c> = FxHashMap<[&'c str; 2], Vec<OutputUse<'c>>>;

/// The outputs among `uses` that the code fails without.
fn needed(block: &Block, uses: &[OutputUse]) -> Vec<(Name, Span)> {
    // `defaults` stands in for the outputs that are missing.
    if block.body.attribute("defaults").is_some() {
        return Vec::new();
    }
    let needed = uses.iter().filter(|it| it.is_needed);
    needed.filter_map(|it| Some((it.output?.clone(), it.span.clone()))).collect()
}

fn output_uses(code: &ModuleCode) -> OutputUses<'_> {
    let mut uses = OutputUses::default();
    for block in &code.blocks {
        block.body.for_each_value(&mut |value| add_uses(value, true, &mut uses));
    }
    uses
}

/// Collects the references in `expr`. `is_needed` is false inside `try`, `can` or a branch of a condition.
fn add_uses<'c>(expr: &'c Expr, is_needed: bool, uses: &mut OutputUses<'c>) {
    if let Some((labels, output)) = read_named_by(expr) {
        uses.entry(labels).or_default().push(OutputUse { output, span: &expr.span, is_needed });
    }
    expr.for_each_child(&mut |child| {
        let must_work = match &expr.kind {
            ExprKind::Call(call) => !matches!(&*call.name, "try" | "can"),
            // Of the branches, only the one that is taken must work.
            ExprKind::Conditional(parts) => std::ptr::eq(child, &parts[0]),
            _ => true,
        };
        add_uses(child, is_needed && must_work, uses);
    });
}

/// The labels of the block that `expr` refers to, if that reads a state, and the output if it names one.
fn read_named_by<'e>(expr: &'e Expr) -> Option<([&'e str; 2], Option<&'e Name>)> {
    let name = |step: &'e Step| step.name().map(|name| &**name);
    let (root, [kind, label, rest @ ..]) = expr.as_reference()? else { return None };
    let kind = name(kind).filter(|kind| &**root == "data" && KINDS.contains(kind))?;
    let is_outputs =
        |step: &'e Step| matches!(name(step), Some("outputs" | "values" | "nonsensitive_values"));
    let output = rest.iter().take(3).skip_while(|step| !is_outputs(step)).nth(1).and_then(Step::name);
    Some(([kind, name(label)?], output))
}
