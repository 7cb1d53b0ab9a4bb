//! Tests that the diff misses nothing, and pairs the entries of lists as a reader would.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{EditKind, PathStep, ValueEdit, diff};
use crate::analysis::terraform::PlanValue;
use crate::deploy::review::tests::{
    forms_for_people, plan_of, random_value, review_of, stack_of, update, value,
};

/// `old` after `edits`, whose paths all lead to it in their first `depth` steps.
fn applied(old: &PlanValue, edits: &[&ValueEdit], depth: usize) -> PlanValue {
    let inner: Vec<_> = edits.iter().copied().filter(|edit| edit.path.len() > depth).collect();
    if let Some(own) = edits.iter().find(|edit| edit.path.len() == depth && edit.kind != EditKind::Move) {
        assert!(inner.is_empty() && own.before == *old);
        return own.after.clone();
    }
    match old {
        _ if inner.is_empty() => old.clone(),
        PlanValue::String(text) => {
            applied(&PlanValue::from_document(text).unwrap(), &inner, depth + 1).to_string().as_str().into()
        }
        PlanValue::Object(entries) => applied_to_object(entries.clone(), &inner, depth),
        PlanValue::List(items) => applied_to_list(items, &inner, depth),
        _ => panic!("{old} has no parts"),
    }
}

fn applied_to_object(
    mut entries: BTreeMap<String, PlanValue>,
    edits: &[&ValueEdit],
    depth: usize,
) -> PlanValue {
    for same in edits.chunk_by(|one, other| one.path[depth] == other.path[depth]) {
        let PathStep::Key(key) = &same[0].path[depth] else { panic!("an object has keys") };
        let new = applied(&entries.remove(key).unwrap_or_default(), same, depth + 1);
        if !(same[0].kind == EditKind::Remove && same[0].path.len() == depth + 1) {
            entries.insert(key.clone(), new);
        }
    }
    PlanValue::Object(entries)
}

/// `items` after `edits`. Only what is added or said to move is put at an index. All else keeps its order.
fn applied_to_list(items: &[PlanValue], edits: &[&ValueEdit], depth: usize) -> PlanValue {
    let mut staying: Vec<_> = items.iter().cloned().map(Some).collect();
    let mut placed = BTreeMap::new();
    for same in edits.chunk_by(|one, other| one.path[depth] == other.path[depth]) {
        let PathStep::Entry { old, new, .. } = same[0].path[depth] else { panic!("a list has entries") };
        let is_moved = same[0].kind == EditKind::Move && same[0].path.len() == depth + 1;
        let entry = applied(&old.and_then(|old| staying[old].take()).unwrap_or_default(), same, depth + 1);
        match (old, new) {
            (Some(old), Some(_)) if !is_moved => staying[old] = Some(entry),
            (_, Some(new)) => _ = placed.insert(new, entry),
            (_, None) => {}
        }
    }
    let mut items: Vec<_> = staying.into_iter().flatten().collect();
    for (index, entry) in placed {
        items.insert(index, entry);
    }
    PlanValue::List(items)
}

/// `old` with a few parts added, removed, swapped or replaced.
fn mutated(random: &mut fastrand::Rng, old: &Value, leaves: &[Value]) -> Value {
    match old {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| mutated(random, item, leaves)).collect();
            let length = items.len();
            match random.u8(..6) {
                0 => items.insert(random.usize(..=length), random_value(random, 2, leaves)),
                1 if length > 0 => _ = items.remove(random.usize(..length)),
                2 if length > 0 => items.swap(random.usize(..length), random.usize(..length)),
                _ => {}
            }
            items.into()
        }
        Value::Object(entries) => {
            let mut entries = entries.clone();
            entries.retain(|_, _| random.u8(..12) > 0);
            for value in entries.values_mut() {
                *value = mutated(random, value, leaves);
            }
            if random.u8(..8) == 0 {
                entries.insert("new".to_owned(), random_value(random, 2, leaves));
            }
            entries.into()
        }
        Value::String(text) if text.starts_with('{') => {
            mutated(random, &serde_json::from_str(text).unwrap(), leaves).to_string().into()
        }
        _ if random.u8(..8) == 0 => random_value(random, 3, leaves),
        _ => old.clone(),
    }
}

fn sorted(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(sorted).collect(),
        Value::Object(entries) => {
            let entries: BTreeMap<_, _> =
                entries.iter().map(|(key, value)| (key.clone(), sorted(value))).collect();
            Value::Object(entries.into_iter().collect())
        }
        Value::String(text) if text.starts_with('{') => {
            sorted(&serde_json::from_str(text).unwrap()).to_string().into()
        }
        _ => value.clone(),
    }
}

#[test]
fn the_diff_applied_to_the_old_value_gives_the_new_one() {
    let long = "a rather long string, so that its list is not shown whole";
    let leaves =
        [json!(null), json!(true), json!(1), json!(2), json!("x"), json!("y"), json!(long), json!("a\nb\n")];
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let old = sorted(&random_value(&mut random, 0, &leaves));
        let new = if seed % 4 == 0 {
            random_value(&mut random, 0, &leaves)
        } else {
            mutated(&mut random, &old, &leaves)
        };
        let old = value(&old);
        let new = value(&sorted(&new));
        let edits = diff(&old, &new, &|_| true);
        assert_eq!(edits.is_empty(), old == new, "seed {seed}");
        assert_eq!(applied(&old, &edits.iter().collect::<Vec<_>>(), 0), new, "seed {seed}: {edits:#?}");
    }
}

#[test]
fn every_leaf_that_comes_or_goes_is_in_text_markdown_and_html() {
    let token = regex::Regex::new(r"leaf\d{5}|7\d{5}").unwrap();
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let leaf = |number: usize| match number % 5 {
            0 => json!(700_000 + number),
            1 => json!(format!("{}leaf{number:05}\nlast line\n", "the same line\n".repeat(30))),
            2 => json!(format!("{} leaf{number:05} and so on", "the same words ".repeat(40))),
            _ => json!(format!("leaf{number:05}")),
        };
        let leaves: Vec<_> = (0..200).map(leaf).collect();
        let old = json!({ "v": random_value(&mut random, 0, &leaves[..100]) });
        let new = json!({ "v": mutated(&mut random, &old["v"], &leaves[100..]) });
        let old_text = old.to_string();
        let new_text = new.to_string();
        let forms = forms_for_people(&review_of(vec![stack_of("/a", &plan_of(&[update(old, new)]))]));
        for found in token.find_iter(&old_text).chain(token.find_iter(&new_text)).map(|found| found.as_str())
        {
            if old_text.matches(found).count() != new_text.matches(found).count() {
                for form in &forms {
                    assert!(form.contains(found), "seed {seed}: {found} in {form}");
                }
            }
        }
    }
}

fn kinds(old: Value, new: Value) -> Vec<EditKind> {
    diff(&value(&old), &value(&new), &|_| true).iter().map(|edit| edit.kind).collect()
}

#[test]
fn one_added_rule_is_one_added_rule_wherever_it_stands() {
    let rule = |port: usize| json!({ "from_port": port, "to_port": port, "protocol": "tcp", "cidr": ["10.0.0.0/8"] });
    let rules: Vec<_> = (0..6).map(rule).collect();
    for place in 0..=rules.len() {
        let mut more = rules.clone();
        more.insert(place, rule(22));
        assert_eq!(kinds(json!(rules), json!(more)), [EditKind::Add]);
        assert_eq!(kinds(json!(more), json!(rules)), [EditKind::Remove]);
    }
}

#[test]
fn an_entry_never_turns_into_one_with_another_name() {
    let statement =
        |sid: &str, effect: &str| json!([{ "Sid": sid, "Effect": effect, "Action": ["a", "b", "c", "d"] }]);
    assert_eq!(
        kinds(statement("NoKeys", "Deny"), statement("Keys", "Allow")),
        [EditKind::Remove, EditKind::Add]
    );
    assert_eq!(kinds(statement("Keys", "Deny"), statement("Keys", "Allow")), [EditKind::Change]);
}

#[test]
fn json_with_a_repeated_key_is_compared_as_text() {
    let old = value(&json!(r#"{"Effect":"Deny"}"#));
    let new = value(&json!(r#"{"Effect":"Allow","Effect":"Deny","n":1}"#));
    assert_eq!(diff(&old, &new, &|_| true)[0].after, new);
}
