//! Gets Google access tokens for one identity, or for the service account that it impersonates.

use std::sync::Arc;
use std::time::Duration;

use google_cloud_auth::credentials::{
    CacheableResource, Credentials, CredentialsProvider, EntityTag, external_account,
    external_account_authorized_user, impersonated, mds, service_account, user_account,
};
use google_cloud_auth::errors::CredentialsError;
use object_store::gcp::GcpCredential;
use object_store::{CredentialProvider, Extensions, HeaderMap, HeaderValue};
use reqwest::header::AUTHORIZATION;
use serde_json::Value as Json;
use tokio::sync::Mutex;

use super::{Result, login_failed};

/// The longest wait for a token. Google's library sets no limit of its own.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The credentials with which terrace logs in to Google.
pub(super) enum GoogleIdentity {
    /// An access token that is used as it is.
    Token(String),
    /// A credentials file of any type.
    File(Json),
    /// A file that turns logging in off.
    Anonymous(Json),
    /// The service account of the machine, from its metadata server.
    Machine,
}

impl GoogleIdentity {
    /// The text of the field `name` in the credentials file, if there is one.
    pub fn field(&self, name: &str) -> Option<String> {
        let (Self::File(json) | Self::Anonymous(json)) = self else { return None };
        json[name].as_str().map(str::to_owned)
    }

    fn credentials(&self) -> Result<Credentials> {
        let json = match self {
            Self::Token(token) => return Ok(Token::new(token.trim())?.into()),
            Self::Anonymous(_) => return Ok(Token::new("")?.into()),
            Self::Machine => return Ok(mds::Builder::default().build()?),
            Self::File(json) => json.clone(),
        };
        // A key may leave out its type.
        Ok(match self.field("type").as_deref().unwrap_or("service_account") {
            "service_account" => service_account::Builder::new(json).build()?,
            "authorized_user" => user_account::Builder::new(json).build()?,
            "external_account" => external_account::Builder::new(json).build()?,
            "external_account_authorized_user" => {
                external_account_authorized_user::Builder::new(json).build()?
            }
            "impersonated_service_account" => impersonated::Builder::new(json).build()?,
            other => return Err(format!("credentials of the type `{other}` are not supported").into()),
        })
    }
}

/// A service account to act as, and the delegates that lead to it.
pub(super) struct Impersonation {
    pub account: String,
    pub delegates: Vec<String>,
}

/// The source of a bucket's access tokens.
pub(super) struct GoogleLogin {
    identity: GoogleIdentity,

    impersonated: Option<Impersonation>,
    /// The domain of Google's APIs, usually `googleapis.com`.
    universe: String,
    /// The credentials that last gave a token. They renew it by themselves but never recover from a refusal, so they
    /// are dropped after one.
    working: Mutex<Option<Credentials>>,
}

impl GoogleLogin {
    pub fn new(identity: GoogleIdentity, impersonated: Option<Impersonation>, universe: String) -> Self {
        Self { identity, impersonated, universe, working: Mutex::default() }
    }

    fn credentials(&self) -> Result<Credentials> {
        let own = self.identity.credentials()?;
        let Some(Impersonation { account, delegates }) = &self.impersonated else { return Ok(own) };
        let delegates = delegates.iter().map(|delegate| format!("projects/-/serviceAccounts/{delegate}"));
        let builder =
            impersonated::Builder::from_source_credentials(own).with_universe_domain(&self.universe);
        Ok(builder.with_target_principal(account).with_delegates(delegates).build()?)
    }

    async fn token(&self) -> Result<String> {
        let mut working = self.working.lock().await;
        let credentials = working.take().map_or_else(|| self.credentials(), Ok)?;
        let answer = tokio::time::timeout(TIMEOUT, credentials.headers(Extensions::new())).await??;
        *working = Some(credentials);
        let CacheableResource::New { data: headers, .. } = answer else { return Err("no token came".into()) };
        let value = headers.get(AUTHORIZATION).ok_or("no token came")?.to_str()?;
        Ok(value.split_once(' ').map_or(value, |(_, token)| token).to_owned())
    }
}

impl std::fmt::Debug for GoogleLogin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}

#[async_trait::async_trait]
impl CredentialProvider for GoogleLogin {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let bearer = self.token().await.map_err(|error| login_failed("GCS", &*error))?;
        Ok(Arc::new(GcpCredential { bearer }))
    }
}

/// An access token that was given, as the header that carries it.
#[derive(Debug)]
struct Token(HeaderValue);

impl Token {
    fn new(token: &str) -> Result<Self> {
        let mut value: HeaderValue = format!("Bearer {token}").parse()?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

impl CredentialsProvider for Token {
    async fn headers(&self, _: Extensions) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let data = HeaderMap::from_iter([(AUTHORIZATION, self.0.clone())]);
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data })
    }

    async fn universe_domain(&self) -> Option<String> {
        None
    }
}
