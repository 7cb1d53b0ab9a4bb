//! Fuzzing by mutation: a valid sample is damaged at random, and given to a reader that must not panic.
//!
//! `cargo test` tries a few hundred seeds. `TERRACE_FUZZ_SECONDS=600` goes on until that time is up, and then also
//! fails for an input that takes seconds. `TERRACE_FUZZ_SEED` tries that one seed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use fastrand::Rng;
use regex::Regex;
use serde_json::{Value, json};

const USUAL_SEEDS: u64 = 300;
const TOO_SLOW: Duration = Duration::from_secs(10);

/// The number in an environment variable, if that is set.
fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().expect("the setting is a number"))
}

/// Calls `read` with one generator for each seed. `read` returns whether the reader has accepted its input.
pub(crate) fn fuzz(read: impl Fn(&mut Rng) -> bool) {
    if let Some(seed) = setting("TERRACE_FUZZ_SEED") {
        read(&mut Rng::with_seed(seed));
        return;
    }
    let end = setting("TERRACE_FUZZ_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let mut tried = 0;
    let mut accepted = 0;
    let mut failing_seeds = Vec::new();
    while end.map_or(tried < USUAL_SEEDS, |end| Instant::now() < end) && failing_seeds.len() < 20 {
        let start = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| read(&mut Rng::with_seed(tried))));
        if outcome.is_err() || (end.is_some() && start.elapsed() > TOO_SLOW) {
            failing_seeds.push(tried);
        }
        accepted += u64::from(outcome.unwrap_or(false));
        tried += 1;
    }
    println!("{accepted} of {tried} inputs were accepted");
    assert_eq!(failing_seeds, [0; 0], "the reader panics or is slow for these seeds");
    assert!(accepted > 0 && accepted < tried, "the inputs must reach both the reader's work and its errors");
}

/// Texts that readers tend to get wrong.
const AWKWARD_TEXTS: &[&str] = &[
    "",
    " ",
    ".",
    "..",
    "/",
    "//",
    "../../../..",
    "*",
    "**/{a,b}",
    "@",
    "a@b@c",
    "[",
    "[\"",
    "a[\"é",
    "a.b[0].",
    "\n",
    "é\u{301}😀",
    "\u{202e}\u{1b}[2J",
    "\0",
    "${",
    "%{",
    "\\",
    "{\"a\":",
    "[[1]]",
    "QUJD",
    "a://b:c@d",
    "-1",
    "1e999",
    "18446744073709551615",
    "0/0",
    "1/18446744073709551615",
    "$2b$31$",
];

/// Replaces, repeats, swaps or removes a few parts of a document, which stays valid JSON.
pub(crate) fn mutated_json(sample: &Value, random: &mut Rng) -> Value {
    let mut document = sample.clone();
    for _ in 0..random.usize(1..5) {
        let mut pointers = Vec::new();
        collect_pointers(&document, "", &mut pointers);
        let target = random.choice(&pointers).expect("the document itself is one");
        let other =
            document.pointer(random.choice(&pointers).expect("as above")).cloned().unwrap_or_default();
        if let Some(part) = document.pointer_mut(target) {
            mutate_part(part, other, random);
        }
    }
    document
}

/// Collects a JSON pointer to `value`, which is at `pointer`, and to each of its parts.
fn collect_pointers(value: &Value, pointer: &str, pointers: &mut Vec<String>) {
    pointers.push(pointer.to_owned());
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        collect_pointers(item, &format!("{pointer}/{at}"), pointers);
    }
    for (key, entry) in value.as_object().into_iter().flatten() {
        collect_pointers(
            entry,
            &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")),
            pointers,
        );
    }
}

/// Damages one part of a document, maybe with `other`, which is another part. Most mutations keep the part's type, so
/// that they get past the parser.
fn mutate_part(part: &mut Value, other: Value, random: &mut Rng) {
    let awkward = random.choice(AWKWARD_TEXTS).expect("there are some");
    match (random.u8(0..8), &mut *part) {
        (0, _) => *part = other,
        (1, _) => {
            *part = [json!(null), json!(true), json!([]), json!({}), json!([part])][random.usize(..5)].take()
        }
        (2, Value::String(text)) => *text = other.as_str().unwrap_or(awkward).to_owned(),
        (3, Value::String(text)) => *text = mutated_text(text, random),
        (4, Value::String(text)) => *text = text.repeat(random.usize(..40)),
        (_, Value::String(text)) => *text = (*awkward).to_owned(),
        (_, Value::Bool(is_set)) => *is_set = !*is_set,
        (_, Value::Number(_)) => *part = json!([0, 1, 2, 1 << 31, u64::MAX - 1, u64::MAX][random.usize(..6)]),
        (2..5, Value::Array(items)) if !items.is_empty() => _ = items.remove(random.usize(..items.len())),
        (5, Value::Array(items)) => random.shuffle(items),
        (_, Value::Array(items)) => items.extend(random.choice(items.clone()).or(Some(other))),
        (2..5, Value::Object(entries)) => entries.retain(|_, _| random.u8(..4) > 0),
        (_, Value::Object(entries)) => _ = entries.insert((*awkward).to_owned(), other),
        (_, Value::Null) => *part = other,
    }
}

/// Replaces, repeats or removes a few words or lines of HCL or YAML.
pub(crate) fn mutated_text(sample: &str, random: &mut Rng) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""[^"\n]*"|[\w.-]+|\n *|(?s:.)"#).unwrap());
    const VALUES: &[&str] =
        &["null", "true", "0", "-1", "1e999", "[]", "{}", "[null]", "&a x", "*a", "!hcl x"];
    let mut text = sample.to_owned();
    for _ in 0..random.usize(1..4) {
        let mut parts: Vec<String> = match random.u8(..4) {
            0 => text.split_inclusive('\n').map(str::to_owned).collect(),
            _ => WORD.find_iter(&text).map(|word| word.as_str().to_owned()).collect(),
        };
        // Spaces and punctuation are most of the parts, and changing one seldom gets past the parser.
        let words: Vec<usize> = (0..parts.len()).filter(|&at| parts[at].trim().len() > 1).collect();
        let (Some(&target), Some(&other)) = (random.choice(&words), random.choice(&words)) else { break };
        let awkward = random.choice(AWKWARD_TEXTS).expect("there are some");
        parts[target] = match random.u8(..10) {
            0 => String::new(),
            1 => parts[target].repeat(2),
            2 => (*awkward).to_owned(),
            3 | 4 => json!(awkward).to_string(),
            5 => (*random.choice(VALUES).expect("there are some")).to_owned(),
            6 => format!("[{}]", parts[target]),
            _ => parts[other].clone(),
        };
        text = parts.concat();
    }
    text
}

/// `files`, of which one or two are mutated.
pub(crate) fn mutated_files(files: &[(&'static str, &str)], random: &mut Rng) -> Vec<(&'static str, String)> {
    let mut files: Vec<_> = files.iter().map(|(name, text)| (*name, (*text).to_owned())).collect();
    for _ in 0..random.usize(1..3) {
        let chosen = random.usize(..files.len());
        files[chosen].1 = mutated_text(&files[chosen].1, random);
    }
    files
}
