//! Opens a GCS bucket with the settings from its URL and then the environment, which has the variables of Terraform's
//! backend.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use object_store::{ClientOptions, HeaderMap, HeaderValue, RetryConfig};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use url::Url;

use super::google_login::{GoogleIdentity, GoogleLogin, Impersonation};
use super::{Result, UrlOptions, variable};

/// The variables that hold a credentials file or its content. The first that is set counts.
const CREDENTIALS: [&str; 9] = [
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "SERVICE_ACCOUNT",
    "GOOGLE_BACKEND_CREDENTIALS",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_CLOUD_KEYFILE_JSON",
    "GCLOUD_KEYFILE_JSON",
    "GOOGLE_APPLICATION_CREDENTIALS",
];

/// A client for a GCS bucket, set up from the URL's `options` and from the environment.
pub(super) fn open(bucket: &str, mut options: UrlOptions, retry: RetryConfig) -> Result<GoogleCloudStorage> {
    if variable("GOOGLE_API_USE_CLIENT_CERTIFICATE").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err(
            "terrace cannot send the certificate that `GOOGLE_API_USE_CLIENT_CERTIFICATE` asks for".into()
        );
    }
    // An option that is given but empty turns its variables off.
    let mut setting = |name, variables: &[&str]| {
        options.remove(name).or_else(|| first_of(variables)).filter(|value| !value.is_empty())
    };
    let impersonated = setting(
        "impersonate_service_account",
        &["GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"],
    );
    let delegates = setting("impersonate_service_account_delegates", &[]);
    let kms_key = setting("kms_key_name", &["GOOGLE_KMS_ENCRYPTION_KEY"]);
    let own_key = setting("encryption_key", &["GOOGLE_ENCRYPTION_KEY"]);
    if delegates.is_some() && impersonated.is_none() {
        return Err("`impersonate_service_account_delegates` needs `impersonate_service_account`".into());
    }

    let client =
        ClientOptions::new().with_allow_http(true).with_default_headers(encryption(kms_key, own_key)?);
    let mut builder = GoogleCloudStorageBuilder::new().with_client_options(client).with_retry(retry);
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("GOOGLE_")) {
        if let (Ok(key @ (Key::Client(_) | Key::BaseUrl | Key::SkipSignature)), Some(value)) =
            (name.to_ascii_lowercase().parse(), variable(&name))
        {
            builder = builder.with_config(key, value);
        }
    }
    builder = builder.with_bucket_name(bucket);
    let mut given = Vec::new();
    for (name, value) in options {
        match name.parse()? {
            Key::BearerToken => given.push(GoogleIdentity::Token(value)),
            Key::ServiceAccount | Key::ServiceAccountKey | Key::ApplicationCredentials => {
                given.push(credentials(&name, &value)?);
            }
            key => builder = builder.with_config(key, value),
        }
    }
    if given.len() > 1 {
        return Err("its URL names two ways to log in".into());
    }
    let identity = given.pop().map_or_else(identity_from_environment, Ok)?;

    let universe = variable("GOOGLE_CLOUD_UNIVERSE_DOMAIN").or_else(|| identity.field("universe_domain"));
    let universe = universe.unwrap_or("googleapis.com".into());
    if builder.get_config_value(&Key::BaseUrl).is_none() {
        let base_url =
            match first_of(&["GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "GOOGLE_STORAGE_CUSTOM_ENDPOINT"]) {
                // Terraform's has the path of the JSON interface.
                Some(endpoint) => Url::parse(&endpoint)?.origin().ascii_serialization(),
                None => {
                    identity.field("gcs_base_url").unwrap_or_else(|| format!("https://storage.{universe}"))
                }
            };
        builder = builder.with_config(Key::BaseUrl, base_url);
    }
    let delegates = delegates.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect();
    let login = GoogleLogin::new(
        identity,
        impersonated.map(|account| Impersonation { account, delegates }),
        universe,
    );
    Ok(builder.with_credentials(Arc::new(login)).build()?)
}

/// The value of the first of these environment variables that is set.
fn first_of(variables: &[&str]) -> Option<String> {
    variables.iter().find_map(|name| variable(name))
}

/// The identity to log in as if the URL names none: a token, a credentials file, gcloud's saved login, or else the
/// machine's.
fn identity_from_environment() -> Result<GoogleIdentity> {
    if let Some(token) = first_of(&["GOOGLE_OAUTH_ACCESS_TOKEN", "GOOGLE_BEARER_TOKEN"]) {
        return Ok(GoogleIdentity::Token(token));
    }
    if let Some((name, value)) = CREDENTIALS.iter().find_map(|name| Some((name, variable(name)?))) {
        return credentials(name, &value);
    }
    let usual = || {
        if cfg!(windows) {
            Some(format!("{}/gcloud", variable("APPDATA")?))
        } else {
            Some(format!("{}/.config/gcloud", variable("HOME")?))
        }
    };
    let saved = variable("CLOUDSDK_CONFIG")
        .or_else(usual)
        .map(|dir| format!("{dir}/application_default_credentials.json"));
    match saved {
        Some(file) if std::fs::exists(&file)? => credentials(&file, &file),
        _ => Ok(GoogleIdentity::Machine),
    }
}

/// Reads the credentials that the setting `name` gives as `value`, which is JSON or the name of a file of JSON. No
/// error quotes the value, since it may be a key.
fn credentials(name: &str, value: &str) -> Result<GoogleIdentity> {
    let text = if value.trim_start_matches('\u{feff}').trim_start().starts_with('{') {
        value.into()
    } else {
        read(name, value)?
    };
    let json: Json = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| format!("the credentials of `{name}` are not JSON: {cause}"))?;
    // For an emulator.
    Ok(if json["disable_oauth"] == true {
        GoogleIdentity::Anonymous(json)
    } else {
        GoogleIdentity::File(json)
    })
}

/// Reads the `file` that the setting `name` names, which may start with `~/`.
fn read(name: &str, file: &str) -> Result<String> {
    let at_home = file.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let read = std::fs::read_to_string(at_home.unwrap_or(file.into()));
    Ok(read.map_err(|cause| format!("cannot read the file that `{name}` names: {cause}"))?)
}

/// The headers that have objects encrypted with a KMS key or with the user's own key.
fn encryption(kms_key: Option<String>, own_key: Option<String>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    match (kms_key, own_key) {
        (Some(_), Some(_)) => {
            return Err("a KMS key and an encryption key of your own cannot both be set".into());
        }
        (Some(name), None) => _ = headers.insert("x-goog-encryption-kms-key-name", name.parse()?),
        (None, Some(given)) => {
            let decode = |text: &str| BASE64_STANDARD.decode(text.trim()).ok().filter(|key| key.len() == 32);
            let key = decode(&given).or_else(|| decode(&read("encryption_key", &given).ok()?));
            let key =
                key.ok_or("the encryption key must be 32 bytes in base64, or a file that holds them")?;
            let mut secret: HeaderValue = BASE64_STANDARD.encode(&key).parse()?;
            secret.set_sensitive(true);
            headers.insert("x-goog-encryption-algorithm", HeaderValue::from_static("AES256"));
            headers.insert("x-goog-encryption-key", secret);
            headers.insert(
                "x-goog-encryption-key-sha256",
                BASE64_STANDARD.encode(Sha256::digest(&key)).parse()?,
            );
        }
        (None, None) => {}
    }
    Ok(headers)
}
