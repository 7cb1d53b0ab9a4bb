//! Declares the blocks that define and use bundles and components.

use super::stacks::{AFTER, BEFORE, MAP, TAGS, WANTED_BY, WANTS, WATCH};
use super::{AttributeSchema, BlockSchema, Contents, Kind};
use super::{block, ignored, ignored_block, optional, remark, required};

const DESCRIPTION: AttributeSchema = remark("description", Kind::String, "What it is for.");
const TYPE: AttributeSchema = optional(
    "type",
    Kind::Type,
    "Checks the value. The default is `any`, or `object` with `attribute` blocks.",
);
const SOURCE: &str = "The directory of the definition: a path from the root, or a git address.";
const OWN_SOURCE: &str = "Another definition, for this environment.";
const OWN_INPUTS: &str = "Inputs that win over those of the instance.";
const OBJECT: AttributeSchema = optional("inputs", Kind::Any, "An object of inputs.");
const UUID: AttributeSchema = optional("uuid", Kind::String, "A lasting key for `tm_bundle`.");

pub(super) static DEFINE: BlockSchema = block(
    "define",
    "Makes its directory a bundle, a component or a set of schemas. Its blocks merge across the directory's files, \
     and labels may stand for nesting: `define bundle {}` is `define { bundle {} }`.",
)
.merging()
.blocks(&[&BUNDLE_DEFINITION, &COMPONENT_DEFINITION, &SCHEMA])
.example(
    r#"
define bundle {
  alias = bundle.input.name.value

  metadata {
    class        = "example.com/service"
    name         = "Service"
    version      = "1.0.0"
    description  = "A service with a queue"
    technologies = ["aws"]
  }

  environments {
    required = true
  }

  uses schemas "common" {
    source = "/catalogue"
  }

  input "name" {
    type        = string
    description = "The service's name"
  }

  input "owner" {
    type    = common.owner
    default = { team = "shop" }
  }

  lets {
    queue = "${bundle.input.name.value}-jobs"
  }

  export "queue" {
    value       = bundle.let.queue
    description = "For other bundles to send to"
  }

  stack "main" {
    condition = true

    metadata {
      path        = "${bundle.environment.id}/${bundle.input.name.value}"
      name        = bundle.input.name.value
      description = "Made by a bundle"
      tags        = ["service"]
      after       = ["/network"]
      before      = ["tag:monitoring"]
      wants       = ["/dns"]
      wanted_by   = ["/network"]
      watch       = ["/policies/*.json"]
    }

    component "jobs" {
      source = "/catalogue"
      inputs = { name = bundle.let.queue }
    }
  }
}

define component {
  input "name" {
    type = string
  }
}

define schema "owner" {
  type        = object
  description = "Who is on call"

  attribute "team" {
    type        = string
    description = "The team's name"
    required    = true
  }

  attribute "channel" {
    default = "alerts"
  }
}
"#,
);

static BUNDLE_DEFINITION: BlockSchema = block("bundle", "A bundle makes stacks and puts components in them.")
    .attributes(&[optional(
        "alias",
        Kind::String,
        "The key for `tm_bundle`. The default is `/folder:name` of the instance.",
    )])
    .blocks(&[&METADATA, &ENVIRONMENTS, &USES, &INPUT, &LETS, &EXPORT, &STACK, &SCAFFOLDING]);

static COMPONENT_DEFINITION: BlockSchema =
    block("component", "A component is the templates of this directory, which see `component.input`.")
        .blocks(&[&METADATA, &USES, &INPUT]);

static SCHEMA: BlockSchema = block("schema", "A type with a name, for `uses schemas`.")
    .label("its name")
    .attributes(&[TYPE, DESCRIPTION])
    .blocks(&[&ATTRIBUTE, &PROMPT]);

static METADATA: BlockSchema = block("metadata", "Describes the definition. A component may go without.")
    .attributes(&[
        required("class", Kind::String, "What `tm_bundle` and the type `bundle(...)` know it by."),
        required("name", Kind::String, "A title."),
        required("version", Kind::String, "The definition's version."),
        DESCRIPTION,
        remark("technologies", Kind::Strings(&[]), "What it works with."),
    ]);

static ENVIRONMENTS: BlockSchema =
    block("environments", "Whether the bundle has environments.").attributes(&[optional(
        "required",
        Kind::Bool,
        "If true, an instance is evaluated for each environment that it names.",
    )]);

static USES: BlockSchema = block("uses", "What the definition takes from others.").blocks(&[&SCHEMAS]);

static SCHEMAS: BlockSchema = block("schemas", "Makes a directory's schemas the types `NAMESPACE.NAME`.")
    .label("a namespace")
    .attributes(&[required("source", Kind::Paths, SOURCE)]);

static INPUT: BlockSchema = block("input", "A value that the user of the definition gives.")
    .label("its name")
    .attributes(&[
        TYPE,
        optional("default", Kind::Any, "The value if none is given. It may read other inputs."),
        DESCRIPTION,
        ignored("immutable", Kind::Any),
        ignored("required_for_scaffold", Kind::Any),
        ignored("prompt", Kind::Any),
        ignored("options", Kind::Any),
        ignored("multiline", Kind::Any),
        ignored("multiselect", Kind::Any),
    ])
    .blocks(&[&ATTRIBUTE, &PROMPT]);

static ATTRIBUTE: BlockSchema = block("attribute", "A key of the type `object`.")
    .label("its name")
    .attributes(&[
        TYPE,
        optional("default", Kind::Any, "The value if the key is missing."),
        optional("required", Kind::Bool, "If true, the key must be given."),
        DESCRIPTION,
    ])
    .blocks(&[&ATTRIBUTE, &PROMPT]);

static LETS: BlockSchema =
    block("lets", "Sets `bundle.let.NAME`.").holding(Contents::Assignments).blocks(&[&MAP]);

static EXPORT: BlockSchema = block("export", "A value that others read through `tm_bundle`.")
    .label("its name")
    .attributes(&[required("value", Kind::Any, "The value."), DESCRIPTION]);

static STACK: BlockSchema = block("stack", "A stack that each instance makes.")
    .label("its name")
    .attributes(&[optional("condition", Kind::Bool, "If false, the stack is not made.")])
    .blocks(&[&STACK_METADATA, &COMPONENT]);

static STACK_METADATA: BlockSchema = block(
    "metadata",
    "Adds to the stack's own `stack` block, whose name and description win.",
)
.attributes(&[
    required("path", Kind::String, "The stack's directory, from that of the instance or from the root."),
    optional("name", Kind::String, "The stack's name."),
    optional("description", Kind::String, "What the stack is for."),
    optional("tags", Kind::Tags, TAGS),
    optional("after", Kind::Stacks, AFTER),
    optional("before", Kind::Stacks, BEFORE),
    optional("wants", Kind::Stacks, WANTS),
    optional("wanted_by", Kind::Stacks, WANTED_BY),
    optional("watch", Kind::Paths, WATCH),
]);

static PROMPT: BlockSchema = ignored_block("prompt").holding(Contents::Code);

static SCAFFOLDING: BlockSchema = ignored_block("scaffolding").holding(Contents::Code);

pub(super) static SCAFFOLD: BlockSchema =
    ignored_block("scaffold").attributes(&[ignored("package_sources", Kind::Any)]);

pub(super) static ENVIRONMENT: BlockSchema = block("environment", "An environment for bundles, at the root.")
    .attributes(&[
        required("id", Kind::String, "What instances name it by."),
        required("name", Kind::String, "A title."),
        optional("description", Kind::String, "What it is for."),
        optional("promote_from", Kind::String, "The `id` of an earlier environment."),
    ])
    .example(
        r#"
environment {
  id   = "dev"
  name = "Development"
}

environment {
  id           = "prod"
  name         = "Production"
  description  = "What customers use"
  promote_from = "dev"
}
"#,
    );

pub(super) static BUNDLE: BlockSchema = block("bundle", "An instance of a bundle.")
    .label("its name")
    .merging()
    .attributes(&[optional("source", Kind::Paths, SOURCE), UUID, OBJECT])
    .blocks(&[&INPUTS, &VARIANT])
    .example(
        r#"
bundle "orders" {
  source = "/catalogue"
  uuid   = "0d9c1f0e-5b7a-4c58-9d3e-6f2a8b41c7e5"
  inputs = { name = "orders" }

  environment "prod" {
    source = "/catalogue"
    inputs {
      owner = { team = "operations" }
    }
  }
}
"#,
    );

static INPUTS: BlockSchema =
    block("inputs", "Inputs, which win over those of the attribute `inputs`.").holding(Contents::Assignments);

static VARIANT: BlockSchema = block("environment", "An environment that the instance is in.")
    .label("the id of an environment")
    .attributes(&[optional("source", Kind::Paths, OWN_SOURCE)])
    .blocks(&[&INPUTS]);

pub(super) static COMPONENT: BlockSchema =
    block("component", "Puts a component into a stack. Nested stacks do not inherit it.")
        .label("its name")
        .merging()
        .attributes(&[
            required("source", Kind::Paths, SOURCE),
            optional("condition", Kind::Bool, "If false, the component generates nothing."),
            optional("environment", Kind::String, "The id of the environment that the component sees."),
            OBJECT,
        ])
        .blocks(&[&INPUTS])
        .example(
            r#"
component "mail" {
  source      = "/catalogue"
  condition   = global.region != "local"
  environment = "prod"
  inputs      = { name = "mail" }
}
"#,
        );

/// The keys of a `.tm.yml` file. A block stands for a mapping, and a label for a key in one.
pub(crate) static INSTANCE_FILE: BlockSchema = block(
    "",
    "A `*.tm.yml` or `*.tm.yaml` file is a `bundle` block in YAML. Strings are literal, and `!hcl` marks an \
     expression.",
)
.merging()
.attributes(&[
    required("apiVersion", Kind::Keyword(&["terramate.io/cli/v1"]), "Always `terramate.io/cli/v1`."),
    required("kind", Kind::Keyword(&["BundleInstance"]), "Always `BundleInstance`."),
])
.blocks(&[&YAML_METADATA, &YAML_SPEC, &YAML_ENVIRONMENTS])
.example(
    r#"
apiVersion: terramate.io/cli/v1
kind: BundleInstance
metadata:
  name: billing
  uuid: 7b1e4a52-93c6-4f0d-8a27-c5d90e3f6b18
spec:
  source: /catalogue
  inputs:
    name: billing
environments:
  dev:
  prod:
    source: /catalogue
    inputs:
      name: !hcl '"billing-${global.region}"'
"#,
);

static YAML_METADATA: BlockSchema = block("metadata", "Names the instance.").attributes(&[
    required("name", Kind::String, "Lowercase letters and digits, with `-` or `_` inside."),
    UUID,
]);

static YAML_SPEC: BlockSchema = block("spec", "What all environments share.").attributes(&[
    optional("source", Kind::Paths, SOURCE),
    optional("inputs", Kind::Any, "A mapping of inputs."),
]);

static YAML_ENVIRONMENTS: BlockSchema = block("environments", "The environments that the instance is in.")
    .label("the id of an environment")
    .attributes(&[optional("source", Kind::Paths, OWN_SOURCE), optional("inputs", Kind::Any, OWN_INPUTS)]);
