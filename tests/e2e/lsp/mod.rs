//! The language server, through a small client of our own and through Neovim.

mod client;
mod completion;
mod diagnostics;
mod navigation;
mod neovim;
mod protocol;
mod random;
mod rename;

use crate::sandbox::Sandbox;

const ROOT: &str = r#"globals {
  region = "eu-west-1"
  bucket = "state-${global.region}"
  aws    = { version = "6.0", "odd key" = 1 }
}
"#;

const TEMPLATE: &str = r#"generate_hcl "main.tf" {
  lets {
    name = tm_upper(terramate.stack.name)
  }
  content {
    name    = let.name
    bucket  = global.bucket
    version = global.aws["version"]
  }
}
"#;

const NETWORK: &str = "stack {\n  name = \"network\"\n  tags = [\"base\"]\n}\n";

const APP: &str = r#"stack {
  after = ["../network"]
}

globals {
  region = "us-east-1"
}
"#;

const CATALOGUE: &str = r#"define bundle {
  metadata {
    class   = "service"
    name    = "Service"
    version = "1"
  }
  input "size" {
    type = number
  }
  lets {
    double = bundle.input.size.value * 2
  }
  stack "main" {
    metadata {
      path = "made"
    }
    component "queue" {
      source = "/queue"
      inputs = { days = bundle.let.double }
    }
  }
}
"#;

const QUEUE: &str = r#"define component {
  input "days" {}
}

generate_hcl "q.tf" {
  content {
    days = component.input.days.value
  }
}
"#;

const INSTANCE: &str = "apiVersion: terramate.io/cli/v1
kind: BundleInstance
metadata:
  name: shop
spec:
  source: /catalogue
  inputs:
    size: !hcl tm_length(global.region)
";

/// Two stacks that import one template, with its code generated.
fn project() -> Sandbox {
    let repo = Sandbox::new(&[
        ("root.tm.hcl", ROOT),
        ("imports/main.tm.hcl", TEMPLATE),
        ("stacks/import.tm.hcl", "import {\n  source = \"/imports/main.tm.hcl\"\n}\n"),
        ("stacks/network/stack.tm.hcl", NETWORK),
        ("stacks/app/stack.tm.hcl", APP),
    ]);
    repo.terrace("generate").ok();
    repo
}

/// The [`project`], with a bundle, its component and an instance in YAML.
fn project_with_bundles() -> Sandbox {
    let repo = project();
    for (name, text) in
        [("catalogue/b.tm.hcl", CATALOGUE), ("queue/c.tm.hcl", QUEUE), ("shop.tm.yml", INSTANCE)]
    {
        repo.write(name, text);
    }
    repo.terrace("generate").ok();
    repo
}
