//! The credentials, endpoint and encryption key with which terrace writes to S3.

use serde_json::json;

use super::stand_in::{Request, StandIn};

pub const BUCKET: &str = "s3://bucket/team";
pub const KEYS: &str = "AWS_ACCESS_KEY_ID=STATIC AWS_SECRET_ACCESS_KEY=s";

const CONFIG: &str = r#"
[profile process]
credential_process = echo '{"Version": 1, "AccessKeyId": "PROCESS", "SecretAccessKey": "s"}'
[profile assumed]
role_arn = arn:aws:iam::1:role/deploy
source_profile = process
external_id = agreed
region = eu-north-1
[profile web]
role_arn = arn:aws:iam::1:role/ci
web_identity_token_file = token
[profile sso]
sso_session = company
sso_account_id = 1
sso_role_name = admin
[sso-session company]
sso_region = us-east-1
sso_start_url = https://sso.test/start
[profile sso-without-account]
sso_session = company
[profile orphan]
role_arn = arn:aws:iam::1:role/deploy
source_profile = gone
[profile mfa]
role_arn = arn:aws:iam::1:role/deploy
source_profile = process
mfa_serial = arn:aws:iam::1:mfa/ann
[profile failing]
credential_process = echo locked out >&2; false
"#;

/// Answers as AWS's login services would. Each hands out a key id that names it.
fn amazon(request: &Request) -> Option<(u16, String)> {
    let keys = |id| {
        json!({"Code": "Success", "AccessKeyId": id, "SecretAccessKey": "s", "Token": "t", "Expiration": "2099-01-01T00:00:00Z"})
            .to_string()
    };
    let role = |action, id| {
        format!(
            "<{action}Response><{action}Result><Credentials><AccessKeyId>{id}</AccessKeyId><SecretAccessKey>s\
            </SecretAccessKey><SessionToken>t</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>\
            </Credentials></{action}Result></{action}Response>"
        )
    };
    let body = match request.path.as_str() {
        "/container" => keys("CONTAINER"),
        path if path.starts_with("/latest/") => if path.ends_with("/role") { keys("MACHINE") } else { "role".into() },
        path if path.starts_with("/federation/") && request.header("x-amz-sso_bearer_token") == "signed-in" => {
            json!({"roleCredentials": {"accessKeyId": "SSO", "secretAccessKey": "s", "sessionToken": "t", "expiration": 4_000_000_000_000_u64}})
                .to_string()
        }
        _ if request.body.contains("WebIdentityToken=proof") => role("AssumeRoleWithWebIdentity", "WEB"),
        _ if request.body.contains("ExternalId=agreed") && signer(request) == "PROCESS" => role("AssumeRole", "ASSUMED"),
        _ => return None,
    };
    Some((200, body))
}

/// The access key id with which `request` is signed.
pub fn signer(request: &Request) -> &str {
    let credential = request.header("authorization").split_once("Credential=").unwrap_or_default().1;
    credential.split('/').next().unwrap()
}

fn with_profiles() -> StandIn {
    let aws = StandIn::start(amazon);
    aws.write("../home/.aws/config", CONFIG);
    aws.write("token", "proof");
    aws
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn each_way_to_log_in_beats_those_after_it() {
    let aws = with_profiles();
    let signed_by = |store: &str, prefix: &str| signer(&aws.written(store, prefix)).to_owned();
    assert_eq!(signed_by(BUCKET, ""), "MACHINE");
    let mut prefix = "AWS_CONTAINER_CREDENTIALS_FULL_URI=$HERE/container".to_owned();
    assert_eq!(signed_by(BUCKET, &prefix), "CONTAINER");
    aws.write(
        "../home/.aws/credentials",
        "[default]\r\naws_access_key_id = DEFAULT\r\naws_secret_access_key = s",
    );
    assert_eq!(signed_by(BUCKET, &prefix), "DEFAULT");
    for (more, expected) in [
        ("AWS_DEFAULT_PROFILE=process", "PROCESS"),
        ("AWS_PROFILE=assumed", "ASSUMED"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE=token AWS_ROLE_ARN=arn:aws:iam::1:role/ci", "WEB"),
        (KEYS, "STATIC"),
    ] {
        prefix = format!("{prefix} {more}");
        assert_eq!(signed_by(BUCKET, &prefix), expected);
    }
    assert_eq!(signed_by(&format!("{BUCKET}?profile=process"), &prefix), "PROCESS");
    let own = format!("{BUCKET}?access_key_id=URL&secret_access_key=s");
    let write = aws.written(&own, &format!("{prefix} AWS_SESSION_TOKEN=other"));
    assert_eq!((signer(&write), write.header("x-amz-security-token")), ("URL", ""));
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn a_profile_gives_a_role_a_session_a_region_and_an_endpoint() {
    let aws = with_profiles();
    assert_eq!(signer(&aws.written(BUCKET, "AWS_PROFILE=web")), "WEB");
    let write = aws.written(BUCKET, "AWS_PROFILE=assumed");
    assert!(
        write.header("authorization").contains("/eu-north-1/") && write.header("x-amz-security-token") == "t"
    );

    aws.refuses(BUCKET, "AWS_PROFILE=sso", &["cannot log in"]);
    let cached = format!("../home/.aws/sso/cache/{}.json", &aws.sh("printf company | sha1sum")[..40]);
    aws.write(&cached, r#"{"accessToken": "signed-in", "expiresAt": "2099-01-01T00:00:00Z"}"#);
    assert_eq!(signer(&aws.written(BUCKET, "AWS_PROFILE=sso")), "SSO");

    let private = format!("endpoint_url = https://localhost:{}", aws.port);
    let bundle = format!("ca_bundle = {}/tls/ca.pem", aws.home.display());
    for profile in [private.clone(), format!("services = own\n[services own]\ns3 =\n  {private}")] {
        aws.write("../home/.aws/config", format!("[default]\n{bundle}\n{profile}\n"));
        assert!(
            aws.written(BUCKET, &format!("AWS_ENDPOINT_URL= {KEYS}")).header("host").starts_with("localhost")
        );
    }
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn a_login_that_fails_never_gives_way_to_the_machine() {
    let aws = with_profiles();
    aws.write("two-lines", "token\n");
    let container =
        "AWS_CONTAINER_CREDENTIALS_FULL_URI=$HERE/container AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=two-lines";
    for (query, prefix, expected) in [
        ("", "AWS_PROFILE=misspelt", "no AWS profile `misspelt`"),
        ("", "AWS_PROFILE=orphan", "gone"),
        ("", "AWS_PROFILE=sso-without-account", "cannot log in"),
        ("", "AWS_PROFILE=mfa", "mfa_serial"),
        ("", "AWS_PROFILE=failing", "cannot log in"),
        ("", "AWS_ACCESS_KEY_ID=HALF", "aws_secret_access_key"),
        ("", "AWS_WEB_IDENTITY_TOKEN_FILE=token", "AWS_ROLE_ARN"),
        ("", "AWS_EC2_METADATA_DISABLED=true", "no AWS credentials"),
        ("", "AWS_CA_BUNDLE=token", "no certificate"),
        ("", container, "cannot log in"),
        ("?container_authorization_token_file=two-lines", container, "line break"),
        ("?role_arn=arn:aws:iam::1:role/deploy", KEYS, "aws_web_identity_token_file"),
        ("?profile=process&access_key_id=URL", "", "two ways"),
    ] {
        aws.refuses(&format!("{BUCKET}{query}"), prefix, &[expected]);
    }
    assert!(!aws.refuses("s3://ann:hunter2@bucket/team", KEYS, &["no user"]).stderr.contains("hunter2"));
    aws.write("../home/.aws/credentials", "[default\n");
    aws.refuses(BUCKET, "", &["credentials", "line 1"]);
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn the_endpoint_is_the_one_that_was_asked_for() {
    let aws = StandIn::start(amazon);
    let host =
        |store: &str, prefix: &str| aws.written(store, &format!("{KEYS} {prefix}")).header("host").to_owned();
    let by_name = format!("{BUCKET}?endpoint=http://localhost:$PORT");
    assert!(host(&by_name, "AWS_ENDPOINT_URL_S3=$HERE").starts_with("localhost"));
    let fips = "AWS_ENDPOINT_URL= AWS_USE_FIPS_ENDPOINT=true AWS_REGION=us-east-2 AWS_CA_BUNDLE=~/tls/ca.pem";
    assert_eq!(host(BUCKET, fips), "bucket.s3-fips.us-east-2.amazonaws.com");
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn an_encryption_key_is_used_or_refused() {
    let aws = StandIn::start(amazon);
    let sent = |query: &str, prefix: &str, header: &str| {
        let write = aws.written(&format!("{BUCKET}?{query}"), &format!("{KEYS} {prefix}"));
        write.header(&format!("x-amz-server-side-encryption{header}")).to_owned()
    };
    let own = format!("{}A=", "+".repeat(42));
    assert_eq!(sent("sse_kms_key_id=team", "", "-aws-kms-key-id"), "team");
    assert_eq!(sent("", "AWS_SSE_KMS_KEY_ID=team", ""), "aws:kms");
    assert_eq!(sent(&format!("sse_customer_key_base64={own}"), "", "-customer-key"), own);
    let variable = format!("AWS_SSE_CUSTOMER_KEY={own}");
    assert_eq!(sent("", &variable, "-customer-key"), own);
    assert_eq!(sent("sse_customer_key_base64=", &variable, "-customer-key"), "");
    for query in ["server_side_encryption=AES256&sse_kms_key_id=team", "sse_bucket_key_enabled=true"] {
        aws.refuses(&format!("{BUCKET}?{query}"), KEYS, &["encryption"]);
    }
    aws.refuses(
        &format!("{BUCKET}?sse_kms_key_id=team"),
        &format!("{KEYS} {variable}"),
        &["cannot be used with"],
    );
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn a_system_without_root_certificates_is_told_so() {
    let bare = format!("{KEYS} SSL_CERT_FILE=/dev/null SSL_CERT_DIR=$PWD");
    StandIn::start(|_| None).refuses(BUCKET, &bare, &["CA certificates"]);
}
