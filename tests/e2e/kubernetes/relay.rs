//! Tests the provider relay in pods, with real providers.

use rustix::process::Signal;

use super::cluster::{Team, eventually};
use super::process::{Client, Gate};

/// Code whose plan says whether Terraform has started the provider itself.
const SHOWS_ITS_STARTER: &str = r#"data "external" "starter" {
  program = ["sh", "-c", <<-END
    starter=$(cut -d ' ' -f 4 /proc/$PPID/stat)
    if grep -q tofu /proc/$starter/comm; then echo '{"by": "tofu"}'; else echo '{"by": "relay"}'; fi
  END
  ]
}
output "starter" { value = "started by ${data.external.starter.result.by}" }
"#;

/// A team with the stack `/a`, whose workspace has an image with OpenTofu and two providers.
fn with_providers(namespace: &str, code: &str) -> Team {
    let stack = "stack {\n id = \"a\"\n}\n";
    let team =
        Team::new(namespace, &[(".gitignore", ".terraform*\n"), ("a/stack.tm", stack), ("a/main.tf", code)]);
    team.branch_off();
    let mirror = std::env::var("TF_PROVIDER_MIRROR").expect("TF_PROVIDER_MIRROR names a mirror");
    team.sh(&format!(
        "plugins=../image/usr/share/terraform/plugins/registry.opentofu.org/hashicorp
        mkdir -p $plugins
        for name in external random; do cp -rL '{mirror}'/registry.opentofu.org/hashicorp/$name $plugins; done
        chmod -R a+rX ../image"
    ));
    let image = team.image_of("\"$(command -v tofu)\" ../image");
    team.remote(&format!("workspace new a --image {image} --path a")).ok();
    team
}

#[test]
#[ignore = "needs a cluster"]
fn a_pod_plans_through_the_relay_unless_it_is_switched_off() {
    let kept = "resource \"random_id\" \"kept\" { byte_length = 1 }\n";
    let code = format!("{SHOWS_ITS_STARTER}{kept}resource \"random_pet\" \"gone\" {{}}\n");
    let team = with_providers("relay", &code);
    let planned = team.terrace("plan --remote --out ../plans");
    assert!(!planned.stderr.contains("without the relay"), "{planned}");
    let review = planned.ok();
    assert!(review.contains("started by relay"), "{review}");
    let direct = team.terrace("plan --remote --no-relay").ok();
    assert_eq!(direct, review.replace("started by relay", "started by tofu"));
    team.terrace("apply --remote ../plans").ok();
    assert!(team.remote("plan --path a").ok().contains("started by tofu"));

    // Only the state still has this type.
    team.write("a/main.tf", format!("{SHOWS_ITS_STARTER}{kept}"));
    let planned = team.terrace("plan --remote");
    assert!(!planned.stderr.contains("without the relay"), "{planned}");
    assert!(planned.ok().contains("1 to delete"));
}

#[test]
#[ignore = "needs a cluster"]
fn the_summary_names_a_stack_whose_pod_went_on_without_the_relay() {
    let team = with_providers("relay-fallback", "resource \"random_pat\" \"misspelt\" {}\n");
    let planned = team.terrace("plan --remote");
    assert!(planned.stderr.contains("1 stack went on without the relay"), "{planned}");
    assert!(planned.to_string().contains("random_pet"), "{planned}");
    assert_eq!(planned.code, Some(1));
}

#[test]
#[ignore = "needs a cluster"]
fn an_interrupted_plan_is_not_run_again_without_the_relay() {
    let gate = Gate::open();
    let address = gate.address();
    let wait = format!("echo waiting | nc {} {}; echo {{}}", address.ip(), address.port());
    let code = format!("data \"external\" \"slow\" {{\n program = [\"sh\", \"-c\", \"{wait}\"]\n}}\n");
    let team = with_providers("relay-interrupt", &code);
    let client = Client::start(&team, "plan --remote");
    let _held = gate.hold("waiting");
    client.signal(Signal::INT);
    client.ends_with(1);
    eventually("the run has ended", || {
        team.sh("kubectl get pods --field-selector status.phase=Running -o name").is_empty()
    });
    assert!(gate.is_quiet());
}
