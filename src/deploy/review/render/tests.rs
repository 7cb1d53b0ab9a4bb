//! Tests how a review looks in each format.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{html, markdown, styled_text, text};
use crate::deploy::review::tests::{
    every_form, forms_for_people, json_of, plan, plan_of, resource, review_of, stack_of, update, with,
};
use crate::deploy::review::{PolicyFinding, PolicyLevel, StackPlan, StateMove, Status, Upstream};

/// The lines of the only change, as text.
fn shown(resource: Value) -> String {
    let text = text(&review_of(vec![stack_of("/a", &plan_of(&[resource]))]));
    let group = text.split("\n\n").find(|paragraph| paragraph.starts_with("/a: ")).unwrap();
    group.lines().skip(1).collect::<Vec<_>>().join("\n")
}

fn shown_edit(before: Value, after: Value) -> String {
    shown(update(json!({ "v": before }), json!({ "v": after })))
}

fn resized() -> Value {
    resource("vm.web", "update", json!({ "size": 1 }), json!({ "size": 2 }))
}

#[test]
fn destroys_come_first_and_drift_is_told_from_code() {
    let replaced = resource("db.main", "delete,create", json!({ "zone": "a" }), json!({ "zone": "b" }));
    let drifted = plan(json!({
        "resource_changes": [resource("vm.web", "update", json!({ "size": 9 }), json!({ "size": 2 }))],
        "resource_drift": [resource("vm.web", "update", json!({ "size": 2 }), json!({ "size": 9 }))],
    }));
    let review = review_of(vec![
        stack_of("/a", &plan_of(&[resized()])),
        stack_of("/b", &plan_of(&[resized()])),
        stack_of("/c", &drifted),
        stack_of("/d", &plan_of(&[with(replaced, "change.replace_paths", json!([["zone"]]))])),
    ]);
    insta::assert_snapshot!(text(&review), @r#"
    Destroyed or replaced
      -/+ db.main (forced by zone) in /d

    /d: 1 to replace
      -/+ db.main (forced by zone)
          ~ zone = "a" -> "b"  # forces replacement

    /c: 1 to update, 1 undoing drift
      ~ vm.web (undoes drift)
          ~ size = 9 -> 2  # drift

    The same change in 2 stacks, each with 1 to update
      ~ vm.web
          ~ size = 1 -> 2
      in /a, /b

    Changed outside Terraform
      vm.web in /c has another size; the plan undoes that

    stack  status     update  replace  drift
    /a     changed         1        -      -
    /b     changed         1        -      -
    /c     changed         1        -      1
    /d     changed         -        1      -

    Stacks: 4 with changes.
    Changes: 3 to update, 1 to replace, 1 undoing drift.
    "#);
    insta::assert_snapshot!(markdown(&review), @r#"
    <!-- terrace review -->
    ## Terraform plan

    Stacks: 4 with changes.  
    Changes: 3 to update, 1 to replace, 1 undoing drift.

    ### Destroyed or replaced

    ```diff
    -/+ db.main (forced by zone) in /d
    ```

    |stack|status|update|replace|drift|
    |-|-|-:|-:|-:|
    |/d|changed||1||
    |/a|changed|1|||
    |/b|changed|1|||
    |/c|changed|1||1|

    <details open><summary>/d: 1 to replace</summary>

    ```diff
    -/+ db.main (forced by zone)
    -     zone = "a"
    +     zone = "b"  # forces replacement
    ```

    </details>

    <details open><summary>/c: 1 to update, 1 undoing drift</summary>

    ```diff
    ! vm.web (undoes drift)
    -     size = 9
    +     size = 2  # drift
    ```

    </details>

    <details open><summary>The same change in 2 stacks, each with 1 to update</summary>

    ```diff
    ! vm.web
    -     size = 1
    +     size = 2
      in /a, /b
    ```

    </details>

    ### Changed outside Terraform

    ```text
    vm.web in /c has another size; the plan undoes that
    ```

    <sub>Plan of 0000000000</sub>
    "#);
    assert!(html(&review).contains("zone = &quot;<mark>b</mark>&quot;"));
    assert!(styled_text(&review).contains("\u{1b}[31m"));
}

#[test]
fn a_policy_is_shown_by_its_statements() {
    let policy = |statements: Value| json!(json!({ "Statement": statements }).to_string());
    let logs = |resource: &str| json!({ "Sid": "Logs", "Effect": "Allow", "Resource": resource });
    let no_keys = json!({ "Sid": "NoKeys", "Effect": "Deny" });
    let read = json!({ "Sid": "Read", "Effect": "Allow", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": "arn:aws:s3:::data" });
    let new = policy(json!([read, logs("*"), no_keys]));
    insta::assert_snapshot!(shown_edit(policy(json!([logs("logs"), no_keys])), new.clone()), @r#"
    ~ a.b
        + v.Statement[Sid="Read"] = {
          + Action = ["s3:GetObject", "s3:ListBucket"]
          + Effect = "Allow"
          + Resource = "arn:aws:s3:::data"
          + Sid = "Read"
        + }
          v.Statement[Sid="Logs"] keeps { Effect = "Allow" }
        ~ v.Statement[Sid="Logs"].Resource = "logs" -> "*"
    "#);
    insta::assert_snapshot!(shown_edit(Value::Null, new), @r#"
    ~ a.b
        + v = jsonencode({
          + Statement = [
            + {
              + Action = ["s3:GetObject", "s3:ListBucket"]
              + Effect = "Allow"
              + Resource = "arn:aws:s3:::data"
              + Sid = "Read"
            + },
            + { Effect = "Allow", Resource = "*", Sid = "Logs" },
            + { Effect = "Deny", Sid = "NoKeys" },
          + ]
        + })
    "#);
    insta::assert_snapshot!(shown_edit(json!("{\"a\": 1}"), json!("{\"a\":1}")), @r#"
    ~ a.b
        ~ v  # only the layout of its JSON changes
    "#);
}

#[test]
fn a_text_is_shown_by_the_lines_that_change_and_the_keys_above_them() {
    let values = |copies: u8| {
        format!("web:\n  limits:\n{}    copies: {copies}\n    last: 0\n", "    same: 0\n".repeat(2000))
    };
    insta::assert_snapshot!(shown_edit(json!([values(2)]), json!([values(9)])), @r#"
    ~ a.b
        ~ v[0]
               1 | web:
               2 |   limits:
            2001 |     same: 0
            2002 |     same: 0
          - 2003 |     copies: 2
          + 2003 |     copies: 9
            2004 |     last: 0
    "#);
    let encoded = |copies| json!(BASE64_STANDARD.encode(values(copies)));
    assert!(shown_edit(encoded(2), encoded(9)).contains("+ 2003 |     copies: 9"));
    insta::assert_snapshot!(shown_edit(json!("a\nb"), json!("a\nb\n")), @r#"
    ~ a.b
        ~ v
            1 | a
          - 2 | b
          + 2 | b  # now ends with a line break
    "#);
}

#[test]
fn of_a_long_list_or_line_only_what_stays_is_left_out() {
    let networks: Vec<_> = (0..600).map(|number| format!("10.{number}.0.0/16")).collect();
    let mut edited = networks.clone();
    edited[590] = "0.0.0.0/0".to_owned();
    edited.swap(0, 1);
    insta::assert_snapshot!(shown_edit(json!(networks), json!(edited)), @r#"
    ~ a.b
        ~ v[0] moves from index 1 to 0
        - v[590] = "10.590.0.0/16"
        + v[590] = "0.0.0.0/0"
    "#);
    insta::assert_snapshot!(shown_edit(json!(networks[2..].join(",")), json!(edited[2..].join(","))), @r#"
    ~ a.b
        - v = "10.2.0.0/16,10.3.0.0/16,10.4.0.0/16,10....(8047 unchanged characters)....587.0.0/16,10.588.0.0/16,10.589.0.0/16,10.590.0.0/16,10.591.0.0/16,10.592.0.0/16,10.593.0.0/...(47 unchanged characters)....597.0.0/16,10.598.0.0/16,10.599.0.0/16"
        + v = "10.2.0.0/16,10.3.0.0/16,10.4.0.0/16,10....(8047 unchanged characters)....587.0.0/16,10.588.0.0/16,10.589.0.0/16,0.0.0.0/0,10.591.0.0/16,10.592.0.0/16,10.593.0.0/...(47 unchanged characters)....597.0.0/16,10.598.0.0/16,10.599.0.0/16"
    "#);
}

#[test]
fn a_rule_that_was_added_by_hand_is_the_only_drift() {
    let rules = |ports: &[u16]| json!({ "ingress": ports.iter().map(|port| json!({ "port": port })).collect::<Vec<_>>() });
    let plan = plan(json!({
        "resource_changes": [update(rules(&[3389, 22, 80]), rules(&[22]))],
        "resource_drift": [update(rules(&[22, 80]), rules(&[3389, 22, 80]))],
    }));
    let text = text(&review_of(vec![stack_of("/a", &plan)]));
    assert!(
        text.contains("- ingress[0] = { port = 3389 }  # drift\n      - ingress[2] = { port = 80 }\n"),
        "{text}"
    );
}

#[test]
fn a_secret_that_changes_inside_a_text_is_not_passed_over() {
    let values = |password: &str, size: u8| json!({ "key": password, "text": format!("pw={password}\n{}size={size}\n", "\n".repeat(9)) });
    let change = with(
        update(values("first-secret", 1), values("other-secret", 2)),
        "change.before_sensitive",
        json!({ "key": true }),
    );
    insta::assert_snapshot!(shown(with(change, "change.after_sensitive", json!({ "key": true }))), @r#"
    ~ a.b
        ~ key = (sensitive value) -> (sensitive value)
        ~ text  # a sensitive part changes
             1 | pw=(sensitive value)
             9 |
            10 |
          - 11 | size=1
          + 11 | size=2
    "#);
}

#[test]
fn an_argument_that_is_not_known_yet_is_told_from_a_computed_one() {
    let created = resource(
        "module.m[\"x\"].a.b[0]",
        "create",
        Value::Null,
        json!({ "rule": { "port": 22 }, "unset": null }),
    );
    let unknown = json!({ "id": true, "arn": true, "subnet": true, "rule": { "range": true } });
    let block = json!({ "address": "a.b", "expressions": { "rule": {}, "subnet": {} } });
    let plan = plan(json!({
        "resource_changes": [with(created, "change.after_unknown", unknown)],
        "configuration": { "root_module": { "module_calls": { "m": { "module": { "resources": [block] } } } } },
    }));
    insta::assert_snapshot!(text(&review_of(vec![stack_of("/a", &plan)])), @r#"
    /a: 1 to create
      + module.m["x"].a.b[0]
          + rule = { port = 22, range = (known after apply) }
          + subnet = (known after apply)
            known after apply: arn, id

    stack  status     create
    /a     changed         1

    Stacks: 1 with changes.
    Changes: 1 to create.
    "#);
}

#[test]
fn groups_are_of_changes_that_are_equal_but_for_old_ids() {
    let deleting = |stack: &str, name: &str| {
        stack_of(
            stack,
            &plan_of(&[resource("db.main", "delete", json!({ "id": stack, "name": name }), Value::Null)]),
        )
    };
    let review =
        review_of(vec![deleting("/a", "scratch"), deleting("/b", "scratch"), deleting("/c", "customers")]);
    let document: Value = serde_json::from_str(&json_of(&review)).unwrap();
    assert_eq!(document["groups"][0]["stacks"], json!(["/c"]));
    assert_eq!(document["groups"][1]["stacks"], json!(["/a", "/b"]));
    assert_eq!(document["stacks"][1]["resources"][0]["attributes"][0]["before"], "/b");
    assert!(text(&review).contains("Each has its own old id."));
}

fn stack_with_everything() -> StackPlan {
    let feared = resource("db.main", "create,delete", json!({ "id": "db-1", "subnet": "a" }), json!({}));
    let feared = with(feared, "change.after_unknown", json!({ "id": true, "subnet": true }));
    let trigger = json!({ "triggering_resource_address": "db.main", "action_trigger_event": "AfterCreate" });
    let problems = json!([{ "message": "It expires soon." }]);
    let instance =
        json!({ "address": { "to_display": "check.certificate" }, "status": "fail", "problems": problems });
    let plan = plan(json!({
        "resource_changes": [
            with(feared, "change.replace_paths", json!([["subnet"]])),
            resource("vm.kept", "forget", json!({ "id": "i-1", "size": 1 }), Value::Null),
            resource("vm.abandoned", "forget,create", json!({ "size": 1 }), json!({ "size": 2 })),
            resource("vm.odd", "shred", json!({}), json!({})),
            with(resource("db.taken", "no-op", json!({}), json!({})), "change.importing", json!({ "id": "db-1" })),
            with(resource("db.named", "no-op", json!({}), json!({})), "change.importing", json!({ "identity": { "n": 1 } })),
            with(resource("data.policy.x", "read", Value::Null, json!({ "actions": ["*"] })), "mode", json!("data")),
        ],
        "action_invocations": [{ "address": "action.shell.wipe", "config_values": { "command": "rm" }, "lifecycle_action_trigger": trigger }],
        "checks": [{ "status": "fail", "instances": [instance] }],
    }));
    let mut stack = stack_of("/app", &plan);
    stack.status = Status::Failed;
    stack.warnings.push("Value for undeclared variable\nThere is no `retension`.".to_owned());
    stack.policies.push(PolicyFinding {
        policy: "keep-data".into(),
        message: "db.main holds data".into(),
        level: PolicyLevel::Violation,
    });
    stack.upstream.push(Upstream {
        stack: "/net".into(),
        output: "subnet_id".into(),
        is_known: false,
        addresses: vec!["db.main".into()],
    });
    stack.state_move = Some(StateMove { from: "s3://old/app".into(), to: "s3://new/app".into() });
    stack.setup.program = "tofu".into();
    stack.setup.program_version = "1.11.5".into();
    stack.setup.providers.insert("registry.opentofu.org/hashicorp/aws".into(), "6.46.0".into());
    stack
}

#[test]
fn all_that_a_plan_says_is_in_each_format() {
    let waits_for = vec!["its for_each needs the output `zones` of /net".to_owned()];
    let deferred =
        StackPlan { stack: "/later".into(), status: Status::Deferred, waits_for, ..StackPlan::default() };
    let mut review = review_of(vec![stack_with_everything(), deferred]);
    review.merged.uncommitted.push("app/main.tf".into());
    insta::assert_snapshot!(text(&review), @r#"
    States that move
      /app: from s3://old/app to s3://new/app

    Destroyed or replaced
      -/+ db.main (may be replaced, depending on a value that is not known yet; forced by subnet; the new one is made first) in /app
            /app imports the same id
      ? vm.odd (terrace does not know the action `shred`) in /app

    Leaving the state
      . vm.kept (leaves the state, and lives on) in /app
      + vm.abandoned (the old object leaves the state, and lives on) in /app

    Policies
      /app: the policy `keep-data` is violated: db.main holds data

    Warnings
      /app: check.certificate has failed: It expires soon.
      /app
        Value for undeclared variable
        There is no `retension`.

    Caused by other stacks
      /app reads the output `subnet_id` of /net, whose new value is not known yet
        leads to db.main

    /app: 1 to create, 1 to replace, 1 with an unknown action, 2 to forget, 2 to import, 1 to invoke
      ? vm.odd (terrace does not know the action `shred`)
      -/+ db.main (may be replaced, depending on a value that is not known yet; forced by subnet; the new one is made first)
          ~ id = "db-1" -> (known after apply)
          ~ subnet = "a" -> (known after apply)  # forces replacement
      . vm.kept (leaves the state, and lives on)
            id = "i-1"
      + vm.abandoned (the old object leaves the state, and lives on)
          ~ size = 1 -> 2
      ~ db.taken (imported from "db-1")
      ~ db.named (imported from {"n":1})
      > action.shell.wipe (runs on after_create of db.main)
          + command = "rm"
      <= data.policy.x (is read during the apply)
          + actions = ["*"]

    Deferred
      /later: its for_each needs the output `zones` of /net

    stack   status     create  replace  unknown  forget  import  invoke
    /app    failed          1        1        1       2       2       1
    /later  deferred        -        -        -       -       -       -

    Versions: tofu 1.11.5, hashicorp/aws 6.46.0
    Stacks: 1 deferred, 1 failed.
    Changes: 1 to create, 1 to replace, 1 with an unknown action, 2 to forget, 2 to import, 1 to invoke.
    Found: 1 policy violation, 1 failed check, 1 warning.
    Planned with uncommitted edits to app/main.tf.
    "#);
    for form in forms_for_people(&review).into_iter().chain([json_of(&review)]) {
        for part in [
            "wipe",
            "expires soon",
            "retension",
            "keep-data",
            "subnet_id",
            "s3://new",
            "1.11.5",
            "6.46.0",
            "zones",
            "app/main.tf",
            "shred",
        ] {
            assert!(form.contains(part), "{part} in {form}");
        }
    }
}

#[test]
fn markdown_fits_a_comment_and_cuts_destroys_last() {
    let mut random = fastrand::Rng::with_seed(3);
    for count in [1, 40, 900] {
        let stack = |number: usize| {
            let change =
                update(json!({}), json!({ "text": "é".repeat(random.usize(..600)), "number": number }));
            let gone = resource(&format!("db.n{number}"), "delete", json!({}), Value::Null);
            stack_of(&format!("/stack{number}"), &plan_of(&[change, gone]))
        };
        let page = markdown(&review_of((0..count).map(stack).collect()));
        assert!(page.len() <= 65_536, "{}", page.len());
        assert_eq!(page.matches(" in /stack").count(), count);
        assert_eq!(page.contains("Left out"), count == 900);
        assert_eq!(page.matches("<details").count(), page.matches("</details>").count());
    }
}

#[test]
fn nothing_large_crowds_a_small_change_out_of_a_comment() {
    let script: String = (0..20_000).map(|number| format!("echo {number}\n")).collect();
    let large = update(json!({ "zone": "a" }), json!({ "script": script, "zone": "small-change" }));
    let failed = StackPlan { stack: "/failed".into(), error: Some(script), ..StackPlan::default() };
    let page = markdown(&review_of(vec![
        stack_of("/large", &plan_of(&[large])),
        stack_of("/small", &plan_of(&[resized()])),
        failed,
    ]));
    assert!((55_000..=65_536).contains(&page.len()), "{}", page.len());
    for part in
        ["small-change", "size = 2", "lines left out", "Changes are missing for /large.", "lines of errors"]
    {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn text_from_a_stack_stays_text() {
    let odd = "<script>\u{1b}[2J\u{202e}```\n::add-mask::x ##[add-mask]y\n@all | x";
    let change =
        resource(odd, "delete,create", json!({ "v": "one\n##[x]\nthree" }), json!({ odd: odd, "v": odd }));
    let mut stack = stack_of(&format!("/{odd}"), &plan_of(&[change]));
    stack.reason = odd.to_owned();
    stack.error = Some(odd.to_owned());
    stack.notes.push(odd.to_owned());
    stack.warnings.push("::add-mask::z\nmore".to_owned());
    stack.setup.providers.insert(odd.to_owned(), odd.to_owned());
    let review = review_of(vec![stack]);
    for form in &every_form(&review)[..3] {
        assert!(!form.contains(['\u{1b}', '\u{202e}']) && !form.contains("##["), "{form}");
        assert!(!form.lines().any(|line| line.trim_start().starts_with("::")), "{form}");
    }
    assert!(!html(&review).contains("<script"));
    let page = markdown(&review);
    let mut fence = None;
    for line in page.lines() {
        match fence {
            Some(open) => fence = Some(open).filter(|open| line != *open),
            None if line.starts_with("```") => fence = Some(line.trim_end_matches(char::is_alphabetic)),
            None => assert!(!["<script", "@all", "`"].iter().any(|markup| line.contains(markup)), "{page}"),
        }
    }
}
