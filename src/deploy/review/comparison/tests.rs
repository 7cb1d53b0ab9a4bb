//! Tests which later plans are within a review, and which are refused.

use serde_json::{Value, json};

use super::{Tolerance, differences};
use crate::analysis::terraform::{Plan, Secrets};
use crate::deploy::review::tests::{masked, plan, plan_of, random_value, resource, update, with};
use crate::deploy::review::{ChangeHasher, PlanKind, RawChanges, Volatile};

const EXACT: Tolerance = Tolerance { is_retry: false, is_preview: false };
const RETRY: Tolerance = Tolerance { is_retry: true, is_preview: false };
const PREVIEW: Tolerance = Tolerance { is_retry: false, is_preview: true };

/// The differences between two plans. The apply knows no secret, as when they were all another stack's.
fn differences_of(reviewed: &Plan, now: &Plan, tolerance: Tolerance, volatile: &Volatile) -> Vec<String> {
    let hasher = ChangeHasher::default();
    let now = RawChanges::of(now, PlanKind::Normal);
    differences(&masked(reviewed, &hasher, volatile), &now, &tolerance, &Secrets::default(), &hasher)
}

fn is_within(reviewed: &[Value], now: &[Value], tolerance: Tolerance) -> bool {
    differences_of(&plan_of(reviewed), &plan_of(now), tolerance, &Volatile::default()).is_empty()
}

fn one_is_within(reviewed: &Value, now: &Value, tolerance: Tolerance) -> bool {
    is_within(std::slice::from_ref(reviewed), std::slice::from_ref(now), tolerance)
}

/// A resource that does not change, and makes `secret` known.
fn holder(secret: &str) -> Value {
    with(resource("a.holder", "no-op", json!(secret), json!(secret)), "change.before_sensitive", json!(true))
}

fn with_unknown(resource: Value, marks: Value) -> Value {
    with(resource, "change.after_unknown", marks)
}

fn creation(size: u8) -> Value {
    with_unknown(resource("a.b", "create", Value::Null, json!({ "size": size })), json!({ "id": true }))
}

fn replacement(id: &str, size: u8) -> Value {
    let change = resource("a.b", "delete,create", json!({ "id": id, "size": 0 }), json!({ "size": size }));
    with_unknown(change, json!({ "id": true }))
}

fn tainted(resource: Value) -> Value {
    with(resource, "action_reason", json!("replace_because_tainted"))
}

fn deposed() -> Value {
    with(resource("a.b", "delete", json!({ "id": "old" }), Value::Null), "deposed", json!("0a1b2c3d"))
}

#[test]
fn a_plan_is_accepted_exactly_if_its_values_are_the_reviewed_ones() {
    let leaves =
        [json!(null), json!(1), json!("text"), json!("a secret one"), json!("has a secret one in it")];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let [before, after, other] = [(); 3].map(|()| random_value(&mut random, 0, &leaves));
        let reviewed = [holder("a secret one"), update(before.clone(), after.clone())];
        assert!(is_within(&reviewed, &reviewed, EXACT));
        for tolerance in [EXACT, RETRY, PREVIEW] {
            let other_end = [update(before.clone(), other.clone())];
            assert_eq!(is_within(&reviewed, &other_end, tolerance), after == other, "{after} {other}");
            let other_start = [update(other.clone(), after.clone())];
            assert_eq!(is_within(&reviewed, &other_start, tolerance), before == other || tolerance.is_retry);
        }
    }
}

#[test]
fn numbers_are_compared_to_their_last_digit() {
    let plan = |number: &str| -> Plan {
        let change =
            update(json!({ "n": 1 }), json!({ "n": "NUMBER" })).to_string().replace("\"NUMBER\"", number);
        serde_json::from_str(&format!(r#"{{"format_version":"1.2","resource_changes":[{change}]}}"#)).unwrap()
    };
    let lines = differences_of(
        &plan("108234567890123456781"),
        &plan("108234567890123456782"),
        EXACT,
        &Volatile::default(),
    );
    insta::assert_snapshot!(lines.join("\n"), @r#"
    reviewed:
      ~ a.b
          ~ n = 1 -> 108234567890123456781
    now:
      ~ a.b
          ~ n = 1 -> 108234567890123456782
    if such a value is new in every plan, say so in terrace.hcl: terraform { volatile = ["a.b:n"] }
    "#);
}

#[test]
fn what_was_unknown_may_become_anything_but_not_the_other_way() {
    let known = |size: u8| resource("a.b", "create", Value::Null, json!({ "size": size, "id": "x" }));
    assert!(one_is_within(&creation(1), &known(1), EXACT));
    assert!(!one_is_within(&creation(1), &known(2), EXACT));
    assert!(!one_is_within(&known(1), &creation(1), EXACT));
}

#[test]
fn a_missing_change_is_a_difference_even_if_all_are_missing() {
    assert!(!is_within(&[creation(1)], &[], EXACT));
    assert!(!is_within(&[creation(1)], &[], PREVIEW));
    assert!(is_within(&[creation(1)], &[], RETRY));
    assert!(!is_within(&[], &[creation(1)], RETRY));
}

#[test]
fn a_retry_finishes_what_was_approved_and_nothing_else() {
    let reviewed = replacement("old", 1);
    for (reviewed, now, is_accepted) in [
        (&creation(1), vec![tainted(replacement("new", 1))], true),
        (&reviewed, vec![creation(1)], true),
        (&reviewed, vec![deposed()], true),
        (&reviewed, vec![tainted(replacement("new", 1)), deposed()], true),
        (&creation(1), vec![tainted(replacement("new", 2))], false),
        (&creation(1), vec![replacement("new", 1)], false),
        (&reviewed, vec![creation(2)], false),
        (&reviewed, vec![replacement("new", 1)], false),
        (&reviewed, vec![resource("a.b", "delete", json!({ "id": "old", "size": 0 }), Value::Null)], false),
        (&update(json!({ "size": 0 }), json!({ "size": 1 })), vec![deposed()], false),
    ] {
        let reviewed = std::slice::from_ref(reviewed);
        assert_eq!(is_within(reviewed, &now, RETRY), is_accepted, "{reviewed:?} {now:?}");
        assert!(!is_within(reviewed, &now, EXACT));
    }
}

#[test]
fn a_retry_destroys_only_the_reviewed_object() {
    let deletion =
        |id: &str, state: &str| resource("a.b", "delete", json!({ "id": id, "state": state }), Value::Null);
    assert!(one_is_within(&deletion("1", "running"), &deletion("1", "stopping"), RETRY));
    assert!(!one_is_within(&deletion("1", "running"), &deletion("2", "running"), RETRY));
}

#[test]
fn a_retry_may_restore_an_output_but_not_make_a_resource_that_was_to_be_updated() {
    let updated = update(json!(1), json!(2));
    let created = resource("a.b", "create", Value::Null, json!(2));
    let as_output = |resource: &Value| plan(json!({ "output_changes": { "o": resource["change"] } }));
    assert_eq!(
        differences_of(&as_output(&updated), &as_output(&created), RETRY, &Volatile::default()),
        [""; 0]
    );
    assert!(!one_is_within(&updated, &created, RETRY));
}

#[test]
fn finishing_a_create_needs_no_consent() {
    let hasher = ChangeHasher::default();
    let needing = |reviewed: Value, tolerance: Tolerance| {
        let reviewed = masked(&plan_of(&[reviewed]), &hasher, &Volatile::default());
        let now = RawChanges::of(&plan_of(&[tainted(replacement("new", 1))]), PlanKind::Normal);
        now.needing_consent_beyond(&reviewed, &tolerance, &hasher)
    };
    assert_eq!(needing(creation(1), RETRY), [""; 0]);
    assert_eq!(needing(creation(1), EXACT), ["a.b"]);
    assert_eq!(needing(replacement("old", 1), RETRY), ["a.b"]);
}

#[test]
fn after_a_preview_less_may_happen_but_never_more() {
    let old = json!({ "id": "1", "subnet": "a", "size": 1, "note": "" });
    let replaced = |after: Value, unknown: Value| {
        let change = with_unknown(resource("a.b", "delete,create", old.clone(), after), unknown);
        with(change, "change.replace_paths", json!([["subnet"]]))
    };
    let feared = replaced(json!({ "size": 2, "note": null }), json!({ "id": true, "subnet": true }));
    let certain = replaced(json!({ "subnet": "b", "size": 2, "note": null }), json!({ "id": true }));
    let in_place =
        |size: u8| update(old.clone(), json!({ "id": "1", "subnet": "a", "size": size, "note": "" }));
    assert!(one_is_within(&feared, &certain, PREVIEW));
    assert!(one_is_within(&feared, &in_place(2), PREVIEW));
    assert!(one_is_within(&feared, &in_place(2), RETRY));
    assert!(is_within(std::slice::from_ref(&feared), &[], PREVIEW));
    assert!(!one_is_within(&feared, &in_place(3), PREVIEW));
    assert!(!one_is_within(&feared, &in_place(2), EXACT));
    assert!(!one_is_within(&certain, &in_place(2), PREVIEW));
    assert!(!is_within(std::slice::from_ref(&certain), &[], PREVIEW));

    let updated = with_unknown(
        update(old.clone(), json!({ "id": "1", "size": 2, "note": null })),
        json!({ "subnet": true }),
    );
    assert!(is_within(std::slice::from_ref(&updated), &[], PREVIEW));
    assert!(!one_is_within(&updated, &certain, PREVIEW));
}

#[test]
fn a_set_may_take_another_order_once_its_entries_are_known() {
    let created = |rules: Value| resource("a.b", "create", Value::Null, json!({ "rules": rules }));
    let reviewed = created(json!([{ "port": 1, "from": "x" }, { "port": 2, "from": "y" }, { "port": 3 }]));
    let reviewed = with_unknown(reviewed, json!({ "rules": [{}, {}, { "from": true }] }));
    let now = |ports: [u8; 3]| {
        created(
            ports
                .map(|port| json!({ "port": port, "from": (["", "x", "y", "z", "z"][port as usize]) }))
                .into(),
        )
    };
    assert!(one_is_within(&reviewed, &now([3, 1, 2]), PREVIEW));
    assert!(!one_is_within(&reviewed, &now([3, 2, 1]), PREVIEW));
    assert!(!one_is_within(&reviewed, &now([4, 1, 2]), PREVIEW));
    assert!(!one_is_within(&reviewed, &now([3, 1, 2]), EXACT));
}

#[test]
fn another_secret_is_refused_without_being_shown() {
    let login = |password: &str, size: u8| update(json!({}), json!({ "password": password, "size": size }));
    let reviewed = plan_of(&[holder("first-secret"), login("first-secret", 1)]);
    for tolerance in [EXACT, RETRY, PREVIEW] {
        for size in [1, 2] {
            let lines = differences_of(
                &reviewed,
                &plan_of(&[login("other-secret", size)]),
                tolerance,
                &Volatile::default(),
            );
            assert!(lines.concat().contains("password") && !lines.concat().contains("-secret"), "{lines:?}");
        }
    }
}

#[test]
fn changes_with_hidden_addresses_are_told_apart() {
    let user =
        |key: &str| resource(&format!("a.b[\"administrator-{key}\"]"), "create", Value::Null, json!({}));
    let reviewed = [holder("administrator"), user("1"), user("2"), user("3")];
    assert!(is_within(&reviewed, &reviewed, EXACT));
    assert!(is_within(&reviewed, &[user("1"), user("3")], RETRY));
    assert!(!is_within(&reviewed, &[user("1"), user("3")], EXACT));
    for tolerance in [EXACT, RETRY] {
        let now = plan_of(&[user("1"), user("2"), user("4")]);
        let lines = differences_of(&plan_of(&reviewed), &now, tolerance, &Volatile::default());
        assert!(!lines.is_empty() && !lines.concat().contains("administrator"), "{lines:?}");
    }
}

#[test]
fn an_action_runs_only_with_the_reviewed_settings_and_as_often() {
    let running = |commands: &[&str]| {
        let trigger = json!({ "triggering_resource_address": "a.b", "action_trigger_event": "AfterCreate" });
        let run = |command| json!({ "address": "action.x.y", "config_values": { "command": command }, "lifecycle_action_trigger": trigger });
        plan(json!({ "action_invocations": commands.iter().map(run).collect::<Vec<_>>() }))
    };
    let is_accepted = |now: &[&str]| {
        differences_of(&running(&["true"]), &running(now), EXACT, &Volatile::default()).is_empty()
    };
    assert!(is_accepted(&["true"]));
    assert!(!is_accepted(&["wipe"]) && !is_accepted(&["true", "true"]) && !is_accepted(&[]));
}

#[test]
fn a_data_source_that_is_read_during_the_apply_keeps_its_arguments() {
    let read = |action: &str| {
        with(resource("data.a.b", "read", Value::Null, json!({ "action": action })), "mode", json!("data"))
    };
    let reviewed = [creation(1), read("s3:GetObject")];
    assert!(is_within(&reviewed, &reviewed, EXACT));
    assert!(is_within(&reviewed, &[creation(1)], EXACT) && is_within(&[creation(1)], &reviewed, EXACT));
    assert!(!is_within(&reviewed, &[creation(1), read("s3:*")], EXACT));
}

#[test]
fn only_a_volatile_attribute_may_differ() {
    let volatile = Volatile::parse(&["a.*:input.at".to_owned()]).unwrap();
    let at = |time: u8, size: u8| {
        plan_of(&[update(json!({ "input": { "at": 0 } }), json!({ "input": { "at": time, "size": size } }))])
    };
    assert_eq!(differences_of(&at(1, 1), &at(2, 1), EXACT, &volatile), [""; 0]);
    assert_ne!(differences_of(&at(1, 1), &at(2, 2), EXACT, &volatile), [""; 0]);
    let refusal = differences_of(&at(1, 1), &at(2, 1), EXACT, &Volatile::default());
    assert!(refusal.concat().contains(r#"volatile = ["a.b:input.at"]"#), "{refusal:?}");
    let attributes = &masked(&at(1, 1), &ChangeHasher::default(), &volatile).resources[0].attributes;
    assert!(attributes[0].volatile && !attributes[1].volatile);
    for entry in ["a.b", ":x", "a.b:", "a.b:x..y"] {
        assert!(Volatile::parse(&[entry.to_owned()]).is_err(), "{entry}");
    }
}

#[test]
fn a_slow_hash_matches_only_its_text_and_its_hasher() {
    let hasher = ChangeHasher::default();
    let long = "x".repeat(200);
    let hash = hasher.slow_hash_text(&format!("{long}1"));
    assert!(hasher.matches(&hash, &format!("{long}1")));
    assert!(!hasher.matches(&hash, &format!("{long}2")));
    assert!(!ChangeHasher::default().matches(&hash, &format!("{long}1")));
    assert!(!hasher.matches("", "") && !hasher.matches("$2b$30$edited", ""));
    assert_ne!(hash, hasher.slow_hash_text(&format!("{long}1")));
}
