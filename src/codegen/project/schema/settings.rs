//! Declares the blocks of `terrace.hcl`.

use super::{BlockSchema, Kind, block, optional};

pub(crate) static SETTINGS: BlockSchema = block("", "").blocks(&[
    &GENERATE,
    &CHANGES,
    &ORDER,
    &DEPLOYMENT,
    &TERRAFORM,
    &POLICY,
    &RECORD,
    &CHECK,
    &TERRAGRUNT,
    &LAYERS,
]);

static GENERATE: BlockSchema = block("generate", "How code is generated.")
    .attributes(&[
        optional(
            "preserve_layout",
            Kind::Bool,
            "Generated files keep their template's order, blank lines and comments.",
        ),
        optional(
            "environment",
            Kind::Strings(&[]),
            "Variables of the environment that `tm_merge_config` may bring into committed files.",
        ),
    ])
    .example(
        r#"
generate {
  preserve_layout = true
  environment     = ["RELEASE"]
}
"#,
    );

static CHANGES: BlockSchema = block("changes", "What `--changed` counts.")
    .attributes(&[
        optional("watch", Kind::Paths, "Added to the `watch` of each stack, and evaluated for it."),
        optional(
            "ignore",
            Kind::Paths,
            "Globs from the root, for files that count only where code names them.",
        ),
    ])
    .example(
        r#"
changes {
  watch  = ["/vars/*/${terramate.stack.name}.tfvars"]
  ignore = ["**/*.md"]
}
"#,
    );

static ORDER: BlockSchema = block("order", "The order of stacks.")
    .attributes(&[optional(
        "state_reads",
        Kind::Bool,
        "`false` lets `run` start a stack before those whose state it reads. The default is `true`.",
    )])
    .example(
        r#"
order {
  state_reads = false
}
"#,
    );

static DEPLOYMENT: BlockSchema = block(
    "deployment",
    "Runs stacks with a workspace, variables and backend of their own. All but `stacks` and `after` are evaluated \
     for each stack, and see `global`, `terramate` and `deployment.name`.",
)
.label("its name")
.attributes(&[
    optional("stacks", Kind::Stacks, "Globs from the root, and `tag:` filters. The default is every stack."),
    optional("after", Kind::Strings(&[]), "The deployments that must succeed before this one starts."),
    optional("condition", Kind::Bool, "If false, the stack is left out."),
    optional("workspace", Kind::String, "Terraform's workspace."),
    optional("var_files", Kind::Paths, "Variable files, from the stack or with `/` from the root."),
    optional("backend_config", Kind::Any, "An object of settings, or a list of files and `name=value`."),
    optional("env", Kind::Any, "An object of environment variables, which win over `run.env`."),
])
.example(
    r#"
deployment "staging" {
  stacks    = ["/shop"]
  workspace = "staging"
}

deployment "production" {
  stacks         = ["tag:prod"]
  after          = ["staging"]
  condition      = global.region != "local"
  var_files      = ["/vars/production/${terramate.stack.name}.tfvars"]
  backend_config = { bucket = "state-${deployment.name}" }
  env            = { AWS_PROFILE = "production" }
}
"#,
);

static TERRAFORM: BlockSchema = block(
    "terraform",
    "How `plan` and `apply` run Terraform. Where several blocks cover a stack, the later one wins, and lists are joined.",
)
.attributes(&[
    optional("stacks", Kind::Stacks, "Globs from the root, and `tag:` filters. The default is every stack."),
    optional("program", Kind::String, "`tofu`, `terraform`, another name on `PATH`, or a path from the root."),
    optional("timeout", Kind::String, "How long one stack may take, as in `30m`. Then it is interrupted once."),
    optional("retry_on", Kind::Strings(&[]), "Regular expressions for the errors after which a stack is tried again."),
    optional(
        "volatile",
        Kind::Strings(&[]),
        "What may differ between the review and the apply: `ADDRESSES:ATTRIBUTE`, or `var.NAME`.",
    ),
])
.example(
    r#"
terraform {
  stacks   = ["/shop"]
  program  = "terraform"
  timeout  = "30m"
  retry_on = ["Throttling"]
  volatile = ["helm_release.*:repository_password"]
}
"#,
);

static POLICY: BlockSchema = block(
    "policy",
    "A rule that each plan must pass, at `plan` and again at `apply`.",
)
.label("its name")
.attributes(&[
    optional("stacks", Kind::Stacks, "Globs from the root, and `tag:` filters. The default is every stack."),
    optional(
        "assertion",
        Kind::Bool,
        "Must be true for each resource's `change`. It also sees `global`, `terramate` and `deployment`.",
    ),
    optional("message", Kind::String, "What to say if the assertion is false."),
    optional(
        "command",
        Kind::Strings(&[]),
        "A program and its arguments, which gets the plan's JSON on standard input and must exit with 0.",
    ),
    optional(
        "warning",
        Kind::Bool,
        "A plan that breaks the rule is shown as such, and may still be applied.",
    ),
])
.example(
    r#"
policy "keep-data" {
  stacks    = ["/shop"]
  assertion = !(change.type == "aws_db_instance" && tm_contains(["delete", "replace"], change.action))
  message   = "${change.address} holds data"
}

policy "conftest" {
  command = ["conftest", "test", "--parser", "json", "-"]
  warning = true
}

"#,
);

static RECORD: BlockSchema = block("record", "The record of what `terrace apply` has applied.")
    .attributes(&[
        optional(
            "remote",
            Kind::String,
            "The git remote that keeps it for the whole team, if not the default remote.",
        ),
        optional("shared", Kind::Bool, "`false` keeps the record in each clone."),
    ])
    .example(
        r#"
record {
  remote = "origin"
  shared = true

}
"#,
    );

static CHECK: BlockSchema = block("check", "Settings for `terrace check`.").blocks(&[&DISABLE]).example(
    r#"
check {
  disable "unmanaged-root" {
    paths = ["/legacy"]
  }
}
"#,
);

static DISABLE: BlockSchema = block("disable", "Turns a rule off.")
    .label("the name of a rule")
    .attributes(&[optional("paths", Kind::Paths, "Globs from the root. The default is everywhere.")]);

static TERRAGRUNT: BlockSchema = block("terragrunt", "How Terragrunt's files are followed.")
    .attributes(&[optional(
        "generated_units",
        Kind::Bool,
        "Each unit that a stack's `terragrunt.stack.hcl` generates is a stack, in place of that one.",
    )])
    .example(
        r#"
terragrunt {
  generated_units = true
}
"#,
    );

static LAYERS: BlockSchema =
    block("layers", "Settings for `terrace layer`. Flags and variables win over them.")
        .attributes(&[
            optional("store", Kind::String, "A directory, or an `s3://` or `gs://` address."),
            optional(
                "terraform",
                Kind::String,
                "The program to run. The default is `tofu`, or else `terraform`.",
            ),
            optional("cost_tags", Kind::Bool, "Tags resources with their layer and instance."),
        ])
        .example(
            r#"
layers {
  store     = "s3://acme-staging/layers?region=eu-west-1"
  terraform = "tofu"
  cost_tags = true
}
"#,
        );
