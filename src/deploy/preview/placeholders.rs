//! Makes up values for unknown outputs, since Terragrunt cannot be given an unknown one.
//!
//! A unit's configuration is evaluated twice, with two sets of placeholders. What comes out different rests on an
//! unknown.

use serde_json::{Value, json};

use super::UNKNOWN_EXPRESSION;
use crate::analysis::terraform::PlanValue;
use crate::language::syntax::{Expr, ExprKind, quote};

/// One of two sets of made-up values, which differ in length, in their first and last letters, and in how they sort
/// among real values.
#[derive(Clone, Copy)]
pub(super) enum Placeholders {
    Low,
    High,
}

impl Placeholders {
    /// `value` with a placeholder for each unknown part. `former_type` is spelled as in a state, or is null.
    pub fn fill(self, value: &PlanValue, former_type: &Value) -> PlanValue {
        let collection = former_type[0].as_str().unwrap_or_default();
        let is_uniform = matches!(collection, "list" | "set" | "map");
        let inner = &former_type[1];
        match value {
            PlanValue::Unknown => self.of_type(former_type),
            PlanValue::List(items) => {
                let item = |(at, item)| self.fill(item, if is_uniform { inner } else { &inner[at] });
                PlanValue::List(items.iter().enumerate().map(item).collect())
            }
            PlanValue::Object(entries) => {
                let entry = |(key, value): (&String, _)| {
                    (key.clone(), self.fill(value, if is_uniform { inner } else { &inner[key] }))
                };
                PlanValue::Object(entries.iter().map(entry).collect())
            }
            known => known.clone(),
        }
    }

    /// A placeholder of the type `kind`. A map gets a string, since no made-up keys could be the right ones, so looking
    /// into it fails.
    fn of_type(self, kind: &Value) -> PlanValue {
        let (text, number, length) = match self {
            Self::Low => ("0-not-known-yet", "10001", 8),
            Self::High => ("zz_KNOWN_AFTER_THE_APPLY", "642", 9),
        };
        match (kind.as_str().or(kind[0].as_str()), &kind[1]) {
            (Some("number"), _) => PlanValue::Number(number.to_owned()),
            (Some("bool"), _) => PlanValue::Bool(matches!(self, Self::High)),
            (Some("list" | "set"), item) => PlanValue::List(vec![self.of_type(item); length]),
            (Some("object"), Value::Object(attributes)) => PlanValue::Object(
                attributes.iter().map(|(name, kind)| (name.clone(), self.of_type(kind))).collect(),
            ),
            _ => PlanValue::String(text.to_owned()),
        }
    }
}

/// The type of a wholly known value, as a state spells it.
pub(super) fn implied_type(value: &PlanValue) -> Value {
    match value {
        PlanValue::Null | PlanValue::Unknown => json!("dynamic"),
        PlanValue::Bool(_) => json!("bool"),
        PlanValue::Number(_) => json!("number"),
        PlanValue::String(_) => json!("string"),
        PlanValue::Sensitive(inner) => implied_type(inner),
        PlanValue::List(items) => json!(["tuple", items.iter().map(implied_type).collect::<Value>()]),
        PlanValue::Object(entries) => {
            let attributes: Value = entries.iter().map(|(key, value)| (key, implied_type(value))).collect();
            json!(["object", attributes])
        }
    }
}

/// The value that is known where the two agree, and unknown elsewhere.
pub(super) fn common_part(one: &PlanValue, other: &PlanValue) -> PlanValue {
    match (one, other) {
        _ if one == other => one.clone(),
        (PlanValue::List(ones), PlanValue::List(others)) if ones.len() == others.len() => {
            PlanValue::List(ones.iter().zip(others).map(|(one, other)| common_part(one, other)).collect())
        }
        (PlanValue::Object(ones), PlanValue::Object(others)) if ones.keys().eq(others.keys()) => {
            let common = |(key, one): (&String, _)| (key.clone(), common_part(one, &others[key]));
            PlanValue::Object(ones.iter().map(common).collect())
        }
        _ => PlanValue::Unknown,
    }
}

/// A variable whose value is partly or wholly unknown, in the terms of Terraform's code.
///
/// The variable itself gets the known parts, so that its type still converts them and adds its defaults.
/// Each reference to it then has the unknown parts laid over that.
pub(super) struct PartlyKnown {
    /// The value with null for each unknown part.
    pub known: PlanValue,
    /// What takes the place of a reference to the variable.
    pub expression: String,
}

impl PartlyKnown {
    /// Splits `value` into its known part and an expression. `reference` names it in the code, and `constraint` is its
    /// declared type.
    pub fn new(reference: &str, value: &PlanValue, constraint: Option<&Expr>) -> Self {
        let (constructor, inner) = match constraint.map(|constraint| (&constraint.kind, constraint.keyword()))
        {
            Some((ExprKind::Call(call), _)) => (&*call.name, call.arguments.first()),
            Some((_, keyword)) => (keyword.unwrap_or("any"), constraint),
            // Terragrunt passes JSON, which a variable with no type takes for a string.
            None => ("string", None),
        };
        match (value, constructor) {
            (_, "optional") => Self::new(reference, value, inner),
            _ if !value.has_unknown() => Self { known: value.clone(), expression: reference.to_owned() },
            (PlanValue::List(items), "list" | "tuple" | "any") => {
                let mut known = Vec::new();
                let mut expressions = Vec::new();
                for (at, item) in items.iter().enumerate() {
                    let constraint = match inner.map(|inner| &inner.kind) {
                        Some(ExprKind::Tuple(constraints)) => constraints.get(at),
                        _ => inner,
                    };
                    let part = Self::new(&format!("{reference}[{at}]"), item, constraint);
                    known.push(part.known);
                    expressions.push(part.expression);
                }
                Self { known: PlanValue::List(known), expression: format!("[{}]", expressions.join(", ")) }
            }
            (PlanValue::Object(entries), "map" | "object" | "any") => {
                let mut known = entries.clone();
                let mut overlay = Vec::new();
                for (key, entry) in entries.iter().filter(|(_, entry)| entry.has_unknown()) {
                    let constraint = if constructor == "object" { attribute_type(inner, key) } else { inner };
                    let part = Self::new(&format!("{reference}[{}]", quote(key)), entry, constraint);
                    known.insert(key.clone(), part.known);
                    // The type drops an attribute that it does not declare.
                    if constraint.is_some() {
                        overlay.push(format!("{} = {}", quote(key), part.expression));
                    }
                }
                let expression = format!("merge({reference}, {{ {} }})", overlay.join(", "));
                Self { known: PlanValue::Object(known), expression }
            }
            (_, "string" | "number" | "bool") => {
                Self { known: PlanValue::Null, expression: format!("to{constructor}({UNKNOWN_EXPRESSION})") }
            }
            // A set with an unknown member has no known length either.
            _ => Self { known: PlanValue::Null, expression: UNKNOWN_EXPRESSION.to_owned() },
        }
    }
}

/// The type of one attribute, where `attributes` is the argument of `object(...)`.
fn attribute_type<'a>(attributes: Option<&'a Expr>, name: &str) -> Option<&'a Expr> {
    let ExprKind::Object(attributes) = &attributes?.kind else { return None };
    let (_, constraint) = attributes.iter().find(|(key, _)| key.keyword().or(key.as_str()) == Some(name))?;
    Some(constraint)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::diagnostic::Source;
    use crate::language::syntax::parse_expression;

    fn value(json: &str) -> PlanValue {
        PlanValue::from_document(json).unwrap()
    }

    #[test]
    fn only_what_differs_between_two_evaluations_is_unknown() {
        let one = value(r#"{"name": "a", "ids": ["x", "1"], "more": ["1"], "tags": {"1": "v"}}"#);
        let other = value(r#"{"name": "a", "ids": ["x", "2"], "more": ["1", "1"], "tags": {"2": "v"}}"#);
        let common = common_part(&one, &other);
        assert_eq!(common.get("name").as_str(), Some("a"));
        assert_eq!(
            *common.get("ids"),
            PlanValue::List(vec![PlanValue::String("x".into()), PlanValue::Unknown])
        );
        assert_eq!([common.get("more"), common.get("tags")], [&PlanValue::Unknown; 2]);
    }

    #[test]
    fn each_placeholder_differs_from_its_twin_in_every_part() {
        let object = json!(["object", { "port": "number", "is_public": "bool" }]);
        for kind in
            [Value::Null, json!("string"), json!(["list", "string"]), json!(["map", "string"]), object]
        {
            let low = Placeholders::Low.fill(&PlanValue::Unknown, &kind);
            let high = Placeholders::High.fill(&PlanValue::Unknown, &kind);
            let common = common_part(&low, &high);
            assert!(common.has_unknown() && common.parts().all(|part| *part == PlanValue::Unknown), "{kind}");
        }
    }

    #[test]
    fn unknown_parts_are_laid_over_the_variable() {
        let one = value(r#"{"name": "a", "ids": ["x", "1"], "members": ["1"], "extra": "1"}"#);
        let other = value(r#"{"name": "a", "ids": ["x", "2"], "members": ["2"], "extra": "2"}"#);
        let constraint = "object({ name = string, ids = optional(list(string)), members = set(string) })";
        let constraint = parse_expression(&Source::new("type", constraint)).unwrap();
        let partly = PartlyKnown::new("var.v", &common_part(&one, &other), Some(&constraint));
        assert_eq!(
            partly.known,
            value(r#"{"name": "a", "ids": ["x", null], "members": null, "extra": null}"#)
        );
        assert_eq!(
            partly.expression.replace(UNKNOWN_EXPRESSION, "?"),
            r#"merge(var.v, { "ids" = [var.v["ids"][0], tostring(?)], "members" = ? })"#
        );
    }
}
