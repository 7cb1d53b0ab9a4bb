//! The operators `awsparam` and `awssecret`, which read secrets from AWS into layered YAML.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::aws::{KEYS, signer};
use super::stand_in::{HANG_UP, Request, StandIn};

const MERGE: &str = "terrace config merge --files c.yml";

fn amazon() -> StandIn {
    let has_throttled = AtomicBool::new(false);
    StandIn::start(move |request: &Request| {
        let asked: Value = serde_json::from_str(&request.body).ok()?;
        let name = asked["Name"].as_str().or(asked["SecretId"].as_str())?;
        let (status, answer) = match (request.header("x-amz-target"), name) {
            (_, "silent") => (HANG_UP, json!({})),
            (_, "/busy") if !has_throttled.swap(true, Ordering::Relaxed) => {
                (400, json!({"__type": "ThrottlingException"}))
            }
            ("AmazonSSM.GetParameter", "/prod/host" | "/busy") if asked["WithDecryption"] == true => {
                (200, json!({"Parameter": {"Value": "db.internal"}}))
            }
            ("secretsmanager.GetSecretValue", "db") => {
                let password =
                    asked["VersionStage"].as_str().or(asked["VersionId"].as_str()).unwrap_or("hunter2");
                (200, json!({"SecretString": json!({"password": password, "port": 5432}).to_string()}))
            }
            ("secretsmanager.GetSecretValue", "binary") => (200, json!({"SecretBinary": "AAAA"})),
            _ => (400, json!({"__type": "com.amazonaws#NotFound", "Message": "no such thing"})),
        };
        Some((status, answer.to_string()))
    })
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn values_are_read_once_each_and_only_with_consent() {
    let aws = amazon();
    aws.write(
        "c.yml",
        r#"{env: prod, host: (( awsparam "/" env "/host" )), new: '(( awssecret "db?key=password" ))',
        old: '(( awssecret "db?key=password&stage=AWSPREVIOUS" ))', one: '(( awssecret "db?version=v1&key=password" ))',
        port: '(( awssecret "db?key=port" ))'}"#,
    );
    let (output, requests) =
        aws.run(&format!("{KEYS} AWS_REGION=eu-west-1 AWS_SESSION_TOKEN=t {MERGE} --allow-secrets"));
    assert_eq!(
        output.ok(),
        "env: prod\nhost: db.internal\nnew: hunter2\nold: AWSPREVIOUS\none: v1\nport: \"5432\"\n"
    );
    let scopes: Vec<_> = requests
        .iter()
        .map(|it| it.header("authorization").split('/').skip(2).take(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        scopes,
        ["eu-west-1 ssm", "eu-west-1 secretsmanager", "eu-west-1 secretsmanager", "eu-west-1 secretsmanager"]
    );
    assert!(requests.iter().all(|it| signer(it) == "STATIC" && it.header("x-amz-security-token") == "t"));

    let (output, requests) =
        aws.run(&format!("export {KEYS} AWS_REGION=eu-west-1; REDACT=1 {MERGE}; {MERGE}"));
    output.refused(&["host: REDACTED", "c.yml:1", "`awsparam` reads a secret", "--allow-secrets"]);
    assert!(requests.is_empty());
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn a_profile_gives_the_login_the_region_the_endpoint_and_the_authority() {
    let aws = amazon();
    aws.write("c.yml", "a: (( awssecret \"db?key=port\" ))");
    let config = format!(
        "[profile team]\ncredential_process = echo '{{\"Version\": 1, \"AccessKeyId\": \"PROCESS\", \"SecretAccessKey\": \"s\"}}'\n\
        region = eu-north-1\nservices = own\nca_bundle = {}/tls/ca.pem\n\
        [services own]\nsecrets_manager =\n  endpoint_url = https://localhost:{}/own",
        aws.home.display(),
        aws.port
    );
    aws.write("../home/.aws/config", config);
    let (output, requests) =
        aws.run(&format!("unset AWS_ENDPOINT_URL; AWS_PROFILE=team {MERGE} --allow-secrets"));
    output.ok();
    assert_eq!((signer(&requests[0]), requests[0].path.as_str()), ("PROCESS", "/own"));
    assert!(requests[0].header("authorization").contains("/eu-north-1/"));

    for (prefix, words) in [
        ("AWS_REGION=eu-west-1 AWS_PROFILE=taem", "no AWS profile `taem`"),
        ("AWS_PROFILE=team AWS_ROLE=arn:aws:iam::1:role/other", "`AWS_ROLE` is not supported"),
        (KEYS, "set `AWS_REGION`"),
    ] {
        let (output, requests) = aws.run(&format!("{prefix} {MERGE} --allow-secrets"));
        output.refused(&[words]);
        assert!(requests.is_empty());
    }
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn failures_are_told_without_the_value_and_passing_ones_are_repeated() {
    let aws = amazon();
    let merge = |yaml: &str| {
        aws.write("c.yml", yaml);
        aws.run(&format!("{KEYS} AWS_REGION=eu-west-1 {MERGE} --allow-secrets"))
    };
    assert_eq!(merge("a: (( awsparam \"/busy\" ))").0.ok(), "a: db.internal\n");
    for (call, words) in [
        ("awsparam \"/gone\"", "cannot read the parameter /gone: NotFound: no such thing"),
        ("awssecret \"db?key=user\"", "db has no key `user`"),
        ("awssecret \"db?kye=password\"", "has the option `kye`"),
        ("awssecret \"binary\"", "is not text"),
    ] {
        let output = merge(&format!("a: (( {call} ))")).0.refused(&["c.yml:1", words]);
        assert!(!output.to_string().contains("hunter2"));
    }
    let (output, requests) = merge("a: (( awsparam \"silent\" ))\nb: (( awssecret \"silent\" ))");
    output.refused(&["c.yml:1", "c.yml:2", "cannot reach 127.0.0.1"]);
    assert_eq!(requests.len(), 4);
}
