//! A simulated Terraform, which runs in this process and knows only the code of `code.rs`. It keeps real state files,
//! and prints real JSON.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::code::{Expression, MAIN, Output, Stack, failure_file, state_file};
use crate::analysis::terraform::Flags;
use crate::deploy::run::{ChangedFile, Job};

/// The outputs that `terraform_remote_state` has read, by the path of each state.
type Reads = BTreeMap<String, BTreeMap<String, String>>;

/// A state, as far as the simulation cares.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub lineage: String,
    pub serial: u64,
    pub objects: BTreeMap<String, Object>,
    /// The value of each output, and whether it is sensitive.
    pub outputs: BTreeMap<String, (String, bool)>,
    pub reads: Reads,
}

/// One `terraform_data` in a state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub id: String,
    pub input: String,
    pub trigger: String,
    pub is_tainted: bool,
}

impl State {
    pub fn read(file: &Path) -> Option<Self> {
        Self::parse(&fs::read_to_string(file).ok()?)
    }

    fn parse(text: &str) -> Option<Self> {
        let json: Value = serde_json::from_str(text).ok()?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut state =
            Self { lineage: text(&json["lineage"]), serial: json["serial"].as_u64()?, ..Self::default() };
        for resource in json["resources"].as_array()?.iter().filter(|resource| resource["mode"] == "managed")
        {
            for instance in resource["instances"].as_array()? {
                let attributes = &instance["attributes"];
                let object = Object {
                    id: text(&attributes["id"]),
                    input: text(&attributes["input"]["value"]),
                    trigger: text(&attributes["triggers_replace"]["value"]),
                    is_tainted: instance["status"] == "tainted",
                };
                state.objects.insert(text(&resource["name"]), object);
            }
        }
        for read in json["resources"].as_array()?.iter().filter(|resource| resource["mode"] == "data") {
            let attributes = &read["instances"][0]["attributes"];
            let outputs = serde_json::from_value(attributes["outputs"]["value"].clone()).unwrap_or_default();
            state.reads.insert(text(&attributes["config"]["value"]["path"]), outputs);
        }
        for (name, output) in json["outputs"].as_object()? {
            state.outputs.insert(name.clone(), (text(&output["value"]), output["sensitive"] == true));
        }
        Some(state)
    }

    fn write(&self, file: &Path) {
        let resource = |(name, object): (&String, &Object)| {
            let attributes = json!({ "id": object.id, "input": { "value": object.input }, "triggers_replace": { "value": object.trigger } });
            let instance =
                json!({ "attributes": attributes, "status": object.is_tainted.then_some("tainted") });
            json!({ "mode": "managed", "type": "terraform_data", "name": name, "instances": [instance] })
        };
        let output = |(name, (value, is_sensitive)): (&String, &(String, bool))| {
            (name.clone(), json!({ "value": value, "type": "string", "sensitive": is_sensitive }))
        };
        let read = |(path, outputs)| {
            let attributes = json!({ "backend": "local", "config": { "value": { "path": path } }, "outputs": { "value": outputs } });
            json!({ "mode": "data", "type": "terraform_remote_state", "name": "s", "instances": [{ "attributes": attributes }] })
        };
        let json = json!({
            "version": 4, "lineage": self.lineage, "serial": self.serial,
            "resources": self.objects.iter().map(resource).chain(self.reads.iter().map(read)).collect::<Vec<_>>(),
            "outputs": self.outputs.iter().map(output).collect::<serde_json::Map<_, _>>(),
        });
        fs::write(file, json.to_string()).unwrap();
    }
}

/// A saved plan. `None` stands for a value that is not known yet.
#[derive(Serialize, Deserialize)]
struct SavedPlan {
    /// The lineage and the serial of the state that the plan was made from.
    made_from: (String, u64),
    /// The input and the trigger of each resource.
    resources: BTreeMap<String, (Option<String>, Option<String>)>,
    reads: Reads,
    is_destroy: bool,
    /// The plan as `show -json` prints it.
    shown: Value,
}

/// One command in one stack.
pub struct Command<'a> {
    pub world: &'a Path,
    pub stack: &'a Stack,
    pub files: &'a [ChangedFile],
    /// An apply is interrupted after this many changes.
    pub most_changes: usize,
}

/// One error as a line of Terraform's JSON output.
fn error(summary: &str, detail: &str, address: Option<String>) -> String {
    let diagnostic = json!({ "severity": "error", "summary": summary, "detail": detail, "address": address });
    format!(
        "{}\n",
        json!({ "@level": "error", "@message": summary, "type": "diagnostic", "diagnostic": diagnostic })
    )
}

fn unique_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

impl Command<'_> {
    /// Runs the command of `job`, and returns its exit code and its standard output.
    pub fn run(&self, job: &Job) -> (i32, String) {
        let flags = Flags::parse(&job.command[1..]);
        let operands: Vec<&str> =
            flags.iter().filter(|it| it.name.is_none()).filter_map(|it| it.value).collect();
        let outcome = match operands[..] {
            ["init"] | ["validate"] => Ok(String::new()),
            ["workspace", "list"] => Ok("* default\n".to_owned()),
            ["state", "pull"] => Ok(fs::read_to_string(self.state_file()).unwrap_or_default()),
            ["state", "push", file] => self.push(Path::new(file), &flags),
            ["plan"] => self.plan(&flags),
            ["show", file] => Ok(read_saved_plan(file).shown.to_string()),
            ["apply", file] => self.apply(&read_saved_plan(file)),
            _ => panic!("the simulation does not know {:?}", job.command),
        };
        outcome.map_or_else(|errors| (1, errors), |printed| (0, printed))
    }

    /// The file of the stack's state, or that of a private copy if an override file names one.
    fn state_file(&self) -> PathBuf {
        let overriding = self.files.iter().find(|file| file.path.name().ends_with("_override.tf"));
        match overriding.and_then(|file| file.content.lines().find_map(|line| line.strip_prefix("path = "))) {
            Some(path) => path.trim_matches('"').into(),
            None => state_file(self.world, &self.stack.state),
        }
    }

    /// Carries out `state push`.
    fn push(&self, file: &Path, flags: &Flags) -> Result<String, String> {
        let mut pushed = State::read(file).unwrap();
        let is_safe = |there: State| {
            let is_empty = there.objects.is_empty() && there.outputs.is_empty();
            is_empty || (there.lineage == pushed.lineage && (there.serial < pushed.serial || there == pushed))
        };
        if !flags.has("force") && !State::read(&self.state_file()).is_none_or(is_safe) {
            return Err(error(
                "Failed to write state",
                "the destination has another state, or a newer one",
                None,
            ));
        }
        pushed.serial += 1;
        // A local backend keeps the lineage, and a remote one draws a new one for its first state.
        let is_remote = self.stack.number.is_multiple_of(2);
        if is_remote && !self.state_file().exists() {
            pushed.lineage = unique_id();
            pushed.serial = 1;
        }

        pushed.write(&self.state_file());
        Ok(String::new())
    }

    /// The value of `expression`, or `None` if a preview has made it unknown.
    fn evaluate(&self, expression: &Expression) -> Result<Option<String>, String> {
        let (producer, name) = match expression {
            Expression::Text(text) => return Ok(Some(text.clone())),
            Expression::Output(producer, name) => (producer, name),
        };
        let missing = || {
            error(
                "Unsupported attribute",
                &format!("This object does not have an attribute named {name:?}."),
                None,
            )
        };
        let Some(code) = self.rewritten_for(*producer) else {
            let state = State::read(&state_file(self.world, &self.stack.reads[producer])).unwrap_or_default();
            return state.outputs.get(name).map(|(value, _)| Some(value.clone())).ok_or_else(missing);
        };
        let mut stand_ins = self.files.iter().filter_map(|file| State::parse(&file.content));
        match stand_ins.find_map(|mut state| state.outputs.remove(name)) {
            Some((value, _)) => Ok(Some(value)),
            None if code.contains(&format!("{name:?} = ")) => Ok(None),
            None => Err(missing()),
        }
    }

    /// The stack's code in a preview, if that stands in for the read of `producer`.
    fn rewritten_for(&self, producer: u32) -> Option<&str> {
        let local = format!("terrace_preview_terraform_remote_state_s{producer} =");
        self.files.iter().map(|file| &*file.content).find(|content| content.contains(&local))
    }

    /// Carries out `plan`, and saves the result in the file that `-out` names.
    fn plan(&self, flags: &Flags) -> Result<String, String> {
        let mut reads = Reads::new();
        for (producer, state) in self.stack.reads.iter().filter(|(it, _)| self.rewritten_for(**it).is_none())
        {
            let file = state_file(self.world, state);
            let Some(state) = State::read(&file) else {
                let address = format!("data.terraform_remote_state.s{producer}");
                return Err(error(
                    "Unable to find remote state",
                    "No stored state was found.",
                    Some(address),
                ));
            };
            let outputs = state.outputs.into_iter().map(|(name, (value, _))| (name, value));
            reads.insert(file.display().to_string(), outputs.collect());
        }
        let state = State::read(&self.state_file()).unwrap_or_default();
        let is_destroy = flags.has("destroy");
        let mut resources = BTreeMap::new();
        for (name, resource) in &self.stack.resources {
            resources
                .insert(name.clone(), (self.evaluate(&resource.input)?, self.evaluate(&resource.trigger)?));
        }
        // A destroy starts with a refresh, which fails as a plan would.
        if is_destroy {
            resources.clear();
        }
        let mut plan = SavedPlan {
            made_from: (state.lineage.clone(), state.serial),
            resources,
            reads,
            is_destroy,
            shown: Value::Null,
        };
        plan.shown = self.show(&plan, &state);
        fs::write(flags.values("out").next().unwrap(), serde_json::to_string(&plan).unwrap()).unwrap();
        Ok(format!("{}\n", json!({ "@level": "info", "@message": "", "type": "version", "tofu": "1.11.0" })))
    }

    /// The JSON of `plan`, which was made from `state`.
    fn show(&self, plan: &SavedPlan, state: &State) -> Value {
        let mut changes = Vec::new();
        let mut main_id = None;
        for name in names_in(plan, state) {
            let old = state.objects.get(&name);
            let new = plan.resources.get(&name);
            let actions = actions(old, new);
            let id = old.map(|old| old.id.clone()).filter(|_| !actions.contains(&"create"));
            let is_replaced = actions.len() == 2;
            let is_tainted = old.is_some_and(|old| old.is_tainted);
            changes.push(json!({
                "address": format!("terraform_data.{name}"), "mode": "managed",
                "action_reason": (is_replaced && is_tainted).then_some("replace_because_tainted"),
                "change": {
                    "actions": actions,
                    "before": old.map(|old| json!({ "id": old.id, "input": old.input, "triggers_replace": old.trigger })),
                    "after": new.map(|(input, trigger)| json!({ "id": id, "input": input, "triggers_replace": trigger })),
                    "after_unknown": new.map(|(input, trigger)| {
                        json!({ "id": id.is_none(), "input": input.is_none(), "triggers_replace": trigger.is_none() })
                    }),
                    "replace_paths": if is_replaced && !is_tainted { json!([["triggers_replace"]]) } else { json!([]) },
                },
            }));
            if name == MAIN {
                main_id = id;
            }
        }
        let mut outputs = serde_json::Map::new();
        let mut types = serde_json::Map::new();
        for Output { name, value, is_sensitive } in self.outputs(main_id) {
            let before = state.outputs.get(&name).map(|(value, _)| value);
            let action = match before {
                None if plan.is_destroy => continue,
                Some(_) if plan.is_destroy => "delete",
                None => "create",
                Some(before) if value.as_ref() == Some(before) => "no-op",
                Some(_) => "update",
            };
            let change = json!({
                "actions": [action], "before": before, "after": value.as_ref().filter(|_| !plan.is_destroy),
                "after_unknown": value.is_none() && !plan.is_destroy,
                "before_sensitive": is_sensitive, "after_sensitive": is_sensitive,
            });
            types.insert(name.clone(), json!({ "sensitive": is_sensitive, "type": value.map(|_| "string") }));
            outputs.insert(name, change);
        }
        let read = |(path, outputs)| {
            let values = json!({ "backend": "local", "config": { "path": path }, "outputs": outputs });
            json!({ "type": "terraform_remote_state", "name": "s", "values": values })
        };
        let reads: Vec<Value> = plan.reads.iter().map(read).collect();
        json!({
            "prior_state": { "values": { "root_module": { "resources": reads } } },
            "format_version": "1.2", "terraform_version": "1.11.0", "resource_changes": changes,
            "output_changes": outputs, "planned_values": { "outputs": types },
        })
    }

    /// All outputs of the stack. `main_id` is the id of its main resource, if that is known.
    fn outputs(&self, main_id: Option<String>) -> Vec<Output<Option<String>>> {
        let mut outputs =
            vec![Output { name: self.stack.output_name("id"), value: main_id, is_sensitive: false }];
        for Output { name, value, is_sensitive } in self.stack.constant_outputs() {
            outputs.push(Output { name, value: Some(value), is_sensitive });
        }
        outputs
    }

    /// Carries out `apply`. What was done before a failure is still written to the state.
    fn apply(&self, plan: &SavedPlan) -> Result<String, String> {
        let before = State::read(&self.state_file()).unwrap_or_default();
        if plan.made_from != (before.lineage.clone(), before.serial) {
            return Err(error("Saved plan is stale", "The state was changed by another operation.", None));
        }
        let mut state = before.clone();
        state.reads = if plan.is_destroy { Reads::new() } else { plan.reads.clone() };
        let mut errors = String::new();
        let mut steps = 0..self.most_changes;
        for name in names_in(plan, &before) {
            let new = plan.resources.get(&name);
            for action in
                actions(before.objects.get(&name), new).into_iter().filter(|action| *action != "no-op")
            {
                if steps.next().is_none() {
                    errors += &error("Execution halted", "It was interrupted.", None);
                    continue;
                }
                let old = state.objects.remove(&name);
                let Some((input, trigger)) = new.cloned().filter(|_| action != "delete") else { continue };
                let is_tainted = action == "create" && failure_file(self.world).exists();
                if is_tainted {
                    errors += &error(
                        "local-exec provisioner error",
                        "It has failed.",
                        Some(format!("terraform_data.{name}")),
                    );
                }
                let id = old.map_or_else(unique_id, |old| old.id);
                state.objects.insert(
                    name.clone(),
                    Object { id, input: input.unwrap(), trigger: trigger.unwrap(), is_tainted },
                );
            }
        }
        let main_id = state.objects.get(MAIN).filter(|_| errors.is_empty()).map(|main| main.id.clone());
        for Output { name, value, is_sensitive } in self.outputs(main_id) {
            if plan.is_destroy {
                state.outputs.remove(&name);
            } else if let Some(value) = value {
                state.outputs.insert(name, (value, is_sensitive));
            }
        }
        if state != before {
            state.serial += 1;
            state.lineage = if before.lineage.is_empty() { unique_id() } else { before.lineage };
            state.write(&self.state_file());
        }
        // Terraform prints the arguments that it was given, and so any secret that has lost its mark.
        let inputs: Vec<&str> = state.objects.values().map(|object| &*object.input).collect();
        let printed =
            format!("{}\n", json!({ "@level": "info", "@message": format!("inputs: {}", inputs.join(" ")) }));
        if errors.is_empty() { Ok(printed) } else { Err(printed + &errors) }
    }
}

fn read_saved_plan(file: &str) -> SavedPlan {
    serde_json::from_str(&fs::read_to_string(file).unwrap()).unwrap()
}

/// The names of the resources that the plan or the state has.
fn names_in(plan: &SavedPlan, state: &State) -> std::collections::BTreeSet<String> {
    plan.resources.keys().chain(state.objects.keys()).cloned().collect()
}

/// Terraform's actions for a resource that is `old` in the state, and has the `new` input and trigger in the code.
fn actions(old: Option<&Object>, new: Option<&(Option<String>, Option<String>)>) -> Vec<&'static str> {
    match (old, new) {
        (None, _) => vec!["create"],
        (_, None) => vec!["delete"],
        (Some(old), Some((_, trigger))) if old.is_tainted || trigger.as_ref() != Some(&old.trigger) => {
            vec!["delete", "create"]
        }
        (Some(old), Some((input, _))) if input.as_ref() != Some(&old.input) => vec!["update"],
        _ => vec!["no-op"],
    }
}
