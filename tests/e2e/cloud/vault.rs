//! The servers to which terrace sends a Vault token, and what it sends along.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::stand_in::{Request, StandIn};
use crate::sandbox::Output;

const TLS: &str = "VAULT_ADDR=https://localhost:$PORT";

/// Answers as a Vault with one secret in version 2 of the key-value engine.
fn version_2(request: &Request) -> Option<(u16, String)> {
    let body = match request.path.split_once("/v1/")?.1 {
        "sys/internal/ui/mounts/kv/app" => r#"{"data": {"path": "kv/", "options": {"version": "2"}}}"#,
        "kv/data/app" => r#"{"data": {"data": {"word": "sesame"}}}"#,
        _ => return None,
    };
    Some((200, body.into()))
}

/// Merges a file that reads the secret, after the shell words `prefix`.
fn ask(vault: &StandIn, prefix: &str) -> (Output, Vec<Request>) {
    vault.write("a.yaml", "word: (( vault \"kv/app:word\" ))");
    vault.run(&format!("VAULT_TOKEN=given {prefix} terrace config merge --allow-secrets --files a.yaml"))
}

/// The request that fetched the secret.
#[track_caller]
fn fetched(vault: &StandIn, prefix: &str) -> Request {
    let (output, mut requests) = ask(vault, prefix);
    assert_eq!(output.ok(), "word: sesame\n");
    requests.pop().unwrap()
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn only_a_404_means_version_1() {
    let failing = |count: usize, status: u16| {
        let seen = AtomicUsize::new(0);
        StandIn::start(move |request| match request.path.as_str() {
            "/v1/kv/app" => Some((200, r#"{"data": {"word": "old"}}"#.into())),
            _ if seen.fetch_add(1, Ordering::Relaxed) < count => Some((status, "{}".into())),
            _ => version_2(request),
        })
    };
    fetched(&failing(1, 503), "");
    ask(&failing(1, 503), "VAULT_MAX_RETRIES=0").0.refused(&["503"]);
    assert_eq!(ask(&failing(1, 404), "").0.ok(), "word: old\n");
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn each_tls_setting_is_honoured() {
    let vault = StandIn::start(version_2);
    for trust in [
        "VAULT_CACERT=~/tls/ca.pem",
        "VAULT_CACERT_BYTES=$(cat ~/tls/ca.pem)",
        "VAULT_CAPATH=~/tls",
        "VAULT_SKIP_VERIFY=t",
    ] {
        assert!(!fetched(&vault, &format!("{TLS} {trust}")).has_client_certificate);
    }
    let own = "VAULT_CLIENT_CERT=~/tls/server.pem VAULT_CLIENT_KEY=~/tls/server.key";
    assert!(fetched(&vault, &format!("{TLS} VAULT_CAPATH=~/tls {own}")).has_client_certificate);
    let named = "VAULT_ADDR=https://127.0.0.1:$PORT VAULT_CAPATH=~/tls VAULT_TLS_SERVER_NAME=vault.test";
    assert!(fetched(&vault, named).header("host").starts_with("127.0.0.1"));
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn the_token_stays_here_when_a_setting_cannot_be_met() {
    let vault = StandIn::start(version_2);
    for (prefix, expected) in [
        ("VAULT_SKIP_VERIFY=f SSL_CERT_FILE=~/tls/server.pem", "certificate"),
        ("VAULT_SKIP_VERIFY=maybe", "VAULT_SKIP_VERIFY"),
        ("VAULT_CACERT=a.yaml VAULT_CAPATH=~/tls", "VAULT_CACERT"),
        ("VAULT_CAPATH=~/tls VAULT_TLS_SERVER_NAME=other.test", "certificate"),
        ("VAULT_CAPATH=~/tls VAULT_CLIENT_CERT=~/tls/server.pem", "VAULT_CLIENT_KEY"),
        ("VAULT_CAPATH=~/tls VAULT_WRAP_TTL=5m", "VAULT_WRAP_TTL"),
        ("VAULT_CAPATH=~/tls VAULT_HEADERS='{\"X-Vault-Token\": \"other\"}'", "VAULT_HEADERS"),
    ] {
        let (output, requests) = ask(&vault, &format!("{TLS} {prefix}"));
        output.refused(&[expected]);
        assert!(requests.is_empty(), "{prefix}");
    }
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn agents_proxies_helpers_and_headers_are_used() {
    let vault = StandIn::start(version_2);
    let request =
        fetched(&vault, "VAULT_NAMESPACE=team VAULT_MFA=totp:1 VAULT_HEADERS='{\"X-Gate\": \"open\"}'");
    let sent =
        ["x-vault-token", "x-vault-namespace", "x-vault-mfa", "x-gate"].map(|name| request.header(name));
    assert_eq!(sent, ["given", "team", "totp:1", "open"]);
    let proxied = fetched(&vault, "VAULT_ADDR=http://vault.test VAULT_PROXY_ADDR=$HERE");
    assert!(proxied.path.starts_with("http://vault.test/"));
    let agent = fetched(&vault, "VAULT_TOKEN= VAULT_AGENT_ADDR=http://localhost:$PORT");
    assert!(agent.header("host").starts_with("localhost") && agent.header("x-vault-token").is_empty());

    vault.write("../home/.vault-token", "saved\n");
    assert_eq!(fetched(&vault, "VAULT_TOKEN=").header("x-vault-token"), "saved");
    vault.sh(r#"printf '#!/bin/sh\necho "helper-$1"' > ~/helper; chmod +x ~/helper; echo "token_helper = \"$HOME/helper\"" > ~/.vault"#);
    assert_eq!(fetched(&vault, "VAULT_TOKEN=").header("x-vault-token"), "helper-get");
}
