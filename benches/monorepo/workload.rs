//! Builds throwaway repositories, and a monorepo shaped like the example.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// A git repository in a temporary home directory.
pub struct Repo {
    home: tempfile::TempDir,
    pub dir: PathBuf,
}

impl Repo {
    pub fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let repo = Self { dir: home.path().join("repo"), home };
        fs::create_dir(&repo.dir).unwrap();
        repo.write("../.terramaterc", "disable_checkpoint = true\ndisable_telemetry = true\n");
        repo.write("../.gitconfig", "[user]\nname = bench\nemail = bench@example.com\n[gc]\nauto = 0\n");
        repo.sh("git init -qb main; git commit -q --allow-empty -m first");
        repo
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Makes `command` run in the repository, with its home and no outside git configuration.
    pub fn prepare<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.current_dir(&self.dir).env("HOME", self.home.path()).env("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// Runs a script that must succeed, and returns its standard output.
    pub fn sh(&self, script: &str) -> String {
        let output = self.prepare(&mut Command::new("sh")).args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Commits everything. Git reads again any file that is as new as its index, hence the wait.
    pub fn commit(&self) {
        self.sh("git add -A; git commit -qm change; sleep 1; git update-index -q --really-refresh");
    }

    /// Commits, publishes `main` as `origin`'s, and switches to a new branch.
    pub fn branch_off(&self) {
        self.commit();
        self.sh("git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q; git switch -qc work");
    }
}

const GLOBALS: &str = r#"
globals {
  prefix = tm_format("%s-%s", tm_substr(global.environment, 0, 4), tm_replace(global.region, "-", ""))
  tags   = { Environment = global.environment, Stack = terramate.stack.path.relative }
  providers = {
    aws    = { source = "hashicorp/aws", version = "~> 6.0", config = { region = global.region } }
    random = { source = "hashicorp/random", version = "~> 3.0", config = {} }
  }
}

import {
  source = "/templates/*.tm.hcl"
}
"#;

const PROVIDERS: &str = r#"
generate_hcl "providers.tf" {
  content {
    terraform {
      tm_dynamic "required_providers" {
        attributes = { for name, each in global.providers : name => { source = each.source, version = each.version } }
      }
    }

    tm_dynamic "provider" {
      for_each   = global.providers
      labels     = [provider.key]
      attributes = provider.value.config
    }
  }
}

generate_hcl "locals.tf" {
  lets {
    subnets = [for index in tm_range(3) : tm_cidrsubnet(global.network, 4, index)]
  }

  content {
    locals {
      name    = "${global.prefix}-${terramate.stack.name}-${terraform.workspace}"
      subnets = let.subnets
      tags    = merge(global.tags, var.tags)
    }
  }
}

generate_file "owners.json" {
  content = tm_jsonencode({ stack = terramate.stack.id, digest = tm_sha1(global.prefix) })
}
"#;

/// The template of the backend. Each `version` names another bucket, so that every stack's file changes.
pub fn backend(version: usize) -> String {
    let settings =
        format!("bucket = \"state{version}-${{global.account}}\"\nkey = \"${{terramate.stack.id}}.tfstate\"");
    format!(
        "generate_hcl \"backend.tf\" {{\ncontent {{\nterraform {{\nbackend \"s3\" {{\n{settings}\n}}\n}}\n}}\n}}\n"
    )
}

pub fn module_call(source: &str) -> String {
    format!("module \"{}\" {{\n  source = \"{source}\"\n}}\n", source.rsplit('/').next().unwrap())
}

/// Accounts of four regions with five stacks each, calling forty modules that call eight more.
pub fn monorepo(stacks: usize) -> Repo {
    let repo = Repo::new();
    repo.write("stacks/shared.tm.hcl", GLOBALS);
    repo.write("templates/backend.tm.hcl", &backend(0));
    repo.write("templates/providers.tm.hcl", PROVIDERS);
    let resources: String = (0..8)
        .map(|n| format!("resource \"terraform_data\" \"r{n}\" {{\n  input = \"${{var.name}}-{n}\"\n}}\n"))
        .collect();
    for n in 0..8 {
        repo.write(&format!("modules/base-{n}/main.tf"), &resources);
    }
    for n in 0..40 {
        repo.write(
            &format!("modules/service-{n}/main.tf"),
            &(module_call(&format!("../base-{}", n % 8)) + &resources),
        );
    }
    for n in 0..stacks {
        let account = format!("stacks/account-{}", n / 20);
        let region = n / 5 % 4;
        repo.write(
            &format!("{account}/account.tm.hcl"),
            &format!("globals {{\naccount = \"{:012}\"\nenvironment = \"staging\"\n}}\n", n / 20),
        );
        let region_globals = format!(
            "globals {{\nregion = \"eu-west-{region}\"\nnetwork = \"10.{}.0.0/16\"\n}}\n",
            n / 5 % 256
        );
        repo.write(&format!("{account}/region-{region}/region.tm.hcl"), &region_globals);
        let stack = format!("{account}/region-{region}/stack-{n}");
        repo.write(
            &format!("{stack}/stack.tm.hcl"),
            &format!("stack {{\n  id = \"stack-{n}\"\n  tags = [\"group-{}\"]\n}}\n", n % 5),
        );
        repo.write(
            &format!("{stack}/main.tf"),
            &(module_call(&format!("../../../../modules/service-{}", n % 40)) + &resources),
        );
    }
    repo
}
