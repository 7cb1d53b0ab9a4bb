//! Declares the blocks for stacks, their globals, their scripts and the outputs that they share.

use super::{BlockSchema, Contents, Kind, block, ignored, optional, required};

pub(super) const TAGS: &str = "Words to select it by, with `--tags` or `tag:`.";
pub(super) const AFTER: &str = "Directories and `tag:` filters for the stacks that run before it.";
pub(super) const BEFORE: &str = "Directories and `tag:` filters for the stacks that run after it.";
pub(super) const WANTS: &str = "Stacks that are selected whenever it is.";
pub(super) const WANTED_BY: &str = "Stacks that select it whenever they are selected.";
pub(super) const WATCH: &str = "Files, directories and globs whose changes count as its own.";

pub(super) static STACK: BlockSchema = block(
    "stack",
    "Makes its directory a stack: a place where code is generated and commands run. Paths start at the stack, or \
     with `/` at the project's root.",
)
.attributes(&[
    optional("id", Kind::String, "Unique in the project. Up to 64 letters, digits, `_` and `-`."),
    optional("name", Kind::String, "The default is the directory's name."),
    optional("description", Kind::String, "What the stack is for."),
    optional("tags", Kind::Tags, TAGS),
    optional("after", Kind::Stacks, AFTER),
    optional("before", Kind::Stacks, BEFORE),
    optional("wants", Kind::Stacks, WANTS),
    optional("wanted_by", Kind::Stacks, WANTED_BY),
    optional("watch", Kind::Paths, WATCH),
    ignored("from_bundle_file", Kind::Any),
    ignored("from_bundle_label", Kind::Any),
])
.example(
    r#"
stack {
  id          = "shop"
  name        = "Shop"
  description = "The web shop"
  tags        = ["app", "prod"]
  after       = ["../network"]
  before      = ["tag:monitoring"]
  wants       = ["/dns"]
  wanted_by   = ["/network"]
  watch       = ["/policies/*.json"]
}
"#,
);

pub(super) static GLOBALS: BlockSchema = block(
    "globals",
    "Sets `global.NAME` for the stacks at and below its directory. The deepest definition wins, and each is \
     evaluated for each stack. The value `unset` withdraws an inherited global.",
)
.labels("the keys of an object to extend")
.holding(Contents::Assignments)
.blocks(&[&MAP])
.example(
    r#"
globals {
  region = "eu-west-1"
  bucket = "state-${terramate.stack.name}"
  teams  = ["shop", "search"]

  map "queues" {
    for_each = global.teams
    iterator = team
    key      = team.new
    value    = "${team.new}-jobs"
  }

  map "owners" {
    for_each = global.teams
    key      = element.new
    value {
      email = "${element.new}@example.com"
    }
  }
}

globals "providers" "aws" {
  version = "~> 6.0"
}
"#,
);

pub(super) static MAP: BlockSchema = block("map", "Builds an object from a collection.")
    .label("the name of the value")
    .attributes(&[
        required("for_each", Kind::Any, "The collection."),
        optional(
            "iterator",
            Kind::Any,
            "The variable's name, `element` by default. `.new` is the element, and `.old` the value that its key \
             has so far.",
        ),
        required("key", Kind::String, "The key for an element."),
        optional("value", Kind::Any, "The value for an element."),
    ])
    .blocks(&[&MAP_VALUE]);

static MAP_VALUE: BlockSchema = block("value", "An object, in place of the attribute `value`.")
    .holding(Contents::Assignments)
    .blocks(&[&MAP]);

pub(super) static LETS: BlockSchema =
    block("lets", "Sets `let.NAME` for the block around it.").holding(Contents::Assignments).blocks(&[&MAP]);

pub(super) static IMPORT: BlockSchema =
    block("import", "Applies other files as if they stood in this directory, before its own.")
        .attributes(&[required("source", Kind::Paths, "A file or a glob, from this file or from the root.")])
        .example(
            r#"
import {
  source = "/imports/*.tm.hcl"
}
"#,
        );

pub(super) static SCRIPT: BlockSchema = block(
    "script",
    "Commands for `terrace script run`, in the stacks at and below its directory. It needs the experiment `scripts`.",
)
.labels("the words of its name")
.attributes(&[
    optional("name", Kind::String, "A title."),
    optional("description", Kind::String, "Shown by `script list` and `script info`."),
])
.blocks(&[&LETS, &JOB])
.example(
    r#"
script "deploy" {
  name        = "Deploy"
  description = "Plans and applies"

  lets {
    plan = "${terramate.stack.name}.plan"
  }

  job {
    name        = "Prepare"
    description = "Installs providers"
    command     = ["tofu", "init"]
  }

  job {
    commands = [
      ["tofu", "plan", "-out", let.plan],
      ["tofu", "apply", let.plan],
    ]
  }
}
"#,
);

static JOB: BlockSchema =
    block("job", "A step. A script has one or more, which run in order.").attributes(&[
        optional("name", Kind::String, "A title."),
        optional("description", Kind::String, "What the job does."),
        optional(
            "command",
            Kind::Any,
            "A program and its arguments. A last object holds options, such as `enable_sharing`.",
        ),
        optional("commands", Kind::Any, "A list of commands, in place of `command`."),
    ]);

pub(super) static SHARING_BACKEND: BlockSchema = block(
    "sharing_backend",
    "Says how stacks pass outputs to later ones. It, `output` and `input` need the experiment `outputs-sharing`.",
)
.label("the name of the backend")
.attributes(&[
    required("type", Kind::Keyword(&["terraform"]), "Always `terraform`."),
    required("filename", Kind::String, "The file to generate in each stack, for its variables and outputs."),
    required("command", Kind::Strings(&[]), "Prints a stack's outputs as JSON."),
])
.example(
    r#"
sharing_backend "default" {
  type     = terraform
  filename = "sharing.tf"
  command  = ["tofu", "output", "-json"]
}
"#,
);

const BACKEND: &str = "The name of a `sharing_backend`.";

pub(super) static OUTPUT: BlockSchema = block("output", "Generates an output that other stacks can read.")
    .label("the name of the output")
    .attributes(&[
        required("backend", Kind::String, BACKEND),
        required("value", Kind::Any, "A Terraform expression."),
        optional("description", Kind::String, "The output's description."),
        optional("sensitive", Kind::Bool, "Marks the output as sensitive."),
    ])
    .example(
        r#"
output "vpc_id" {
  backend     = "default"
  value       = aws_vpc.main.id
  description = "The shared network"
  sensitive   = false
}
"#,
    );

pub(super) static INPUT: BlockSchema = block(
    "input",
    "Generates a variable, which `run --enable-sharing` sets from another stack's outputs. It does not order the \
     stacks, so set `after` too.",
)
.label("the name of the variable")
.attributes(&[
    required("backend", Kind::String, BACKEND),
    required("from_stack_id", Kind::StackId, "The `id` of the stack to read."),
    required("value", Kind::Any, "An expression that sees that stack's `outputs`."),
    optional("sensitive", Kind::Bool, "Marks the variable as sensitive."),
    optional("mock", Kind::Any, "The value under `--mock-on-fail`, if the real one cannot be had."),
])
.example(
    r#"
input "vpc_id" {
  backend       = "default"
  from_stack_id = "network"
  value         = outputs.vpc_id.value
  sensitive     = false
  mock          = "vpc-00000000"
}
"#,
);
