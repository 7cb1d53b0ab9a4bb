//! Gets AWS credentials from a web identity, a profile, or the role of the container or machine.
//!
//! The SDK's own chain goes on to the machine's role when a profile is misspelt or incomplete. Here one source is
//! chosen, in Terraform's order, and its failure is final.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::{self, credentials::ImdsCredentialsProvider};
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_runtime::env_config::EnvConfigValue;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use object_store::aws::AwsCredential;
use object_store::client::{HttpConnector as _, ReqwestConnector};
use object_store::{ClientOptions, CredentialProvider};
use tokio::sync::Mutex;

use super::{Result, login_failed, variable};

/// The keys that give a profile credentials of its own.
const CREDENTIAL_KEYS: [&str; 12] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "aws_session_token",
    "credential_process",
    "credential_source",
    "login_session",
    "role_arn",
    "source_profile",
    "sso_account_id",
    "sso_session",
    "sso_start_url",
    "web_identity_token_file",
];
/// The keys that make a profile unusable. The SDK for Rust would pass over the first, and this build lacks the second.
const UNSUPPORTED_KEYS: [&str; 2] = ["mfa_serial", "login_session"];
/// How long before their expiry credentials are renewed.
const RENEW_BEFORE: Duration = Duration::from_secs(300);

/// `~/.aws/config` and `~/.aws/credentials`, with one profile selected.
pub(super) struct Profiles {
    all: ProfileSet,
    /// Whether the user named the selected profile, which must then exist.
    is_named: bool,
}

impl Profiles {
    /// Reads the files, and selects the profile `name`, or else the environment's, or else `default`.
    pub async fn load(name: Option<String>) -> Result<Self> {
        let name = name.or_else(|| variable("AWS_PROFILE")).or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let is_named = name.is_some();
        let name = name.unwrap_or("default".into());
        let disk = Default::default();
        let environment = Default::default();
        let files = Default::default();
        let all = aws_config::profile::load(&disk, &environment, &files, Some(name.into())).await;
        let damaged = |error: &dyn std::error::Error| error.source().unwrap_or(error).to_string();
        Ok(Self { all: all.map_err(|error| damaged(&error))?, is_named })
    }

    /// The value of `key` in the selected profile, unless it is empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.all.get(key).filter(|value| !value.is_empty())
    }

    /// The value of the environment variable, or else of the profile's `key`.
    pub fn setting(&self, variable_name: &str, key: &str) -> Option<String> {
        variable(variable_name).or_else(|| self.get(key).map(str::to_owned))
    }

    pub fn is_fips(&self) -> Result<bool> {
        self.is_on("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint")
    }

    pub fn is_dual_stack(&self) -> Result<bool> {
        self.is_on("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint")
    }

    pub fn ignores_endpoints(&self) -> Result<bool> {
        self.is_on("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls")
    }

    fn is_on(&self, variable_name: &str, key: &str) -> Result<bool> {
        let value = self.setting(variable_name, key).unwrap_or("false".into()).to_ascii_lowercase();
        Ok(value.parse().map_err(|_| format!("`{variable_name}` and `{key}` must be `true` or `false`"))?)
    }

    /// The address that the environment or the profile gives for a service.
    pub fn endpoint(&self, service: &'static str) -> Result<Option<String>> {
        if self.ignores_endpoints()? {
            return Ok(None);
        }
        let setting =
            EnvConfigValue::new().env("AWS_ENDPOINT_URL").profile("endpoint_url").service_id(service);
        Ok(setting.load(&Default::default(), Some(&self.all)).map(|(url, _)| url.into_owned()))
    }

    /// Whether the selected profile has credentials. One that cannot be followed exactly is an error.
    fn has_credentials(&self) -> Result<bool> {
        let name = self.all.selected_profile();
        let selected = self.all.get_profile(name);
        if self.is_named && selected.is_none() {
            return Err(format!("there is no AWS profile `{name}`").into());
        }
        let chain = std::iter::successors(selected, |profile| {
            profile.get("role_arn")?;
            self.all.get_profile(profile.get("source_profile")?)
        });
        for profile in chain.take(self.all.profiles().count()) {
            // Without a role to assume, no SDK asks for a code.
            let is_used = |key: &str| key != "mfa_serial" || profile.get("role_arn").is_some();
            if let Some(key) = UNSUPPORTED_KEYS.iter().find(|key| profile.get(key).is_some() && is_used(key))
            {
                let advice = "`aws configure export-credentials --format env` prints the variables to set";
                let name = profile.name();
                return Err(format!(
                    "the AWS profile `{name}` has `{key}`, which terrace cannot use; {advice}"
                )
                .into());
            }
        }
        Ok(CREDENTIAL_KEYS.iter().any(|key| self.get(key).is_some()))
    }
}

/// What a login needs to know besides the profiles.
pub(super) struct LoginOptions<'a> {
    /// Whether the bucket's URL names the profile.
    pub prefers_profile: bool,
    pub region: String,
    pub is_fips: bool,
    /// The address of the instance metadata service, if it is not the usual one.
    pub metadata_endpoint: Option<&'a String>,
    pub client: ClientOptions,
}

/// The chosen source of credentials, with the latest that it gave.
#[derive(Debug)]
pub(super) struct AwsLogin {
    source: Box<dyn ProvideCredentials>,
    current: Mutex<Option<Credentials>>,
}

impl AwsLogin {
    /// Chooses the source of credentials. A profile that the bucket's URL names comes before a web identity.
    pub fn new(profiles: &Profiles, options: LoginOptions) -> Result<Self> {
        let LoginOptions { prefers_profile, region, is_fips, metadata_endpoint, client } = options;
        let http = http_client_fn(move |limits, _| {
            let mut options = client.clone().with_allow_http(true);
            if let Some(timeout) = limits.connect_timeout() {
                options = options.with_connect_timeout(timeout);
            }
            if let Some(timeout) = limits.read_timeout() {
                options = options.with_read_timeout(timeout);
            }
            SharedHttpConnector::new(Transport(options))
        });
        let config = ProviderConfig::without_region()
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_region(Some(Region::new(region)))
            .with_use_fips(Some(is_fips))
            .with_http_client(http);
        let is_set = |name| variable(name).is_some();
        let source: Box<dyn ProvideCredentials> = if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") && !prefers_profile
        {
            Box::new(WebIdentityTokenCredentialsProvider::builder().configure(&config).build())
        } else if profiles.has_credentials()? {
            let builder = ProfileFileCredentialsProvider::builder().configure(&config);
            Box::new(builder.profile_name(profiles.all.selected_profile()).build())
        } else if is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            || is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI")
        {
            Box::new(EcsCredentialsProvider::builder().configure(&config).build())
        } else if variable("AWS_EC2_METADATA_DISABLED")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
        {
            return Err("no AWS credentials are set, in the environment or in a profile".into());
        } else {
            let mut client = imds::Client::builder().configure(&config);
            if let Some(endpoint) = metadata_endpoint {
                client = client.endpoint(endpoint)?;
            }
            Box::new(
                ImdsCredentialsProvider::builder().configure(&config).imds_client(client.build()).build(),
            )
        };
        Ok(Self { source, current: Mutex::default() })
    }
}

#[async_trait::async_trait]
impl CredentialProvider for AwsLogin {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        let is_fresh =
            |found: &Credentials| found.expiry().is_none_or(|end| SystemTime::now() + RENEW_BEFORE < end);
        let found = match current.take().filter(is_fresh) {
            Some(found) => found,
            None => self.source.provide_credentials().await.map_err(|error| login_failed("S3", &error))?,
        };
        let found = current.insert(found);
        Ok(Arc::new(AwsCredential {
            key_id: found.access_key_id().into(),
            secret_key: found.secret_access_key().into(),
            token: found.session_token().map(str::to_owned),
        }))
    }
}

/// Sends the SDK's requests with the bucket's client, so that its authorities and its proxy hold for both.
#[derive(Debug)]
struct Transport(ClientOptions);

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let options = self.0.clone();
        HttpConnectorFuture::new(async move { send(&options, request).await.map_err(ConnectorError::io) })
    }
}

async fn send(options: &ClientOptions, request: HttpRequest) -> Result<HttpResponse> {
    let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec().into());
    let (head, body) = ReqwestConnector::default().connect(options)?.execute(request).await?.into_parts();
    let mut response = HttpResponse::new(head.status.into(), body.bytes().await?.into());
    *response.headers_mut() = head.headers.try_into()?;
    Ok(response)
}
