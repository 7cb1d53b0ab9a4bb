//! Declares the `terramate` and `vendor` blocks: the project settings that Terramate also reads.

use super::{BlockSchema, Contents, Kind, block, ignored, ignored_block, optional, outdated};

const SAFEGUARDS: &[&str] =
    &["all", "none", "git", "git-untracked", "git-uncommitted", "git-out-of-sync", "outdated-code"];

pub(super) static TERRAMATE: BlockSchema = block(
    "terramate",
    "The project's settings. All but `config.run.env` have effect only at the root.",
)
.attributes(&[
    optional(
        "required_version",
        Kind::String,
        "A constraint on Terramate's version, checked against 0.17.2. Outside git, it marks the root.",
    ),
    optional("required_version_allow_prereleases", Kind::Bool, "Lets a prerelease meet the constraint."),
])
.blocks(&[&CONFIG])
.example(
    r##"
terramate {
  required_version                   = ">= 0.11"
  required_version_allow_prereleases = false

  config {
    experiments        = ["scripts", "outputs-sharing"]
    disable_safeguards = ["git-untracked"]

    git {
      default_branch = "main"
      default_remote = "origin"
    }

    run {
      env {
        AWS_REGION = global.region
      }
    }

    generate {
      hcl_magic_header_comment_style = "#"
    }

    change_detection {
      git {
        untracked   = "on"
        uncommitted = "on"
      }
      terragrunt {
        enabled = "auto"
      }
    }
  }
}
"##,
);

static CONFIG: BlockSchema = block("config", "Holds the other settings.")
    .attributes(&[
        optional(
            "experiments",
            Kind::Strings(&[]),
            "Turns on any of `scripts`, `outputs-sharing`, `tmgen` and `toml-functions`.",
        ),
        optional("disable_safeguards", Kind::Strings(SAFEGUARDS), "The checks that `run` leaves out."),
    ])
    .blocks(&[&GIT, &RUN, &GENERATE, &CHANGE_DETECTION, &CLOUD, &TARGETS, &TELEMETRY]);

static GIT: BlockSchema = block("git", "What `--changed` compares with.").attributes(&[
    optional("default_branch", Kind::String, "The branch that is deployed."),
    optional("default_remote", Kind::String, "The remote that has it."),
    outdated(
        "check_untracked",
        Kind::Bool,
        "`check_untracked = false` is the older way to disable `git-untracked`.",
    ),
    outdated(
        "check_uncommitted",
        Kind::Bool,
        "`check_uncommitted = false` is the older way to disable `git-uncommitted`.",
    ),
    outdated(
        "check_remote",
        Kind::Bool,
        "`check_remote = false` is the older way to disable `git-out-of-sync`.",
    ),
]);

static RUN: BlockSchema = block("run", "Settings for the commands that run in stacks.")
    .attributes(&[outdated(
        "check_gen_code",
        Kind::Bool,
        "`check_gen_code = false` is the older way to disable `outdated-code`.",
    )])
    .blocks(&[&ENV]);

static ENV: BlockSchema = block(
    "env",
    "Environment variables, for the stacks at and below its directory. They see `global`, `terramate` and `env`.",
)
.holding(Contents::Assignments);

static GENERATE: BlockSchema = block("generate", "Settings for generated files.").attributes(&[optional(
    "hcl_magic_header_comment_style",
    Kind::OneOf(&["//", "#"]),
    "How the header of a generated file starts.",
)]);

static CHANGE_DETECTION: BlockSchema =
    block("change_detection", "What `--changed` counts.").blocks(&[&CHANGES_IN_GIT, &TERRAGRUNT]);

static CHANGES_IN_GIT: BlockSchema = block("git", "Changes that are not committed.").attributes(&[
    optional("untracked", Kind::Switch, "Whether untracked files count."),
    optional("uncommitted", Kind::Switch, "Whether uncommitted changes count."),
]);

static TERRAGRUNT: BlockSchema = block("terragrunt", "Terragrunt's units.").attributes(&[optional(
    "enabled",
    Kind::OneOf(&["auto", "off", "force"]),
    "With `off`, the files that a unit reads are not followed.",
)]);

static CLOUD: BlockSchema = ignored_block("cloud")
    .attributes(&[ignored("organization", Kind::String), ignored("location", Kind::OneOf(&["eu", "us"]))])
    .blocks(&[&TARGETS]);

static TARGETS: BlockSchema = ignored_block("targets").attributes(&[ignored("enabled", Kind::Bool)]);

static TELEMETRY: BlockSchema = ignored_block("telemetry").attributes(&[ignored("enabled", Kind::Switch)]);

pub(super) static VENDOR: BlockSchema = block("vendor", "Settings for `tm_vendor`, at the root.")
    .attributes(&[optional("dir", Kind::Paths, "Where copies go, from the root. The default is `/modules`.")])
    .blocks(&[&MANIFEST])
    .example(
        r#"
vendor {
  dir = "/vendor"

  manifest {
    default {
      files = ["*.tf", "!/examples"]
    }
  }
}
"#,
    );

static MANIFEST: BlockSchema =
    block("manifest", "What others copy when they vendor this repository.").blocks(&[&DEFAULT]);

static DEFAULT: BlockSchema = block("default", "The one manifest that is read.").attributes(&[optional(
    "files",
    Kind::Strings(&[]),
    "Patterns as in `.gitignore`, for the files to copy.",
)]);
