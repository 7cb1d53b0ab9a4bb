//! What the tests of a review share, and the tests of a review as a whole.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{
    ChangeHasher, Changes, PlanKind, RawChanges, Review, ShardFile, StackPlan, Status, Volatile, render,
};
use crate::analysis::terraform::{Plan, PlanValue, Secrets};

pub(super) fn value(json: &Value) -> PlanValue {
    serde_json::from_str(&json.to_string()).unwrap()
}

pub(super) fn plan(members: Value) -> Plan {
    serde_json::from_str(&members.to_string()).unwrap()
}

pub(super) fn plan_of(resources: &[Value]) -> Plan {
    plan(json!({ "resource_changes": resources }))
}

/// An entry of `resource_changes`. `actions` has commas between them.
pub(super) fn resource(address: &str, actions: &str, before: Value, after: Value) -> Value {
    let actions: Vec<_> = actions.split(',').collect();
    json!({ "address": address, "mode": "managed", "change": { "actions": actions, "before": before, "after": after } })
}

pub(super) fn update(before: Value, after: Value) -> Value {
    resource("a.b", "update", before, after)
}

/// `resource` with one more member, such as `action_reason` or `change.after_unknown`.
pub(super) fn with(mut resource: Value, path: &str, member: Value) -> Value {
    *path.split('.').fold(&mut resource, |value, key| &mut value[key]) = member;
    resource
}

pub(crate) fn masked(plan: &Plan, hasher: &ChangeHasher, volatile: &Volatile) -> Changes {
    let mut secrets = Secrets::default();
    plan.add_secrets(&mut secrets);
    let changes = RawChanges::of(plan, PlanKind::Normal).mask(&secrets, hasher, volatile);
    serde_json::from_str(&serde_json::to_string(&changes).unwrap()).unwrap()
}

pub(crate) fn stack_of(name: &str, plan: &Plan) -> StackPlan {
    let changes = masked(plan, &ChangeHasher::default(), &Volatile::default());
    let status = if changes.is_empty() { Status::Unchanged } else { Status::Changed };
    StackPlan { stack: name.to_owned(), status, changes, ..StackPlan::default() }
}

pub(crate) fn review_of(stacks: Vec<StackPlan>) -> Review {
    let commit = "0".repeat(40).try_into().unwrap();
    let mut part = ShardFile::new("1/1".parse().unwrap(), String::new(), commit);
    part.stacks = stacks;
    Review::of(vec![part]).unwrap()
}

/// Text, Markdown, and the text of the HTML page.
pub(super) fn forms_for_people(review: &Review) -> [String; 3] {
    static TAGS: LazyLock<Regex> = LazyLock::new(|| Regex::new("<[^>]*>").unwrap());
    let page = TAGS.replace_all(&render::html(review), "").replace("&quot;", "\"");
    [render::text(review), render::markdown(review), page.replace("&lt;", "<").replace("&gt;", ">")]
}

pub(super) fn json_of(review: &Review) -> String {
    serde_json::to_string(&render::json(review)).unwrap()
}

/// All that is shown or stored.
pub(crate) fn every_form(review: &Review) -> Vec<String> {
    let stored = serde_json::to_string(&review.merged).unwrap();
    forms_for_people(review).into_iter().chain([json_of(review), stored]).collect()
}

/// Lists, objects and strings of JSON, with one of `leaves` at each end.
pub(super) fn random_value(random: &mut fastrand::Rng, depth: usize, leaves: &[Value]) -> Value {
    let several = |random: &mut fastrand::Rng| -> Vec<_> {
        (0..random.usize(..5)).map(|_| random_value(random, depth + 1, leaves)).collect()
    };
    let object = |values: Vec<Value>| {
        Value::Object(["a", "name", "c", "d e"].map(String::from).into_iter().zip(values).collect())
    };
    match if depth == 0 { 0 } else { random.usize(..2 + 3 * depth) } {
        0 | 1 => object(several(random)),
        2 | 3 => several(random).into(),
        4 => object(several(random)).to_string().into(),
        _ => leaves[random.usize(..leaves.len())].clone(),
    }
}

#[test]
fn no_spelling_of_a_secret_is_shown_or_stored() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let secret = "sesame \"open\" <&>";
    let script = BASE64_STANDARD.encode(format!("#!/bin/sh\nlogin '{secret}'\n"));
    let leaves = [
        json!(secret),
        json!(format!("before {secret} after")),
        json!(format!("one\n{secret}\nthree")),
        json!(r#"{"login":"sesame \"open\" \u003c\u0026\u003e"}"#),
        json!("https://host/?q=sesame+%22open%22+%3C%26%3E"),
        json!(script),
        json!({ secret: 1 }),
        json!("plain"),
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..40 {
        let before = json!({ "v": random_value(&mut random, 0, &leaves) });
        let after = json!({ "v": random_value(&mut random, 0, &leaves) });
        let holder = resource("a.holder", "no-op", json!({ "key": secret }), json!({ "key": secret }));
        let holder = with(holder, "change.before_sensitive", json!({ "key": true }));
        let copy = resource(&format!("a.b[{}]", json!(secret)), "update", before, after);
        let review = review_of(vec![stack_of("/a", &plan_of(&[holder, copy]))]);
        for form in every_form(&review) {
            assert!(!form.contains("sesame") && !form.contains(&script[20..40]), "{form}");
        }
    }
}

#[test]
fn a_secret_that_is_a_document_is_not_opened_in_an_unmarked_copy() {
    let marked = |text: &str| json!({ "secret": text, "copy": text });
    let change = update(marked(r#"{"pin":"1111","n":1}"#), marked(r#"{"pin":"2222","n":1}"#));
    let change = with(change, "change.before_sensitive", json!({ "secret": true }));
    let change = with(change, "change.after_sensitive", json!({ "secret": true }));
    for form in every_form(&review_of(vec![stack_of("/a", &plan_of(&[change]))])) {
        assert!(!form.contains("pin\\") && !form.contains("copy.pin"), "{form}");
    }
}

#[test]
fn what_terrace_has_read_from_a_vault_is_hidden() {
    for read in [
        json!({ "type": "config-merger_result", "values": { "secrets": ["from-the-vault"] } }),
        json!({ "type": "external", "values": { "result": { "terrace_secrets": r#"["from-the-vault"]"# } } }),
    ] {
        let plan = plan(json!({
            "resource_changes": [update(json!({}), json!({ "login": "app:from-the-vault" }))],
            "prior_state": { "values": { "root_module": { "child_modules": [{ "resources": [read] }] } } },
        }));
        assert!(render::text(&review_of(vec![stack_of("/a", &plan)])).contains("\"app:(sensitive value)\""));
    }
}

#[test]
fn a_read_is_no_change_and_an_action_is_one() {
    let read = with(resource("data.a.b", "read", Value::Null, json!({})), "mode", "data".into());
    assert!(RawChanges::of(&plan_of(&[read]), PlanKind::Normal).is_empty());
    let invoked = plan(json!({ "action_invocations": [{ "address": "action.a.b" }] }));
    assert!(!RawChanges::of(&invoked, PlanKind::Normal).is_empty());
}

#[test]
fn what_destroys_or_is_not_understood_needs_consent() {
    let all =
        ["create", "update", "create,delete", "delete", "forget", "forget,create", "shred", "update,shred"];
    let plan = plan_of(&all.map(|actions| resource(actions, actions, json!({}), json!({}))));
    let expected = ["create,delete", "delete", "shred", "update,shred"];
    let now = RawChanges::of(&plan, PlanKind::Normal);
    assert_eq!(
        now.needing_consent_beyond(&Changes::default(), &Default::default(), &ChangeHasher::default()),
        expected
    );
    let changes = stack_of("/a", &plan).changes;
    assert_eq!(changes.needing_consent(), expected);
    assert_eq!(changes.addresses(), now.addresses());
}

#[test]
fn a_review_of_deeply_nested_values_can_be_read_back() {
    for depth in [40, 122, 5000] {
        let nested =
            |inner: &str| format!(r#"{{"v":{}{inner}{}}}"#, r#"{"k":"#.repeat(depth), "}".repeat(depth));
        let text = format!(
            r#"{{"format_version":"1.2","resource_changes":[{{"address":"a.b","mode":"managed",
            "change":{{"actions":["create"],"after":{},"after_unknown":{}}}}}]}}"#,
            nested("null"),
            nested("true")
        );
        let directory = tempfile::tempdir().unwrap();
        let review = review_of(vec![stack_of("/a", &serde_json::from_str(&text).unwrap())]);
        review.merged.write(directory.path()).unwrap();
        let read = Review::read(&[directory.path().to_owned()]).unwrap();
        assert!(render::text(&read).contains("(known after apply)"));
    }
}

fn released_review() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/released/c4ffd96/review")
}

#[test]
fn a_review_of_format_1_is_still_shown_whole() {
    let review = Review::read(&[released_review()]).unwrap();
    assert!(review.is_of_older_format() && !review_of(Vec::new()).is_of_older_format());
    insta::assert_snapshot!(render::text(&review), @r#"
    Destroyed or replaced
      -/+ terraform_data.server (forced by triggers_replace) in /stacks/database
      - module.old.terraform_data.it in /stacks/legacy
      -/+ terraform_data.queue (it is tainted) in /stacks/queue

    /stacks/database: 1 to update, 1 to replace, 1 to move, 1 in outputs
      -/+ terraform_data.server (forced by triggers_replace)
          ~ triggers_replace = "engine-15" -> "engine-16"  # forces replacement
            id = "8ceae1ef-6a69-9b65-fb72-d8e9f419c2ce" -> (known after apply)
      ~ terraform_data.login
          ~ input.password = (sensitive value) -> (sensitive value)
          ~ output = { password = (sensitive value), user = "shop" } -> (known after apply)
      ~ terraform_data.snapshot (moved from terraform_data.backup)
      + output server
          + value = (known after apply)

    /stacks/legacy: 1 to delete
      - module.old.terraform_data.it
          - id = "9f37144c-8477-b0ce-70a3-c68d4d796f40"

    /stacks/queue: 1 to replace
      -/+ terraform_data.queue (it is tainted)
            id = "5254e509-8c3c-891a-64b7-10c025143cb9" -> (known after apply)

    /stacks/firewall: 1 to update
      ~ terraform_data.rule
          ~ input = "10.1.0.0/16" -> "10.2.0.0/16"
          ~ output = "10.1.0.0/16" -> (known after apply)

    /stacks/search: 1 to create
      + terraform_data.replica
            known after apply: id

    /stacks/web@staging: 1 to update
      ~ terraform_data.web
          ~ input = "1 plain in staging" -> "2 plain in staging"
          ~ output = "1 plain in staging" -> (known after apply)

    Deferred
      /stacks/reports
        error: `outputs.server` is not defined
         --> stacks/reports/stack.tm.hcl:9:27
          |
        9 |   value         = outputs.server.value
          |                           ^^^^^^

    Notes
      /stacks/reports: it cannot be planned until /stacks/database has been applied

    Why
      /stacks/database, /stacks/web@staging: stack has other inputs than were applied at 0008c80428
      /stacks/firewall: stack reads the output `cidr` of /stacks/network, which an apply has changed since
      /stacks/legacy: stack is removed by the change to /stacks/legacy/stack.tm.hcl
      /stacks/queue: stack failed in its last apply
      /stacks/reports: stack has never been applied
      /stacks/search: stack has been applied in part

    stack                status     create  update  replace  delete  move  outputs
    /stacks/database     changed         -       1        1       -     1        1
    /stacks/firewall     changed         -       1        -       -     -        -
    /stacks/legacy       removed         -       -        -       1     -        -
    /stacks/queue        changed         -       -        1       -     -        -
    /stacks/reports      deferred        -       -        -       -     -        -
    /stacks/search       changed         1       -        -       -     -        -
    /stacks/web@staging  changed         -       1        -       -     -        -

    Stacks: 6 with changes, 1 unchanged, 1 deferred.
    Changes: 1 to create, 3 to update, 2 to replace, 1 to delete, 1 to move, 1 in outputs.
    Planned with: -lock-timeout=1m
    "#);
    for form in forms_for_people(&review).into_iter().chain([json_of(&review)]) {
        for stack in review.stacks() {
            assert!(form.contains(&stack.stack) || stack.status == Status::Unchanged, "{}", stack.stack);
            for change in stack.changes.resources.iter().chain(&stack.changes.outputs) {
                assert!(form.contains(&change.address), "{}", change.address);
            }
        }
        for text in
            ["engine-16", "10.2.0.0/16", "2 plain in staging", "terraform_data.backup", "outputs.server"]
        {
            assert!(form.contains(text), "{text} in {form}");
        }
    }
}
