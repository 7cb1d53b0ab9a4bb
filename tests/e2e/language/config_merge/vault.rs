//! Tests `(( vault ))` against a real development server.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::sandbox::Sandbox;

struct Server {
    process: Child,
    /// Shell commands that point clients at it.
    exports: String,
}

impl Server {
    fn start(sandbox: &Sandbox) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = sandbox.command("vault");
        command
            .args(["server", "-dev", "-dev-root-token-id=test", "-dev-no-store-token"])
            .arg(format!("-dev-listen-address={address}"));
        let process =
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("vault is on the PATH");
        let server =
            Self { process, exports: format!("export VAULT_ADDR=http://{address} VAULT_TOKEN=test") };
        // The server mounts `secret/` last.
        let is_ready = || {
            std::thread::sleep(Duration::from_millis(200));
            TcpStream::connect(address).is_ok()
                && sandbox.attempt(&format!("{}; vault kv put secret/ready a=b", server.exports)).code
                    == Some(0)
        };
        assert!((0..300).any(|_| is_ready()), "vault did not start");
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs vault and tofu"]
fn secrets_come_from_both_kv_versions_and_only_when_allowed() {
    let sandbox = Sandbox::without_git();
    let server = Server::start(&sandbox);
    let run = |script: &str| sandbox.attempt(&format!("{}; {script}", server.exports));
    run("vault secrets enable -path=team/old -version=1 kv; vault kv put team/old/db user=one; vault kv put 'secret/prod/a b' password=two").ok();
    sandbox.write(
        "c/config.yaml",
        "one: (( vault \"team/old/db:user\" ))\ntwo: (( vault \"secret/\" env \"/a b:password\" ))",
    );
    sandbox.write("c/prod/config.yaml", "");

    let merge = "terrace config merge c/prod --layout 'c/{{env}}'";
    assert_eq!(run(&format!("{merge} --allow-secrets")).ok(), "env: prod\none: one\ntwo: two\n");
    let query =
        r#"echo '{"project_config": "c/{{env}}", "config_path": "c/prod"}' | terrace config external"#;
    assert!(run(&format!("{query} --allow-secrets")).ok().contains("two: two"));
    assert!(run(&format!("REDACT=1 {merge}")).ok().contains("two: REDACTED"));

    if cfg!(feature = "provider") {
        let main = r#"terraform {
              required_providers { config-merger = { source = "registry.terraform.io/stefan-kiss/config-merger" } }
            }
            provider "config-merger" {
              project_config = "c/{{env}}"
              allow_secrets  = true
            }
            data "config-merger_result" "it" { config_path = "c/prod" }
            output "two" { value = yamldecode(data.config-merger_result.it.result).two }
            output "listed" { value = contains(data.config-merger_result.it.secrets, "two") }"#;
        sandbox.write("main.tf", main);
        let applied = run(
            "terrace provider install ~/.terraform.d/plugins; tofu init; tofu apply -auto-approve -no-color",
        );
        assert!(applied.stdout.contains("listed = true"), "{applied}");
        assert!(applied.ok().contains("two = \"two\""));
    }

    run(merge).refused(&["c/config.yaml:1", "--allow-secrets"]);
    run(query).refused(&["--allow-secrets"]);
    run(&format!("VAULT_TOKEN=wrong {merge} --allow-secrets")).refused(&["Vault refuses"]);
    run("terrace config merge c/dev --layout 'c/{{env?}}' --allow-secrets")
        .refused(&["Vault has no secret secret/dev/a b"]);
    let exports = server.exports.clone();
    drop(server);
    sandbox.attempt(&format!("{exports}; {merge} --allow-secrets")).refused(&["cannot reach Vault"]);
}
