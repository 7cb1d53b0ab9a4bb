//! Builds a monorepo shaped like a production one: 15 files of templates, most of which apply to few stacks.

use crate::workload::{self, Repo};

/// The number of integrations. Each has a file of templates, and is used by the stacks that have its tag.
const INTEGRATIONS: usize = 12;

const INTEGRATION: &str = r#"
globals "integrations" "NAME" {
  is_used = tm_contains(terramate.stack.tags, "NAME")
  address = "https://${global.environment}.NAME.example.com"
  secrets = { token = { rotates = true }, account = { rotates = false } }
}

generate_hcl "NAME.tf" {
  condition = global.integrations.NAME.is_used

  lets {
    rotating = [for name, secret in global.integrations.NAME.secrets : name if secret.rotates]
  }

  content {
    module "NAME" {
      source   = "${terramate.stack.path.to_root}/modules/base-1"
      address  = global.integrations.NAME.address
      rotating = let.rotating
      tags     = merge(global.tags, var.tags)
    }
  }
}
"#;

const UPSTREAM: &str = r#"
generate_hcl "upstream.tf" {
  condition = tm_can(global.upstream)

  assert {
    assertion = tm_can(tm_regex("^stack-[0-9]+$", global.upstream))
    message   = "upstream must be the id of a stack"
  }

  content {
    data "terraform_remote_state" "upstream" {
      backend = "s3"
      config  = { bucket = "state0-${global.account}", key = "${global.upstream}.tfstate" }
    }
  }
}
"#;

/// The reference monorepo. In each region four stacks run after the first, and three of them read its state.
pub fn monorepo(stacks: usize) -> Repo {
    let repo = workload::monorepo(stacks);
    repo.write("templates/upstream.tm.hcl", UPSTREAM);
    for name in (0..INTEGRATIONS).map(|n| format!("vendor{n}")) {
        repo.write(&format!("templates/{name}.tm.hcl"), &INTEGRATION.replace("NAME", &name));
    }
    for n in 0..stacks {
        let position = n % 5;
        let first = n - n % 5;
        let after = if position > 0 { format!("after = [\"../stack-{first}\"]\n") } else { String::new() };
        let tag = n % (5 * INTEGRATIONS / 2);
        let mut text = format!("stack {{\nid = \"stack-{n}\"\ntags = [\"vendor{tag}\"]\n{after}}}\n");
        if (1..4).contains(&position) {
            text += &format!("globals {{\nupstream = \"stack-{first}\"\n}}\n");
        }
        repo.write(&format!("stacks/account-{}/region-{}/stack-{n}/stack.tm.hcl", n / 20, n / 5 % 4), &text);
    }
    repo
}

/// Adds a global that decodes one file, with about a hundred bytes for each stack.
pub fn add_inventory(repo: &Repo, stacks: usize) {
    let entry = |n| {
        format!(
            "stack-{n}:\n  owner: team-{n}@example.com\n  network: 10.0.0.0/16\n  zones: [a, b, c]\n  cost_centre: {n}\n"
        )
    };
    repo.write("inventory.yaml", &(0..stacks).map(entry).collect::<String>());
    let read = r#"tm_yamldecode(tm_file("${terramate.root.path.fs.absolute}/inventory.yaml"))"#;
    repo.write("inventory.tm.hcl", &format!("globals {{\ninventory = {read}\n}}\n"));
}
