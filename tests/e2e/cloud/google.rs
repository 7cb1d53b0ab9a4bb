//! The credentials and encryption key with which terrace writes to GCS.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use super::stand_in::{Request, StandIn};

const BUCKET: &str = "gs://bucket/team";

/// Answers as Google's login services would. Each hands out a token that names it.
fn google(request: &Request) -> Option<(u16, String)> {
    let token = |name: &str| {
        json!({"access_token": name, "expires_in": 3600, "token_type": "Bearer",
            "issued_token_type": "urn:ietf:params:oauth:token-type:access_token"})
    };
    let body = match request.path.as_str() {
        "/user" => token("USER"),
        "/exchange" if request.body.contains("subject_token=proof") => token("FEDERATED"),
        path if path.contains("/forbidden@") => return Some((403, "no right to impersonate".into())),
        path if path.ends_with(":generateAccessToken") => {
            json!({"accessToken": format!("deploy-for-{}", bearer(request)), "expireTime": "2099-01-01T00:00:00Z"})
        }
        path if path.starts_with("/computeMetadata/") && path.contains("/token") => token("MACHINE"),
        _ => return None,
    };
    Some((200, body.to_string()))
}

fn bearer(request: &Request) -> &str {
    request.header("authorization").trim_start_matches("Bearer ")
}

/// A stand-in whose sandbox has a credentials file of each kind.
fn with_files() -> StandIn {
    let gcs = StandIn::start(google);
    let here = format!("http://127.0.0.1:{}", gcs.port);
    let user = json!({"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "r",
        "token_uri": format!("{here}/user")});
    let mut keyless = json!({"type": "external_account", "audience": "//pool", "token_url": format!("{here}/exchange"),
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "credential_source": {"file": "token"}});
    let deploy = format!("{here}/v1/projects/-/serviceAccounts/deploy@p.test:generateAccessToken");
    gcs.write("token", "proof");
    gcs.write("user.json", user.to_string());
    gcs.write("keyless.json", format!("\u{feff}{keyless}"));
    keyless["service_account_impersonation_url"] = deploy.as_str().into();
    gcs.write("keyless-deploy.json", keyless.to_string());
    let impersonated = json!({"type": "impersonated_service_account", "source_credentials": user,
        "service_account_impersonation_url": deploy});
    gcs.write("impersonated.json", impersonated.to_string());
    gcs
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn each_way_to_log_in_beats_those_after_it() {
    let gcs = with_files();
    assert_eq!(bearer(&gcs.written(BUCKET, "")), "MACHINE");
    gcs.write("../home/.config/gcloud/application_default_credentials.json", gcs.read("user.json"));
    let mut prefix = String::new();
    for (more, expected) in [
        ("", "USER"),
        ("GOOGLE_APPLICATION_CREDENTIALS=keyless.json", "FEDERATED"),
        ("GOOGLE_CREDENTIALS=$(cat keyless-deploy.json)", "deploy-for-FEDERATED"),
        ("GOOGLE_BACKEND_CREDENTIALS=impersonated.json", "deploy-for-USER"),
        ("GOOGLE_OAUTH_ACCESS_TOKEN=GIVEN", "GIVEN"),
    ] {
        prefix = format!("{prefix} {more}");
        assert_eq!(bearer(&gcs.written(BUCKET, &prefix)), expected);
    }
    assert_eq!(bearer(&gcs.written(&format!("{BUCKET}?application_credentials=user.json"), &prefix)), "USER");

    let key = gcs.sh("openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048");
    let account = json!({"type": "service_account", "project_id": "p", "private_key_id": "1", "private_key": key,
        "client_email": "ci@p.test"});
    gcs.write("key.json", account.to_string());
    let write = gcs.written(BUCKET, "GOOGLE_SERVICE_ACCOUNT=key.json");
    let claims = BASE64_URL_SAFE_NO_PAD.decode(bearer(&write).split('.').nth(1).unwrap()).unwrap();
    assert!(String::from_utf8(claims).unwrap().contains("ci@p.test"));
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn the_store_is_written_as_the_impersonated_account_or_not_at_all() {
    let gcs = with_files();
    let as_account =
        |name| format!("SSL_CERT_FILE=~/tls/ca.pem GOOGLE_IMPERSONATE_SERVICE_ACCOUNT={name}@p.test");
    for (caller, expected) in [
        ("", "deploy-for-MACHINE"),
        ("GOOGLE_OAUTH_ACCESS_TOKEN=GIVEN", "deploy-for-GIVEN"),
        ("GOOGLE_CREDENTIALS=keyless.json", "deploy-for-FEDERATED"),
    ] {
        assert_eq!(bearer(&gcs.written(BUCKET, &format!("{caller} {}", as_account("deploy")))), expected);
    }
    let (_, requests) = gcs
        .write_to(&format!("{BUCKET}?impersonate_service_account_delegates=a@p.test"), &as_account("deploy"));
    assert!(requests.iter().any(|request| request.body.contains("projects/-/serviceAccounts/a@p.test")));
    gcs.refuses(BUCKET, &as_account("forbidden"), &["no right to impersonate"]);
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn unusable_credentials_are_refused_without_being_shown() {
    let gcs = with_files();
    gcs.write("token", "forged");
    for (prefix, expected) in [
        ("GOOGLE_CREDENTIALS=hunter2", "GOOGLE_CREDENTIALS"),
        ("GOOGLE_CREDENTIALS='{\"private_key\": hunter2'", "not JSON"),
        ("GOOGLE_CREDENTIALS='{\"type\": \"novel\"}'", "`novel`"),
        ("GOOGLE_CREDENTIALS=keyless.json", "cannot log in"),
        ("GOOGLE_API_USE_CLIENT_CERTIFICATE=true", "GOOGLE_API_USE_CLIENT_CERTIFICATE"),
        ("GOOGLE_ENCRYPTION_KEY=hunter2", "32 bytes"),
        ("GOOGLE_ENCRYPTION_KEY=hunter2 GOOGLE_KMS_ENCRYPTION_KEY=team", "cannot both"),
    ] {
        assert!(!gcs.refuses(BUCKET, prefix, &[expected]).stderr.contains("hunter2"));
    }
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn an_encryption_key_reaches_the_bucket() {
    let gcs = StandIn::start(google);
    let kms = |store: &str| {
        gcs.written(store, "GOOGLE_KMS_ENCRYPTION_KEY=team")
            .header("x-goog-encryption-kms-key-name")
            .to_owned()
    };
    assert_eq!([kms(BUCKET), kms(&format!("{BUCKET}?kms_key_name=own"))], ["team", "own"]);
    let own = BASE64_STANDARD.encode([0xfb; 32]);
    let write = gcs.written(&format!("{BUCKET}?encryption_key={own}"), "");
    let digest = gcs.sh(&format!("echo {own} | base64 -d | openssl sha256 -binary | base64"));
    assert_eq!(
        ["", "-sha256"].map(|end| write.header(&format!("x-goog-encryption-key{end}"))),
        [&own, digest.trim()]
    );
}
