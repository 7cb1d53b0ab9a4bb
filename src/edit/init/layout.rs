//! Writes the layout of a new monorepo, in which a stack's directory says which account and region it applies to.

use super::Init;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;
use crate::language::syntax;

// The backend of a new layout. The doc comments of its variants are help text.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum BackendKind {
    /// Files in `.tfstate/`, and no provider: it works offline
    Local,
    /// A bucket in each AWS account
    S3,
    /// A bucket in each Google Cloud project
    Gcs,
    /// A storage account in each Azure subscription
    Azurerm,
}

/// The parts of a layout that differ between clouds.
struct Cloud {
    /// The name of the cloud's directory.
    name: &'static str,
    /// The inside of the `backend` block.
    backend: &'static str,
    /// The inside of the `globals` block of an example account.
    account: &'static str,
    /// The name of an example region.
    region: &'static str,
    provider: CloudProvider,
}

/// The Terraform provider of a cloud.
struct CloudProvider {
    name: &'static str,
    /// A version constraint.
    version: &'static str,
    /// The inside of the `provider` block.
    settings: &'static str,
}

const AWS: Cloud = Cloud {
    name: "aws",
    backend: r#"bucket = global.state_bucket
        key = "terraform/stacks/by-id/${terramate.stack.id}/terraform.tfstate"
        region = global.state_region
        use_lockfile = true"#,
    account: r#"account_id = "111111111111"
        aws_config_profile = "development"
        state_bucket = "tf-state-${global.account_id}"
        state_region = "eu-west-1""#,
    region: "eu-west-1",
    provider: CloudProvider {
        name: "aws",
        version: "~> 6.0",
        settings: "allowed_account_ids = [global.account_id]\nprofile = global.aws_config_profile\nregion = global.region_name",
    },
};

const GOOGLE: Cloud = Cloud {
    name: "gcp",
    backend: r#"bucket = global.state_bucket
        prefix = "terraform/stacks/by-id/${terramate.stack.id}""#,
    account: r#"project_id = "your-project"
        state_bucket = "tf-state-${global.project_id}""#,
    region: "europe-west1",
    provider: CloudProvider {
        name: "google",
        version: "~> 7.0",
        settings: "project = global.project_id\nregion = global.region_name",
    },
};

const AZURE: Cloud = Cloud {
    name: "azure",
    backend: r#"storage_account_name = global.state_storage_account
        container_name = "tfstate"
        key = "terraform/stacks/by-id/${terramate.stack.id}/terraform.tfstate"
        use_azuread_auth = true"#,
    account: r#"subscription_id = "00000000-0000-0000-0000-000000000000"
        state_storage_account = "yourtfstate""#,
    region: "westeurope",
    provider: CloudProvider {
        name: "azurerm",
        version: "~> 4.0",
        settings: "subscription_id = global.subscription_id",
    },
};

const LOCAL_BACKEND: &str = r#"path = "${terramate.stack.path.to_root}/.tfstate/${terramate.stack.id}/terraform.tfstate"
    workspace_dir = "${terramate.stack.path.to_root}/.tfstate/${terramate.stack.id}/workspaces""#;

const PROVIDERS: &str = r#"# One requirement and one `provider` block for each entry of `global.providers`.
generate_hcl "001_terramate_generated_providers.tf" {
  lets {
    providers = tm_try(global.providers, {})
  }

  condition = tm_length(let.providers) > 0

  content {
    terraform {
      tm_dynamic "required_providers" {
        attributes = { for name, provider in let.providers : name => { source = provider.source, version = provider.version } }
      }
    }

    tm_dynamic "provider" {
      for_each   = let.providers
      labels     = [provider.key]
      attributes = provider.value.config

      content {
        tm_dynamic "features" {
          condition = provider.key == "azurerm"

          content {
          }
        }
      }
    }
  }
}
"#;

const AZURE_LOCATION: &str = r#"
# The provider has no region, so resources take it from here.
generate_hcl "002_terramate_generated_location.tf" {
  content {
    locals {
      location = global.region_name
    }
  }
}
"#;

/// The rules that a new layout needs in `.gitignore`.
const IGNORED: &str =
    ".terraform/\n.tfstate/\n*.tfstate\n*.tfstate.*\n*.tfplan\nterrace-review-*.json\ncrash.log\n";

impl Init {
    /// Works out the files of a new layout, and returns them with a directory for the first stack. Outside git, one of
    /// the files marks the project's root.
    pub fn layout(project: &Project, kind: BackendKind, is_git: bool) -> Result<(Self, ProjectPath)> {
        let root = ProjectPath::root();
        let mut init = Self::default();
        if project.files().list(&root.child("stacks")).is_ok_and(|entries| !entries.is_empty())
            || !project.stacks().is_empty()
        {
            let error = Diagnostic::error(
                "this project has stacks already, which a new backend could part from their state",
            );
            return Err(error.hint(
                "`terrace create` adds a stack, and `terrace init --adopt` takes in root modules as they are",
            ));
        }
        let (label, cloud) = match kind {
            BackendKind::Local => ("local", None),
            BackendKind::S3 => ("s3", Some(AWS)),
            BackendKind::Gcs => ("gcs", Some(GOOGLE)),
            BackendKind::Azurerm => ("azurerm", Some(AZURE)),
        };
        init.ignore_in_git(project, IGNORED)?;
        let mut add = |path: &str, text: String| {
            init.add_unless_present(
                project,
                root.resolve_clamped(path),
                syntax::format(&text).unwrap_or(text),
            )
        };
        let import = |file: &str| format!("import {{\nsource = \"/stacks/imports/{file}.tm.hcl\"\n}}\n");
        let imports = [import("000_terraform"), import("001_providers")].join("\n");
        let backend = cloud.as_ref().map_or(LOCAL_BACKEND, |cloud| cloud.backend);
        add(
            "stacks/imports/000_terraform.tm.hcl",
            format!(
                "# A state is named by its stack's id, so moving a stack moves no state.\n\
                 generate_hcl \"000_terramate_generated_terraform.tf\" {{\ncontent {{\nterraform {{\nbackend \"{label}\" {{\n{backend}\n}}\n}}\n}}\n}}\n"
            ),
        );
        add("stacks/imports/001_providers.tm.hcl", PROVIDERS.to_owned());
        if !is_git && !project.mentions(&["required_version"]) {
            add("terramate.tm.hcl", "terramate {\nrequired_version = \">= 0.17.0\"\n}\n".to_owned());
        }
        let Some(Cloud { name, account, region, provider, .. }) = cloud else {
            add("stacks/stacks.tm.hcl", imports);
            return Ok((init, root.resolve_clamped("stacks/dev")));
        };
        let CloudProvider { name: provider, version, settings } = provider;
        let declaration = format!(
            "globals \"providers\" \"{provider}\" {{\nsource = \"hashicorp/{provider}\"\nversion = \"{version}\"\nconfig = {{\n{settings}\n}}\n}}\n"
        );
        add(
            &format!("stacks/imports/{name}/provider.tm.hcl"),
            declaration + if kind == BackendKind::Azurerm { AZURE_LOCATION } else { "" },
        );
        add(&format!("stacks/{name}/{name}.tm.hcl"), imports);
        let account_file = format!("stacks/{name}/development/account.tm.hcl");
        add(
            &account_file,
            format!(
                "# What is true of every stack in this account. Put in your own values.\nglobals {{\n{account}\n}}\n"
            ),
        );
        let dir = format!("stacks/{name}/development/{region}");
        add(
            &format!("{dir}/region.tm.hcl"),
            format!("globals {{\nregion_name = \"{region}\"\n}}\n\n{}", import(&format!("{name}/provider"))),
        );
        let warning = Diagnostic::warning(format!("{account_file} has made-up values"));
        init.warnings
            .push(warning.hint("put in your own, and create the place for the state before the first plan"));
        Ok((init, root.resolve_clamped(&dir)))
    }
}
