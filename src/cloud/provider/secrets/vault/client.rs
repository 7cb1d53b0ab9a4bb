//! Sends requests to Vault, with the settings that its own command line takes from the environment.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::{HOST, HeaderMap, HeaderName};
use reqwest::{Certificate, ClientBuilder, Identity, Proxy, redirect};
use serde_json::Value as Json;
use tokio::runtime::Runtime;
use url::{Host, Url};

use crate::base::process;
use crate::language::syntax;

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

const TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A blocking HTTP client for one Vault server, with the token and TLS settings in place.
pub(super) struct VaultClient {
    /// The server's address as the user gave it, for messages.
    address: String,
    url: Url,
    http: reqwest::Client,
    /// How often a request is repeated after a passing failure.
    retries: u32,
    runtime: Runtime,
}

impl VaultClient {
    pub fn from_environment() -> Result<Self, String> {
        let address = variable("VAULT_AGENT_ADDR").or_else(|| variable("VAULT_ADDR"));
        let address = address.ok_or("set `VAULT_ADDR` to the address of the Vault server")?;
        Self::new(address.clone())
            .map_err(|error| format!("cannot use Vault at {address}: {}", reason(&*error)))
    }

    /// A client for the Vault at `address`, set up from the `VAULT_*` variables.
    fn new(address: String) -> Result<Self> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is much quicker to build")]
        let provider = rustls::crypto::ring::default_provider();
        // This fails only if a provider is installed already.
        _ = provider.install_default();
        if variable("VAULT_WRAP_TTL").is_some() {
            return Err(
                "`VAULT_WRAP_TTL` asks for a wrapped secret, which is of no use here; unset it".into()
            );
        }
        let mut url = Url::parse(&address)?;
        let mut headers = headers()?;
        if is_on("VAULT_SRV_LOOKUP")? && url.port().is_none() {
            return Err("`VAULT_SRV_LOOKUP` is not supported; give the server's address and port".into());
        }
        let mut builder = with_tls(reqwest::Client::builder())?.timeout(timeout()?).redirect(redirects()?);
        #[cfg(unix)]
        if let Some(socket) = address.strip_prefix("unix://") {
            builder = builder.unix_socket(socket);
            url = Url::parse("http://localhost")?;
        }
        let proxy = variable("VAULT_PROXY_ADDR").or_else(|| variable("VAULT_HTTP_PROXY"));
        if let Some(name) = variable("VAULT_TLS_SERVER_NAME").filter(|_| url.scheme() == "https") {
            if proxy.is_some() || !matches!(Host::parse(&name)?, Host::Domain(_)) {
                return Err(
                    "`VAULT_TLS_SERVER_NAME` must be a DNS name, and cannot go through a proxy".into()
                );
            }
            // The name in the URL is the one that is verified, so it is made to lead to the server.
            builder = builder.no_proxy().resolve_to_addrs(&name, &url.socket_addrs(|| None)?);
            headers.insert(HOST, url.authority().parse()?);
            url.set_host(Some(&name))?;
        }
        if let Some(proxy) = proxy {
            builder = builder.proxy(Proxy::all(proxy)?);
        }
        let retries = variable("VAULT_MAX_RETRIES").map_or(Ok(2), |count| count.parse());
        Ok(Self {
            address,
            url,
            http: builder.default_headers(headers).build()?,
            retries: retries.map_err(|_| "`VAULT_MAX_RETRIES` must be a number")?,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        })
    }

    /// Requests `path` below `/v1/`, and returns the status and the body of the answer.
    pub fn get(&self, path: &[&str]) -> Result<(u16, Json), String> {
        let mut retries_left = self.retries;
        loop {
            match self.runtime.block_on(self.request(path)) {
                // As for Vault's own client, these are worth a retry: a standby that lags, a rate limit, an election.
                Ok((412 | 429 | 500 | 502..=599, _)) if retries_left > 0 => {
                    retries_left -= 1;
                    std::thread::sleep(RETRY_DELAY);
                }
                Ok(answer) => return Ok(answer),
                Err(error) => {
                    return Err(format!("cannot reach Vault at {}: {}", self.address, reason(&*error)));
                }
            }
        }
    }

    /// Sends one `GET` for `path` below `/v1`, and returns the status and the body.
    async fn request(&self, path: &[&str]) -> Result<(u16, Json)> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .map_err(|()| "that is not an HTTP address")?
            .pop_if_empty()
            .push("v1")
            .extend(path);
        let response = self.http.get(url).send().await?;
        let status = response.status().as_u16();
        match serde_json::from_slice(&response.bytes().await?) {
            Err(_) if status == 200 => Err("its answer is not JSON".into()),
            body => Ok((status, body.unwrap_or_default())),
        }
    }
}

/// The message of the innermost cause of `error`.
fn reason(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the environment variable `name` is true. It takes the words that Go takes for a bool, and no other.
fn is_on(name: &str) -> Result<bool> {
    match variable(name).as_deref() {
        Some("1" | "t" | "T" | "true" | "True" | "TRUE") => Ok(true),
        Some("0" | "f" | "F" | "false" | "False" | "FALSE") | None => Ok(false),
        Some(_) => Err(format!("`{name}` must be `true` or `false`").into()),
    }
}

fn read(path: impl AsRef<Path>) -> Result<Vec<u8>> {
    Ok(std::fs::read(&path).map_err(|cause| format!("cannot read {}: {cause}", path.as_ref().display()))?)
}

fn timeout() -> Result<Duration> {
    let Some(text) = variable("VAULT_CLIENT_TIMEOUT") else { return Ok(TIMEOUT) };
    let given = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(&text));
    let given = given.map_err(|_| "`VAULT_CLIENT_TIMEOUT` must be a duration")?;
    Ok(if given.is_zero() { TIMEOUT } else { given })
}

/// The policy for redirects. A standby sends clients on to the active server, but the token must not go from TLS to
/// plain text.
fn redirects() -> Result<redirect::Policy> {
    let most = if is_on("VAULT_DISABLE_REDIRECTS")? { 0 } else { 5 };
    Ok(redirect::Policy::custom(move |attempt| {
        let downgrade =
            attempt.url().scheme() != "https" && attempt.previous().iter().any(|url| url.scheme() == "https");
        if downgrade || attempt.previous().len() > most { attempt.stop() } else { attempt.follow() }
    }))
}

/// The headers of every request: those of `VAULT_HEADERS`, the token, the namespace and so on.
fn headers() -> Result<HeaderMap> {
    let extra = variable("VAULT_HEADERS").map(|json| serde_json::from_str::<BTreeMap<String, String>>(&json));
    let extra = extra.transpose().map_err(|_| "`VAULT_HEADERS` must be a JSON object of strings")?;
    let mut headers = HeaderMap::new();
    for (name, value) in extra.into_iter().flatten() {
        let name: HeaderName = name.parse()?;
        if name.as_str().starts_with("x-vault-") {
            return Err(format!("`VAULT_HEADERS` cannot set {name}").into());
        }
        headers.insert(name, value.parse()?);
    }
    let own = [
        ("x-vault-token", token()?),
        ("x-vault-namespace", variable("VAULT_NAMESPACE")),
        ("x-vault-mfa", variable("VAULT_MFA")),
        // An agent may insist on it.
        ("x-vault-request", Some("true".into())),
    ];
    for (name, value) in own {
        if let Some(value) = value {
            headers.insert(name, value.trim().parse()?);
        }
    }
    Ok(headers)
}

/// The token from `VAULT_TOKEN`, the token helper or `~/.vault-token`, or `None` to leave it to an agent that has its
/// own.
fn token() -> Result<Option<String>> {
    if let Some(token) = variable("VAULT_TOKEN") {
        return Ok(Some(token));
    }
    let home = std::env::home_dir().unwrap_or_default();
    let saved = match token_helper(&home)? {
        Some(helper) => {
            let answer = process::ask(process::command(&helper, Path::new(".")).arg("get"))?;
            if !answer.status.success() {
                let said = String::from_utf8_lossy(&answer.stderr);
                return Err(format!("the token helper {helper} failed: {}", said.trim()).into());
            }
            answer.stdout
        }
        None => std::fs::read(home.join(".vault-token")).unwrap_or_default(),
    };
    match String::from_utf8(saved)?.trim() {
        "" if variable("VAULT_AGENT_ADDR").is_some() => Ok(None),
        "" => Err("set `VAULT_TOKEN`, or run `vault login`".into()),
        token => Ok(Some(token.to_owned())),
    }
}

/// The program that Vault's configuration file names as its `token_helper`, if any.
fn token_helper(home: &Path) -> Result<Option<String>> {
    let file = variable("VAULT_CONFIG_PATH").map_or_else(|| home.join(".vault"), PathBuf::from);
    if !file.is_file() {
        return Ok(None);
    }
    let body = syntax::parse_file(&file.display().to_string(), read(&file)?)?;
    let Some(helper) = body.attribute("token_helper") else { return Ok(None) };
    let program = helper.value.as_str().ok_or_else(|| format!("{}: expected a string", helper.value.span))?;
    Ok((!program.is_empty()).then(|| program.to_owned()))
}

/// Applies the environment's authorities, client certificate and `VAULT_SKIP_VERIFY` to `builder`.
fn with_tls(mut builder: ClientBuilder) -> Result<ClientBuilder> {
    if let Some((name, bundle)) = authorities()? {
        let certificates = Certificate::from_pem_bundle(&bundle).unwrap_or_default();
        if certificates.is_empty() {
            return Err(format!("`{name}` leads to no certificate in PEM format").into());
        }
        builder = builder.tls_certs_only(certificates);
    }
    match (variable("VAULT_CLIENT_CERT"), variable("VAULT_CLIENT_KEY")) {
        (Some(certificate), Some(key)) => {
            let identity = Identity::from_pem(&[read(certificate)?, read(key)?].join(&b'\n'));
            let invalid =
                "`VAULT_CLIENT_CERT` and `VAULT_CLIENT_KEY` must be a certificate and its key, in PEM format";
            builder = builder.identity(identity.map_err(|_| invalid)?);
        }
        (None, None) => {}
        _ => return Err("`VAULT_CLIENT_CERT` and `VAULT_CLIENT_KEY` must be set together".into()),
    }
    Ok(builder.tls_danger_accept_invalid_certs(is_on("VAULT_SKIP_VERIFY")?))
}

/// The authorities to trust in place of the system's, with the variable that names them.
fn authorities() -> Result<Option<(&'static str, Vec<u8>)>> {
    if let Some(file) = variable("VAULT_CACERT") {
        return Ok(Some(("VAULT_CACERT", read(file)?)));
    }
    if let Some(text) = variable("VAULT_CACERT_BYTES") {
        return Ok(Some(("VAULT_CACERT_BYTES", text.into())));
    }
    let Some(dir) = variable("VAULT_CAPATH") else { return Ok(None) };
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(dir) {
        let path = entry.map_err(|cause| format!("cannot read `VAULT_CAPATH`: {cause}"))?.into_path();
        if path.is_file() {
            files.push(read(path)?);
        }
    }
    Ok(Some(("VAULT_CAPATH", files.join(&b'\n'))))
}
