//! Tests which spellings of a secret are hidden, and which text stays legible.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use super::index::SecretIndex;
use super::{MASK, Secrets};

fn knowing(texts: &[&str]) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.add_json(&json!(texts).to_string());
    secrets
}

fn starred(secrets: &Secrets, text: &str) -> String {
    secrets.hide_in(text).replace(MASK, "*")
}

#[test]
fn a_short_secret_is_hidden_only_as_a_whole_string() {
    let secrets = knowing(&["prod"]);
    assert_eq!(starred(&secrets, r#"db.prod: "prod" "product" \"prod\""#), r#"db.prod: "*" "product" \"*\""#);
    assert_eq!(secrets.hide_value("prod"), MASK);
    assert_eq!(secrets.hide_value(&BASE64_STANDARD.encode("prod")), MASK);
    assert_eq!(secrets.hide_value("prod-db"), "prod-db");
}

#[test]
fn a_long_number_is_hidden_with_all_its_digits() {
    let mut secrets = Secrets::default();
    secrets.add_json(r#"{"pin": 123456789012345678901234567890}"#);
    assert_eq!(starred(&secrets, "pin 123456789012345678901234567890"), "pin *");
}

#[test]
fn each_line_of_a_secret_is_hidden() {
    assert_eq!(
        starred(&knowing(&["first line\n}\nsecond line\n"]), "<<EOT\n  second line\n  }"),
        "<<EOT\n  *\n  }"
    );
}

#[test]
fn a_secret_is_hidden_in_each_spelling() {
    let secrets = knowing(&["tu\"lip & <g'\u{1f337}>/${x}"]);
    for spelling in [
        r#"tu\"lip & <g'🌷>/${x}"#,
        r#"tu\"lip \u0026 \u003cg'🌷\u003e/${x}"#,
        r#"tu\\\"lip \\u0026 \\u003cg'🌷\\u003e/$${x}"#,
        r#"tu\"lip & <g'\ud83c\udf37>\/${x}"#,
        "tu\"lip & <g''🌷>/${x}",
        "tu%22lip+%26+%3Cg%27%F0%9F%8C%B7%3E%2F%24%7Bx%7D",
        "tu%22lip%20&%20%3cg'%f0%9f%8c%b7%3e/$%7bx%7d",
    ] {
        assert_eq!(starred(&secrets, &format!("é({spelling})")), "é(*)", "{spelling}");
    }
}

#[test]
fn a_secret_is_hidden_wherever_it_lies_in_base64() {
    let secrets = knowing(&["tulip&garden??>>42"]);
    for before in ["", "u", "u:", "us:", "{\"é\":\""] {
        for spelling in ["tulip&garden??>>42", r"tulip\u0026garden??\u003e\u003e42"] {
            let text = format!("{before}{spelling}!");
            for encoded in [BASE64_STANDARD.encode(&text), BASE64_URL_SAFE_NO_PAD.encode(&text)] {
                let shown = starred(&secrets, &format!("Basic/{encoded}"));
                let left = shown.trim_end_matches('=').len() - "Basic/*".len();
                assert!(shown.contains('*') && left <= (before.len() + 1) * 4 / 3 + 1, "{text}: {shown}");
            }
        }
    }
}

#[test]
fn what_a_secret_holds_is_secret_too() {
    let document = r#"{"db_password":"from-the-document","region":"eu-central-1"}"#;
    let secrets = knowing(&[document, "pg://app:from-the-url@db/x", &BASE64_STANDARD.encode("from-base64")]);
    assert_eq!(
        starred(&secrets, "from-the-document from-the-url from-base64 eu-central-1"),
        "* * * eu-central-1"
    );
}

#[test]
fn credentials_in_a_url_are_hidden_though_nothing_marks_them() {
    let secrets = Secrets::default();
    for (text, expected) in [
        ("git::https://robot:tulip@127.0.0.1:9/m.git", "git::https://robot:*@127.0.0.1:9/m.git"),
        ("redis://:p@ss@cache, pg://u:a/b@db/x", "redis://:*@cache, pg://u:*@db/x"),
        ("https://ghp_0123456789abcdefghij@github.com/a", "https://*@github.com/a"),
        ("https://h/m.zip?ref=v1&private_token=abc&sig=d", "https://h/m.zip?ref=v1&private_token=*&sig=*"),
    ] {
        assert_eq!(starred(&secrets, text), expected);
        assert_eq!(starred(&secrets, &secrets.hide_in(text)), expected);
    }
    for text in
        ["ssh://git@host:22/a", "https://host:8443/a@v1", "http://[::1]:80/@a", "pg://u:${PASSWORD}@db"]
    {
        assert_eq!(secrets.hide_in(text), text);
    }
}

#[test]
fn names_that_stand_in_the_code_stay_legible() {
    let mut secrets = knowing(&["production", "password"]);
    secrets.add_names("aws_db.production_orders");
    let text = "aws_db.production_orders in /aws/production is production-db, and not production.";
    assert_eq!(starred(&secrets, text), text.replace("not production", "not *"));
    assert_eq!(secrets.hide_value("production"), MASK);
    assert_eq!(
        secrets.hide_address("random_password.a[\"my password\"]"),
        format!("random_password.a[\"my {MASK}\"]")
    );
}

#[test]
fn a_large_secret_is_hidden_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    for secret in [(0..100_001).map(|_| random.alphanumeric()).collect(), "A".repeat(20_000) + "B"] {
        assert_eq!(starred(&knowing(&[&secret]), &format!("<{secret}>")), "<*>");
    }
}

#[test]
fn the_index_covers_just_what_a_plain_search_finds() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text: Vec<u8> = (0..200).map(|_| random.u8(b'a'..=b'b')).collect();
        let mut index = SecretIndex::default();
        let mut expected = vec![false; text.len()];
        for _ in 0..random.usize(..30) {
            let secret: Vec<u8> = (0..random.usize(8..12)).map(|_| random.u8(b'a'..=b'b')).collect();
            index.insert(&secret);
            for start in (0..text.len()).filter(|start| text[*start..].starts_with(&secret)) {
                expected[start..start + secret.len()].fill(true);
            }
        }
        let mut covered = vec![false; text.len()];
        for found in index.find_in(&text) {
            covered[found].fill(true);
        }
        assert_eq!(covered, expected, "seed {seed}");
    }
}
