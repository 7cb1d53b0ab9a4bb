//! Reads values from AWS Parameter Store and Secrets Manager, named as in `prod/db?key=password&stage=AWSPREVIOUS`.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use crate::cloud::store::{AwsApi, AwsService};
use crate::language::value::yaml::{self, Content};

/// A reader of AWS secrets, which logs in on first use.
#[derive(Default)]
pub(super) struct AwsSecrets {
    api: OnceCell<Result<AwsApi, String>>,
    /// The answer to each request so far, so that all keys of one secret come from the same version of it.
    answers: RefCell<FxHashMap<String, Result<Json, String>>>,
}

impl AwsSecrets {
    /// Reads a value from Parameter Store.
    pub fn parameter(&self, reference: &str) -> Result<String, String> {
        let (name, options) = parse(reference, &["key"])?;
        let request = json!({ "Name": name, "WithDecryption": true });
        let answer = self.call_once(AwsService::Parameters, "GetParameter", &request);
        let answer = answer.map_err(|cause| format!("cannot read the parameter {name}: {cause}"))?;
        let value = answer["Parameter"]["Value"].as_str();
        text_at_key(
            value.ok_or_else(|| format!("the parameter {name} has no value"))?,
            name,
            options.get("key"),
        )
    }

    /// Reads a value from Secrets Manager.
    pub fn secret(&self, reference: &str) -> Result<String, String> {
        let (name, options) = parse(reference, &["key", "stage", "version"])?;
        let request = match (options.get("stage"), options.get("version")) {
            (Some(stage), _) => json!({ "SecretId": name, "VersionStage": stage }),
            (None, Some(version)) => json!({ "SecretId": name, "VersionId": version }),
            (None, None) => json!({ "SecretId": name }),
        };
        let answer = self.call_once(AwsService::Secrets, "GetSecretValue", &request);
        let answer = answer.map_err(|cause| format!("cannot read the secret {name}: {cause}"))?;
        let value = answer["SecretString"].as_str();
        text_at_key(value.ok_or_else(|| format!("the secret {name} is not text"))?, name, options.get("key"))
    }

    fn call_once(&self, service: AwsService, action: &str, request: &Json) -> Result<Json, String> {
        let api = self.api.get_or_init(connect).as_ref()?;
        let mut answers = self.answers.borrow_mut();
        answers.entry(request.to_string()).or_insert_with(|| api.call(service, action, request)).clone()
    }
}

fn connect() -> Result<AwsApi, String> {
    // spruce would assume that role, so going on without it would read as someone else.
    if std::env::var_os("AWS_ROLE").is_some_and(|role| !role.is_empty()) {
        return Err("`AWS_ROLE` is not supported; unset it, and use a profile with `role_arn`".to_owned());
    }
    AwsApi::from_environment()
}

/// Splits a reference into its name and its options that have a value. An option that is not `known` is an error.
fn parse<'r>(reference: &'r str, known: &[&str]) -> Result<(&'r str, BTreeMap<String, String>), String> {
    let (name, query) = reference.split_once('?').unwrap_or((reference, ""));
    if name.is_empty() {
        return Err(format!("{reference:?} names nothing to read"));
    }
    let mut options: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    if let Some(unknown) = options.keys().find(|option| !known.contains(&option.as_str())) {
        return Err(format!(
            "{reference:?} has the option `{unknown}`, but can have only `{}`",
            known.join("`, `")
        ));
    }
    options.retain(|_, value| !value.is_empty());
    Ok((name, options))
}

/// The text at `key` in the JSON or YAML map `value`, or all of `value` if there is no key. No error shows any part of
/// the value.
fn text_at_key(value: &str, name: &str, key: Option<&String>) -> Result<String, String> {
    let Some(key) = key else { return Ok(value.to_owned()) };
    let no_key = || format!("{name} has no key `{key}`");
    let no_scalar = || format!("`{key}` in {name} is not a string, number or boolean");
    // JSON's escapes for characters past U+FFFF are not YAML.
    if let Ok(object) = serde_json::from_str::<BTreeMap<String, &serde_json::value::RawValue>>(value) {
        let written = object.get(key).ok_or_else(no_key)?.get();
        return match serde_json::from_str(written) {
            Ok(Json::String(text)) => Ok(text),
            Ok(Json::Bool(_) | Json::Number(_)) => Ok(written.to_owned()),
            _ => Err(no_scalar()),
        };
    }
    let documents = yaml::parse(value).unwrap_or_default();
    let Some(Content::Mapping(pairs)) = documents.first().map(|root| &root.content) else {
        return Err(format!("{name} is not a JSON or YAML map, so it has no key `{key}`"));
    };
    let found =
        pairs.iter().rfind(|(own, _)| matches!(&own.content, Content::Scalar(text, _) if text == key));
    match &found.ok_or_else(no_key)?.1.content {
        Content::Scalar(text, _) => Ok(text.to_string()),
        _ => Err(no_scalar()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gives_the_text_that_was_stored() {
        let at = |value: &str| text_at_key(value, "s", Some(&"k".to_owned())).unwrap_or_else(|error| error);
        assert_eq!(at(r#"{"k": "a\ud83d\ude00\/"}"#), "a\u{1f600}/");
        assert_eq!(at(r#"{"k": 123456789012345678901234567890}"#), "123456789012345678901234567890");
        assert_eq!(at("k: 0123\nother: x"), "0123");
        assert_eq!(at(r#"{"k": null}"#), "`k` in s is not a string, number or boolean");
        assert_eq!(at("other: hunter2"), "s has no key `k`");
        assert_eq!(at("{hunter2"), "s is not a JSON or YAML map, so it has no key `k`");
    }
}
