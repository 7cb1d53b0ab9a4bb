//! Calls AWS services that speak JSON, with the credentials, authorities and proxy that a bucket would have.

use std::cell::OnceCell;
use std::time::Duration;

use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector};
use serde_json::Value as Json;
use tokio::runtime::Runtime;

use super::s3::Account;
use super::{BoxedError, Result, causes, describe, start_runtime};

/// The pauses before a request is repeated.
const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

/// An AWS service that holds secrets: Parameter Store or Secrets Manager.
#[derive(Clone, Copy)]
pub(crate) enum AwsService {
    Parameters,
    Secrets,
}

/// The names by which AWS knows a service.
struct ServiceNames {
    /// The name in its host name, and in signatures.
    host: &'static str,
    /// The name in `AWS_ENDPOINT_URL_*`, and in the `services` of a profile.
    setting: &'static str,
    /// The prefix of its actions in the header `x-amz-target`.
    target: &'static str,
}

impl AwsService {
    fn names(self) -> ServiceNames {
        match self {
            Self::Parameters => ServiceNames { host: "ssm", setting: "ssm", target: "AmazonSSM" },
            Self::Secrets => {
                ServiceNames { host: "secretsmanager", setting: "secrets_manager", target: "secretsmanager" }
            }
        }
    }
}

/// A blocking client for the services of [`AwsService`].
pub(crate) struct AwsApi {
    account: Account,
    http: HttpClient,
    /// The error of a failed login or of a request that has used up its retries, so that further calls do not wait
    /// again.
    failure: OnceCell<String>,
    runtime: Runtime,
}

impl AwsApi {
    pub fn from_environment() -> Result<Self, String> {
        let open = || -> Result<Self> {
            let runtime = start_runtime()?;
            let account = runtime.block_on(Account::from_environment())?;
            let http = ReqwestConnector::default().connect(&account.client.clone().with_allow_http(true))?;
            Ok(Self { account, http, failure: OnceCell::new(), runtime })
        };
        open().map_err(describe)
    }

    /// Calls `action` and returns its answer. The action must only read, since a request may be repeated.
    pub fn call(&self, service: AwsService, action: &str, request: &Json) -> Result<Json, String> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let give_up = |failure: String| self.failure.get_or_init(|| failure).clone();
        let mut pauses = PAUSES.into_iter();
        loop {
            let signed = self.runtime.block_on(self.signed(service, action, request));
            let signed = signed.map_err(|cause| give_up(describe(cause)))?;
            let host = signed.uri().host().unwrap_or_default().to_owned();
            let failure = match self.runtime.block_on(self.send(signed)) {
                Ok((200, body)) => return body.ok_or_else(|| format!("the answer of {host} is not JSON")),
                Ok((status, body)) => match refusal(status, &body.unwrap_or_default()) {
                    text if matches!(status, 429 | 500..) || text.starts_with("Throttling") => text,
                    text => return Err(text),
                },
                Err(cause) => format!("cannot reach {host}: {}", causes(&*cause).last().unwrap_or(&*cause)),
            };
            std::thread::sleep(pauses.next().ok_or_else(|| give_up(failure))?);
        }
    }

    /// Builds the signed request for an action.
    async fn signed(&self, service: AwsService, action: &str, body: &Json) -> Result<HttpRequest> {
        let mut request = HttpRequest::new(body.to_string().into());
        *request.method_mut() = reqwest::Method::POST;
        *request.uri_mut() = self.endpoint(service)?.as_str().parse()?;
        let ServiceNames { host, target, .. } = service.names();
        request.headers_mut().insert("content-type", "application/x-amz-json-1.1".parse()?);
        request.headers_mut().insert("x-amz-target", format!("{target}.{action}").parse()?);
        let credential = self.account.credentials.get_credential().await.map_err(without_store)?;
        AwsAuthorizer::new(&credential, host, &self.account.region).try_authorize(&mut request, None)?;
        Ok(request)
    }

    async fn send(&self, request: HttpRequest) -> Result<(u16, Option<Json>)> {
        let (head, body) = self.http.execute(request).await?.into_parts();
        Ok((head.status.as_u16(), serde_json::from_slice(&body.bytes().await?).ok()))
    }

    /// The address of `service`: as configured, or else AWS's own for the region.
    fn endpoint(&self, service: AwsService) -> Result<url::Url> {
        let Account { profiles, region, .. } = &self.account;
        let ServiceNames { host, setting, .. } = service.names();
        if let Some(given) = profiles.endpoint(setting)? {
            let url = url::Url::parse(&given).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            return Ok(url.ok_or_else(|| format!("the endpoint `{given}` is not an http or https URL"))?);
        }
        // The usual name of Secrets Manager has both kinds of address.
        let is_dual_stack = profiles.is_dual_stack()? && matches!(service, AwsService::Parameters);
        let domain = match (region.starts_with("cn-"), is_dual_stack) {
            (false, false) => "amazonaws.com",
            (false, true) => "api.aws",
            (true, false) => "amazonaws.com.cn",
            (true, true) => "api.amazonwebservices.com.cn",
        };
        let fips = if profiles.is_fips()? { "-fips" } else { "" };
        Ok(format!("https://{host}{fips}.{region}.{domain}").parse()?)
    }
}

/// Takes the cause out of a failed login, which would otherwise be reported as an error of S3.
fn without_store(error: object_store::Error) -> BoxedError {
    match error {
        object_store::Error::Generic { source, .. } => source,
        other => other.into(),
    }
}

/// The message for a request that AWS has refused: the kind of error, and then the service's own words.
fn refusal(status: u16, body: &Json) -> String {
    let kind = body["__type"].as_str().and_then(|kind| kind.rsplit('#').next());
    let kind = kind.map_or_else(|| format!("AWS answered {status}"), str::to_owned);
    match body["message"].as_str().or(body["Message"].as_str()) {
        Some(message) => format!("{kind}: {message}"),
        None => kind,
    }
}
