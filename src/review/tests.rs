use serde_json::{Value, json};

use super::{Part, Review, StackPlan, Status, render};
use super::{PlanKind, RawChanges, Sealer};
use crate::terraform::{Plan, Secrets};

fn plan_of(changes: &[(&str, Value)], drift: &[(&str, Value)]) -> Plan {
    let list = |changes: &[(&str, Value)]| -> Value {
        changes
            .iter()
            .map(|(address, change)| json!({ "address": address, "mode": "managed", "change": change }))
            .collect()
    };
    let plan =
        json!({ "format_version": "1.2", "resource_changes": list(changes), "resource_drift": list(drift) });
    serde_json::from_str(&plan.to_string()).unwrap()
}

fn update(before: Value, after: Value) -> Value {
    json!({ "actions": ["update"], "before": before, "after": after })
}

fn stack_of(name: &str, plan: &Plan) -> StackPlan {
    let mut secrets = Secrets::default();
    plan.add_secrets(&mut secrets);
    let changes =
        RawChanges::of(plan, PlanKind::Normal).mask(&secrets, &Sealer::default(), &Default::default());
    StackPlan { stack: name.to_owned(), status: Status::Changed, changes, ..StackPlan::default() }
}

fn review_of(stacks: Vec<StackPlan>) -> Review {
    let mut part =
        Part::new("1/1".parse().unwrap(), String::new(), "0".repeat(40).try_into().unwrap(), "tofu".into());
    part.stacks = stacks;
    Review::of(vec![part]).unwrap()
}

fn every_form(review: &Review) -> [String; 5] {
    let stored = serde_json::to_string(&review.whole).unwrap();
    [
        render::text(review),
        render::markdown(review),
        render::html(review),
        render::json(review).to_string(),
        stored,
    ]
}

#[test]
fn markdown_fits_a_comment_and_cuts_destroys_last() {
    let mut random = fastrand::Rng::with_seed(3);
    for count in [1, 40, 900] {
        let mut stack = |number: usize| {
            let change =
                update(json!({}), json!({ "text": "é".repeat(random.usize(..600)), "number": number }));
            let gone = json!({ "actions": ["delete"], "before": {} });
            stack_of(&format!("/stack{number}"), &plan_of(&[("a.b", change), ("db.main", gone)], &[]))
        };
        let page = render::markdown(&review_of((0..count).map(&mut stack).collect()));
        assert!(page.len() <= 65_536, "{}", page.len());
        assert_eq!(page.matches("- db.main in /stack").count(), count);
        assert_eq!(page.contains("Left out"), count == 900);
    }
}

#[test]
fn text_from_a_stack_stays_text() {
    let text = "<script>\u{1b}[2J```\n@all | x";
    let mut stack =
        stack_of(&format!("/{text}"), &plan_of(&[(text, update(json!({}), json!({ text: text })))], &[]));
    (stack.reason, stack.notes) = (text.to_owned(), vec![text.to_owned()]);
    let [plain, markdown, html, ..] = every_form(&review_of(vec![stack]));
    assert!(![&plain, &markdown, &html].iter().any(|form| form.contains('\u{1b}')));
    assert!(!html.contains("<script"));
    let outside_code: String = markdown.split("\n````").step_by(2).collect();
    assert!(!["<script", "@all", "`"].iter().any(|markup| outside_code.contains(markup)), "{markdown}");
}
