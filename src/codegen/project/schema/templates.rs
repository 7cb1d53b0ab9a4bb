//! Declares the blocks that generate files.

use super::stacks::LETS;
use super::{AttributeSchema, BlockSchema, Contents, Kind, block, optional, required};

const CONDITION: AttributeSchema =
    optional("condition", Kind::Bool, "If false, the file is not generated, and is deleted.");
const INHERIT: AttributeSchema =
    optional("inherit", Kind::Bool, "If false, only a stack in this very directory gets the file.");

pub(super) static GENERATE_HCL: BlockSchema =
    block("generate_hcl", "Writes a file of HCL into each stack at or below its directory.")
        .label("the file to generate")
        .attributes(&[CONDITION, INHERIT])
        .blocks(&[&CONTENT, &LETS, &ASSERT, &STACK_FILTER])
        .example(
            r#"
generate_hcl "main.tf" {
  condition = tm_contains(terramate.stack.tags, "app")
  inherit   = true

  stack_filter {
    project_paths    = ["/shop", "/apps/**"]
    repository_paths = ["**"]
  }

  lets {
    name = tm_lower(terramate.stack.name)
  }

  content {
    resource "aws_s3_bucket" "assets" {
      bucket = "${let.name}-${global.region}"
      tags   = var.tags
    }

    tm_dynamic "resource" {
      for_each   = global.teams
      iterator   = team
      condition  = global.region != "local"
      labels     = ["aws_sqs_queue", team.value]
      attributes = { name = team.value }
      content {
        delay_seconds = 5
      }
    }
  }
}
"#,
        );

static CONTENT: BlockSchema = block(
    "content",
    "The code. Globals, lets, metadata and `tm_` calls are filled in, and the rest is left for Terraform.",
)
.holding(Contents::Code)
.blocks(&[&DYNAMIC]);

pub(crate) static DYNAMIC: BlockSchema = block(
    "tm_dynamic",
    "Blocks whose number, labels and attributes are computed. It may stand at any depth.",
)
.label("the type of the blocks")
.attributes(&[
    optional("for_each", Kind::Any, "A collection, for a block per element."),
    optional(
        "iterator",
        Kind::Any,
        "The name of the variable with `.key` and `.value`. The default is the label.",
    ),
    optional("condition", Kind::Bool, "If false, no block is written."),
    optional("labels", Kind::Strings(&[]), "The labels of each block."),
    optional("attributes", Kind::Any, "An object of attributes, beside or in place of `content`."),
])
.blocks(&[&CONTENT]);

static STACK_FILTER: BlockSchema =
    block("stack_filter", "Limits the template to some stacks. A stack must pass one of these blocks.")
        .attributes(&[
            optional("project_paths", Kind::Stacks, "Globs, of which the stack's path must match one."),
            optional("repository_paths", Kind::Stacks, "The same. If both are set, both must match."),
        ]);

pub(super) static GENERATE_FILE: BlockSchema =
    block("generate_file", "Writes a file of text, as it is, into each stack at or below its directory.")
        .label("the file to generate")
        .attributes(&[
            required("content", Kind::String, "The text."),
            optional(
                "context",
                Kind::Keyword(&["stack", "root"]),
                "With `root`, the file is written once, at a path from the root, and sees no globals.",
            ),
            CONDITION,
            INHERIT,
        ])
        .blocks(&[&LETS, &ASSERT, &STACK_FILTER])
        .example(
            r#"
generate_file "stack.json" {
  condition = global.region != "local"
  inherit   = true
  content   = tm_jsonencode({ region = global.region })
}

generate_file "/stacks.txt" {
  context = root
  content = tm_join("\n", terramate.stacks.list)
}
"#,
        );

pub(super) static ASSERT: BlockSchema = block(
    "assert",
    "A condition for generating code, in each stack at or below its directory. It may also stand in a template.",
)
.attributes(&[
    required("assertion", Kind::Bool, "What must be true."),
    required("message", Kind::String, "Shown if it is not."),
    optional("warning", Kind::Bool, "If true, a failure only warns."),
])
.example(
    r#"
assert {
  assertion = tm_startswith(global.region, "eu-")
  message   = "Data stays in Europe"
  warning   = false
}
"#,
);
