//! Opens an S3 bucket with the settings from its URL, then the environment, then the AWS profile.

use std::sync::Arc;

use object_store::aws::{
    AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider,
};
use object_store::{Certificate, ClientOptions, RetryConfig, StaticCredentialProvider};
use rustc_hash::FxHashMap;
use url::Url;

use super::aws_login::{AwsLogin, LoginOptions, Profiles};
use super::{Result, UrlOptions, variable};

/// Values for `object_store`'s settings.
type S3Settings = FxHashMap<Key, String>;

/// A way to log in that `object_store` has by itself.
#[derive(PartialEq)]
struct BuiltInLogin {
    needed: &'static [Key],
    optional: &'static [Key],
}

impl BuiltInLogin {
    fn keys(&self) -> impl Iterator<Item = &Key> {
        self.needed.iter().chain(self.optional)
    }
}

/// Every built-in way to log in. The first is by static keys.
const LOGINS: [BuiltInLogin; 5] = [
    BuiltInLogin { needed: &[Key::AccessKeyId, Key::SecretAccessKey], optional: &[Key::Token] },
    BuiltInLogin {
        needed: &[Key::WebIdentityTokenFile, Key::RoleArn],
        optional: &[Key::RoleSessionName, Key::StsEndpoint],
    },
    BuiltInLogin { needed: &[Key::ContainerCredentialsRelativeUri], optional: &[] },
    BuiltInLogin {
        needed: &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        optional: &[],
    },
    BuiltInLogin { needed: &[], optional: &[Key::ImdsV1Fallback] },
];

/// Variables that Terraform reads and `object_store` does not, each with the key that it stands for.
const ALIASES: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY", "access_key_id"),
    ("AWS_SECRET_KEY", "secret_access_key"),
    ("AWS_SSE_CUSTOMER_KEY", "sse_customer_key_base64"),
];

/// A client for an S3 bucket, set up from the URL's `options`, the environment and the AWS profile.
pub(super) async fn open(bucket: &str, mut options: UrlOptions, retry: RetryConfig) -> Result<AmazonS3> {
    let profile = options.remove("profile");
    let profiles = Profiles::load(profile.clone()).await?;
    let given: S3Settings =
        options.into_iter().map(|(name, value)| Ok((name.parse()?, value))).collect::<Result<_>>()?;
    let mut settings = from_environment();
    if profiles.ignores_endpoints()? {
        settings.retain(|key, _| !is_endpoint(key));
    } else if !settings.keys().any(is_endpoint) {
        settings.extend(profiles.endpoint("s3")?.map(|endpoint| (Key::Endpoint, endpoint)));
    }
    if given.keys().any(is_endpoint) {
        settings.retain(|key, _| !is_endpoint(key));
    }
    let has_own_login = choose_login(&mut settings, &given, profile.as_deref())?;
    settings.extend(given);
    settings.retain(|_, value| !value.is_empty());
    complete_encryption(&mut settings)?;

    let region = region(&settings, &profiles).unwrap_or("us-east-1".into());
    let client = client_options(&settings, &profiles)?;
    let mut builder = AmazonS3Builder::new().with_bucket_name(bucket).with_retry(retry);
    builder = builder.with_client_options(client.clone()).with_region(&region);
    for (key, value) in &settings {
        builder = builder.with_config(*key, value);
    }
    let is_fips = profiles.is_fips()?;
    let is_dual_stack = profiles.is_dual_stack()?;
    if let Some(endpoint) = settings.get(&Key::S3Endpoint).or(settings.get(&Key::Endpoint)) {
        match Url::parse(endpoint).as_ref().map(Url::scheme) {
            Ok("http") => builder = builder.with_allow_http(true),
            Ok("https") => {}
            _ => return Err(format!("the endpoint `{endpoint}` is not an http or https URL").into()),
        }
    } else if is_fips || is_dual_stack {
        let service = if is_fips { "s3-fips" } else { "s3" };
        let stack = if is_dual_stack { ".dualstack" } else { "" };
        let endpoint = format!("https://{bucket}.{service}{stack}.{region}.amazonaws.com");
        builder = builder.with_endpoint(endpoint).with_virtual_hosted_style_request(true);
    }
    if !has_own_login && !settings.contains_key(&Key::SkipSignature) {
        let metadata_endpoint = settings.get(&Key::MetadataEndpoint);
        let prefers_profile = profile.is_some();
        let login = AwsLogin::new(
            &profiles,
            LoginOptions { prefers_profile, region, is_fips, metadata_endpoint, client },
        )?;
        builder = builder.with_credentials(Arc::new(login));
    }
    Ok(builder.build()?)
}

/// The login, region and HTTP settings that the environment and its profile give, for a service other than S3.
pub(super) struct Account {
    pub profiles: Profiles,
    pub region: String,
    pub client: ClientOptions,
    pub credentials: AwsCredentialProvider,
}

impl Account {
    /// Finds the region and the login in the `AWS_*` variables and the AWS profile.
    pub async fn from_environment() -> Result<Self> {
        let profiles = Profiles::load(None).await?;
        let mut settings = from_environment();
        choose_login(&mut settings, &S3Settings::default(), None)?;
        let region =
            region(&settings, &profiles).ok_or("set `AWS_REGION`, or `region` in the AWS profile")?;
        let client = client_options(&settings, &profiles)?;
        let keys = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token].map(|key| settings.remove(&key));
        let credentials: AwsCredentialProvider = if let [Some(key_id), Some(secret_key), token] = keys {
            Arc::new(StaticCredentialProvider::new(AwsCredential { key_id, secret_key, token }))
        } else {
            let options = LoginOptions {
                prefers_profile: false,
                region: region.clone(),
                is_fips: profiles.is_fips()?,
                metadata_endpoint: settings.get(&Key::MetadataEndpoint),
                client: client.clone(),
            };
            Arc::new(AwsLogin::new(&profiles, options)?)
        };
        Ok(Self { profiles, region, client, credentials })
    }
}

fn region(settings: &S3Settings, profiles: &Profiles) -> Option<String> {
    let given = [Key::Region, Key::DefaultRegion].iter().find_map(|key| settings.get(key).cloned());
    given.or_else(|| profiles.get("region").map(str::to_owned))
}

/// The settings that `AWS_*` variables give, apart from the bucket's name.
fn from_environment() -> S3Settings {
    let aliases = ALIASES.iter().filter_map(|(name, key)| Some((key.parse().ok()?, variable(name)?)));
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let own = names.filter(|name| name.starts_with("AWS_"));
    let own = own.filter_map(|name| Some((name.to_ascii_lowercase().parse().ok()?, variable(&name)?)));
    aliases.chain(own).filter(|(key, _)| *key != Key::Bucket).collect()
}

fn is_endpoint(key: &Key) -> bool {
    matches!(key, Key::Endpoint | Key::S3Endpoint)
}

/// Chooses a built-in way to log in, and returns whether there is one.
///
/// It is the one that the URL's options, which are `given`, name. If they name neither one nor a `profile`, it is by
/// the static keys in `environment`, if any. The keys of every other way are removed from `environment`.
fn choose_login(environment: &mut S3Settings, given: &S3Settings, profile: Option<&str>) -> Result<bool> {
    let mut named = LOGINS.iter().filter(|login| login.keys().any(|key| given.contains_key(key)));
    let mut chosen = named.next();
    if named.next().is_some() || (chosen.is_some() && profile.is_some()) {
        return Err("its URL names two ways to log in".into());
    }
    if chosen.is_none() && profile.is_none() {
        chosen = LOGINS.first().filter(|login| login.needed.iter().any(|key| environment.contains_key(key)));
    }
    for other in LOGINS.iter().filter(|login| Some(*login) != chosen) {
        for key in other.keys() {
            environment.remove(key);
        }
    }
    // A session token is valid only for the key that it came with.
    if given.contains_key(&Key::AccessKeyId) {
        environment.remove(&Key::Token);
    }
    let Some(BuiltInLogin { needed, .. }) = chosen else { return Ok(false) };
    let value = |key| given.get(key).or(environment.get(key)).filter(|value| !value.is_empty());
    if let Some(missing) = needed.iter().find(|key| value(key).is_none()) {
        return Err(format!("the credentials are incomplete: `{}` is not set", missing.as_ref()).into());
    }
    // `object_store` would panic.
    if let Some(file) = value(&Key::ContainerAuthorizationTokenFile)
        && std::fs::read(file).is_ok_and(|token| token.iter().any(u8::is_ascii_control))
    {
        return Err(format!("the token in {file} holds a line break or another control character").into());
    }
    Ok(true)
}

/// Sets the kind of encryption that a given key implies, and refuses a key with the wrong kind. `object_store` sends a
/// key only together with the kind.
fn complete_encryption(settings: &mut S3Settings) -> Result<()> {
    let kind_key: Key = "server_side_encryption".parse()?;
    let keys: [(&str, &[&str]); 2] =
        [("sse_customer_key_base64", &["sse-c"]), ("sse_kms_key_id", &["aws:kms", "aws:kms:dsse"])];
    for (name, kinds) in keys {
        if settings.contains_key(&name.parse()?) {
            let kind = settings.entry(kind_key).or_insert_with(|| kinds[0].to_owned());
            if !kinds.contains(&kind.as_str()) {
                return Err(format!("`{name}` cannot be used with the encryption `{kind}`").into());
            }
        }
    }
    if settings.contains_key(&"sse_bucket_key_enabled".parse()?) && !settings.contains_key(&kind_key) {
        return Err("`sse_bucket_key_enabled` needs `server_side_encryption` or `sse_kms_key_id`".into());
    }
    Ok(())
}

/// The HTTP settings, with any authorities of `AWS_CA_BUNDLE`. They hold for the bucket and for the services that hand
/// out credentials alike.
fn client_options(settings: &S3Settings, profiles: &Profiles) -> Result<ClientOptions> {
    let mut client = ClientOptions::new();
    for (key, value) in settings {
        if let Key::Client(key) = key {
            client = client.with_config(*key, value);
        }
    }
    let Some(file) = profiles.setting("AWS_CA_BUNDLE", "ca_bundle") else { return Ok(client) };
    let bundle = std::fs::read(&file).map_err(|cause| format!("cannot read {file}: {cause}"))?;
    let authorities = Certificate::from_pem_bundle(&bundle).unwrap_or_default();
    if authorities.is_empty() {
        return Err(format!("{file} holds no certificate in PEM format").into());
    }
    Ok(authorities
        .into_iter()
        .fold(client.with_no_system_certificates(true), ClientOptions::with_root_certificate))
}
