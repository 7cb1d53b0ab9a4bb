//! The project that the simulation deploys, and the random changes to it. It is real Terraform code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// A word that every secret of the project holds, and no other text does.
pub const SECRET_MARK: &str = "hunter";

/// The start of the comment in `main.tf` that holds the [`Stack`] as JSON, which is all that the simulated Terraform
/// reads.
const MODEL_LINE: &str = "# model: ";

/// A line of each `.state-moved`. Without it, the marker of a new stack would claim the state of any removed one that
/// looks like it.
const ORIGIN: &str = "Moved from /elsewhere";

const MOST_STACKS: usize = 5;

/// The stacks by their numbers. A stack keeps its number for ever, and uses only stacks with lower ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Code(pub BTreeMap<u32, Stack>);

/// The model of one stack, from which its files are written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub number: u32,
    pub dir: String,
    /// The name of the stack's state.
    pub state: String,
    /// The number in the stack's `.state-moved` file, if it has one.
    pub marker: Option<u32>,
    pub resources: BTreeMap<String, Resource>,
    /// The number that the outputs `text` and `secret` are made from.
    pub version: u32,
    /// The name of the state of each stack that this one reads, by that stack's number.
    pub reads: BTreeMap<u32, String>,
    /// The number and the directory of a stack that this one only runs after.
    pub after: Option<(u32, String)>,
}

/// A `terraform_data` resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub input: Expression,
    /// The value of `triggers_replace`, a change to which replaces the resource.
    pub trigger: Expression,
}

/// The value of a resource's argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expression {
    Text(String),
    /// An output of the stack with that number, by its full name.
    Output(u32, String),
}

/// One output of a stack. In a plan, its value is an `Option`, since it may not be known yet.
pub struct Output<V> {
    pub name: String,
    pub value: V,
    pub is_sensitive: bool,
}

/// The resource that every stack has, and whose id is an output.
pub const MAIN: &str = "main";

pub fn state_file(world: &Path, state: &str) -> PathBuf {
    world.join("states").join(format!("{state}.tfstate"))
}

/// The path of a file that injects a fault. While it exists, each resource that is created fails, and is left tainted.
pub fn failure_file(world: &Path) -> PathBuf {
    world.join("failing")
}

impl Stack {
    /// The model of the stack in `dir`.
    pub fn read(dir: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(dir.join("main.tf")).ok()?;
        serde_json::from_str(text.lines().next()?.strip_prefix(MODEL_LINE)?).ok()
    }

    pub fn name(&self) -> String {
        format!("/{}", self.dir)
    }

    pub fn output_name(&self, kind: &str) -> String {
        format!("{kind}_{}", self.number)
    }

    /// The outputs that do not depend on a resource.
    pub fn constant_outputs(&self) -> Vec<Output<String>> {
        let text = format!("text-{}", self.version);
        let secret = format!("{SECRET_MARK}-{}-of-{}-end", self.version / 2, self.number);
        vec![
            Output { name: self.output_name("text"), value: text, is_sensitive: false },
            Output { name: self.output_name("secret"), value: secret, is_sensitive: true },
        ]
    }

    /// The numbers of the stacks that this one reads or runs after.
    pub fn uses(&self) -> impl Iterator<Item = u32> {
        self.reads.keys().copied().chain(self.after.as_ref().map(|(number, _)| *number))
    }

    /// The text of the stack's `main.tf`.
    fn terraform(&self, world: &Path) -> String {
        let expression = |expression: &Expression| match expression {
            Expression::Text(text) => format!("{text:?}"),
            Expression::Output(stack, name) => format!("data.terraform_remote_state.s{stack}.outputs.{name}"),
        };
        let mut text = format!("{MODEL_LINE}{}\n", serde_json::to_string(self).unwrap());
        text += &format!(
            "terraform {{\nbackend \"local\" {{\npath = {:?}\n}}\n}}\n",
            state_file(world, &self.state)
        );
        for (stack, state) in &self.reads {
            let config = format!("config = {{ path = {:?} }}", state_file(world, state));
            text += &format!(
                "data \"terraform_remote_state\" \"s{stack}\" {{\nbackend = \"local\"\n{config}\n}}\n"
            );
        }
        for (name, Resource { input, trigger }) in &self.resources {
            let arguments =
                format!("input = {}\ntriggers_replace = {}", expression(input), expression(trigger));
            let provisioner = format!(
                "provisioner \"local-exec\" {{\ncommand = \"test ! -e {}\"\n}}",
                failure_file(world).display()
            );
            text += &format!("resource \"terraform_data\" \"{name}\" {{\n{arguments}\n{provisioner}\n}}\n");
        }
        text += &format!("output \"{}\" {{\nvalue = terraform_data.{MAIN}.id\n}}\n", self.output_name("id"));
        for Output { name, value, is_sensitive } in self.constant_outputs() {
            text += &format!("output \"{name}\" {{\nvalue = {value:?}\nsensitive = {is_sensitive}\n}}\n");
        }
        text
    }

    /// Removes all references to the stack with the number `other`.
    fn stop_using(&mut self, other: u32) {
        self.reads.remove(&other);
        self.after.take_if(|(number, _)| *number == other);
        for resource in self.resources.values_mut() {
            for expression in [&mut resource.input, &mut resource.trigger] {
                if matches!(expression, Expression::Output(stack, _) if *stack == other) {
                    *expression = Expression::Text("alone".to_owned());
                }
            }
        }
    }
}

/// Makes random changes to the code.
pub struct CodeGenerator {
    pub random: Rng,
    last_number: u32,
}

impl Code {
    /// The text of each file of the project, by its path.
    pub fn files(&self, world: &Path) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        files.insert(".gitignore".to_owned(), ".terraform*\n*.tfstate\n".to_owned());
        files.insert("terrace.hcl".to_owned(), "terraform {\nretry_on = [\"Throttling\"]\n}\n".to_owned());
        for stack in self.0.values() {
            let after =
                stack.after.as_ref().map(|(_, dir)| format!("after = [\"/{dir}\"]\n")).unwrap_or_default();
            files.insert(
                format!("{}/stack.tm.hcl", stack.dir),
                format!("stack {{\nid = \"s{}\"\n{after}}}\n", stack.number),
            );
            files.insert(format!("{}/main.tf", stack.dir), stack.terraform(world));
            if let Some(marker) = stack.marker {
                files.insert(format!("{}/.state-moved", stack.dir), format!("{marker}\n{ORIGIN}\n"));
            }
        }
        files
    }

    /// Points each reader and each `after` at where the other stack now is, and drops those whose stack is gone.
    pub fn reconnect(&mut self) {
        let others = self.0.clone();
        for stack in self.0.values_mut() {
            for used in stack.uses().collect::<Vec<_>>() {
                let Some(other) = others.get(&used) else {
                    stack.stop_using(used);
                    continue;
                };
                stack.reads.entry(used).and_modify(|state| *state = other.state.clone());
                if let Some((_, dir)) = stack.after.as_mut().filter(|(number, _)| *number == used) {
                    *dir = other.dir.clone();
                }
            }
        }
    }
}

impl CodeGenerator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), last_number: 0 }
    }

    /// A number that no earlier call has returned.
    fn unused_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    /// Changes `code`, and says how. `earlier` is the code of each commit so far.
    pub fn change(&mut self, code: &mut Code, earlier: &[Code]) -> String {
        let Some(number) = self.random.choice(code.0.keys().copied().collect::<Vec<_>>()) else {
            return self.add_stack(code);
        };
        let fresh = self.unused_number();
        let what = match self.random.u32(0..20) {
            0..3 if code.0.len() < MOST_STACKS => return self.add_stack(code),
            0..7 => {
                let name = self.random.choice([MAIN, "extra"]).unwrap().to_owned();
                let expression = self.expression(code, number);
                let resource = code.0.get_mut(&number).unwrap().resources.entry(name);
                let resource =
                    resource.or_insert(Resource { input: expression.clone(), trigger: expression.clone() });
                if self.random.bool() {
                    resource.input = expression;
                } else {
                    resource.trigger = expression;
                }
                "edit a resource of"
            }
            7 => {
                code.0.get_mut(&number).unwrap().resources.remove("extra");
                "remove a resource of"
            }
            8..10 => {
                code.0.get_mut(&number).unwrap().version = fresh;
                "change the outputs of"
            }
            10..13 => {
                code.0.remove(&number);
                // Sometimes the stacks that use it are forgotten.
                if self.random.u32(0..5) == 0 {
                    return format!("remove s{number}, which others may still use");
                }
                "remove"
            }
            13 => {
                code.0.get_mut(&number).unwrap().dir = format!("d{number}-{fresh}");
                "move"
            }
            14..16 => {
                self.move_state(code, number);
                "move the state of"
            }
            16 => {
                code.0.get_mut(&number).unwrap().state = format!("typo-{fresh}");
                return format!("mistype the backend of s{number}");
            }
            _ => {
                let back = self.random.usize(1..3);
                *code = earlier[earlier.len().saturating_sub(back + 1)].clone();
                return format!("revert {back} commits");
            }
        };
        code.reconnect();
        format!("{what} s{number}")
    }

    /// Gives a stack a new state location, with a `.state-moved` file that approves the move.
    pub fn move_state(&mut self, code: &mut Code, number: u32) {
        let fresh = self.unused_number();
        let stack = code.0.get_mut(&number).unwrap();
        stack.state = format!("state-{number}-{fresh}");
        stack.marker = Some(fresh);
    }

    /// Adds a stack with one resource, and says so.
    pub fn add_stack(&mut self, code: &mut Code) -> String {
        let number = self.unused_number();
        let earlier =
            self.random.choice(code.0.values().collect::<Vec<_>>()).filter(|_| self.random.u32(0..4) == 0);
        let stack = Stack {
            number,
            // The order of the names must not be the right one by chance.
            dir: format!("{}{number}", self.random.lowercase()),
            state: format!("state-{number}"),
            marker: None,
            resources: BTreeMap::new(),
            version: 0,
            reads: BTreeMap::new(),
            after: earlier.map(|it| (it.number, it.dir.clone())),
        };
        code.0.insert(number, stack);
        let resource =
            Resource { input: self.expression(code, number), trigger: self.expression(code, number) };
        code.0.get_mut(&number).unwrap().resources.insert(MAIN.to_owned(), resource);
        format!("add s{number}")
    }

    /// A text or an output of an earlier stack, which the stack `number` then reads.
    fn expression(&mut self, code: &mut Code, number: u32) -> Expression {
        let earlier: Vec<Stack> = code.0.range(..number).map(|(_, stack)| stack.clone()).collect();
        let Some(producer) = self.random.choice(earlier).filter(|_| self.random.u32(0..5) < 3) else {
            return Expression::Text(format!("value-{}", self.unused_number()));
        };
        code.0.get_mut(&number).unwrap().reads.insert(producer.number, producer.state.clone());
        Expression::Output(
            producer.number,
            producer.output_name(self.random.choice(["id", "text", "secret"]).unwrap()),
        )
    }
}
