//! Renders the Mustache templates of `terrace layer output`, without partials or custom delimiters.
//!
//! It is strict: a missing value is an error with its position, where the crates for Mustache print nothing.

use std::sync::Arc;

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Result, Source, Span};

const DEEPEST_SECTION: usize = 32;

/// A piece of a parsed template.
enum TemplateNode<'a> {
    Text(&'a str),
    Value { name: TagName<'a>, escape: bool },
    Section { name: TagName<'a>, inverted: bool, body: Vec<TemplateNode<'a>> },
}

/// The name inside a tag, with the position of the whole tag.
struct TagName<'a> {
    text: &'a str,
    span: Span,
}

/// Fills the template `source` with `data`. `withheld` names the top-level entries of `data` that may not be used.
pub(super) fn render(source: &Arc<Source>, data: &Value, withheld: &[&str]) -> Result<String> {
    let nodes = TemplateParser { source, position: 0 }.nodes(None, 0)?;
    let mut renderer = TemplateRenderer { scopes: vec![data], withheld, output: String::new() };
    renderer.write(&nodes)?;
    Ok(renderer.output)
}

/// A reader of a template's tags, from `position` on.
struct TemplateParser<'a> {
    source: &'a Arc<Source>,
    position: usize,
}

impl<'a> TemplateParser<'a> {
    /// Reads up to the end of `section`, or of the template.
    fn nodes(&mut self, section: Option<&TagName>, depth: usize) -> Result<Vec<TemplateNode<'a>>> {
        let mut nodes = Vec::new();
        while let Some((before, sigil, name)) = self.next_tag()? {
            nodes.push(TemplateNode::Text(before));
            let error = |message: &str| Err(Diagnostic::error(message).at(&name.span));
            match sigil {
                "!" => {}
                ">" | "=" => return error("partials and custom delimiters are not supported"),
                "/" if section.is_some_and(|open| open.text == name.text) => return Ok(nodes),
                "/" => return error("this does not close the section that is open"),
                "#" | "^" if depth == DEEPEST_SECTION => return error("sections are nested too deeply"),
                "#" | "^" => {
                    let body = self.nodes(Some(&name), depth + 1)?;
                    nodes.push(TemplateNode::Section { name, inverted: sigil == "^", body });
                }
                _ => nodes.push(TemplateNode::Value { name, escape: sigil.is_empty() }),
            }
        }
        nodes.push(TemplateNode::Text(&self.source.text[self.position..]));
        match section {
            Some(open) => Err(Diagnostic::error("this section is never closed").at(&open.span)),
            None => Ok(nodes),
        }
    }

    /// The text before the next tag, the tag's sigil if it has one, and its name.
    fn next_tag(&mut self) -> Result<Option<(&'a str, &'a str, TagName<'a>)>> {
        let text: &'a str = &self.source.text;
        let Some(start) = text[self.position..].find("{{").map(|at| self.position + at) else {
            return Ok(None);
        };
        let rest = &text[start + 2..];
        let (sigil, rest) = rest.split_at(rest.starts_with(['{', '&', '#', '^', '/', '!', '>', '=']).into());
        let closer = if sigil == "{" { "}}}" } else { "}}" };
        let (name, after) = rest.split_once(closer).ok_or_else(|| {
            Diagnostic::error(format!("`{closer}` is missing")).at(&Span::new(self.source, start..start + 2))
        })?;
        let mut taken = start..text.len() - after.len();
        let name = TagName { text: name.trim(), span: Span::new(self.source, taken.clone()) };

        // A tag that prints nothing and stands alone takes its whole line with it.
        let before = text[..start].trim_end_matches([' ', '\t']);
        let after = after.trim_start_matches([' ', '\t', '\r']);
        let alone =
            (before.is_empty() || before.ends_with('\n')) && (after.is_empty() || after.starts_with('\n'));
        if alone && !matches!(sigil, "" | "{" | "&") {
            taken = before.len()..text.len() - after.len().saturating_sub(1);
        }
        let literal = &text[self.position..taken.start];
        self.position = taken.end;
        Ok(Some((literal, sigil, name)))
    }
}

/// A writer of parsed nodes, which looks names up in the open sections.
struct TemplateRenderer<'a> {
    /// The whole data, and then the current item of each open section.
    scopes: Vec<&'a Value>,
    withheld: &'a [&'a str],
    output: String,
}

impl<'a> TemplateRenderer<'a> {
    fn write(&mut self, nodes: &[TemplateNode]) -> Result<()> {
        for node in nodes {
            match node {
                TemplateNode::Text(text) => self.output.push_str(text),
                TemplateNode::Value { name, escape } => {
                    let text = match self.look_up(name)?.ok_or_else(|| self.missing(name))? {
                        Value::Null => String::new(),
                        Value::String(text) => text.clone(),
                        other => other.to_string(),
                    };
                    self.output.push_str(&if *escape { escape_html(&text) } else { text });
                }
                TemplateNode::Section { name, inverted, body } => {
                    self.write_section(name, *inverted, body)?
                }
            }
        }
        Ok(())
    }

    /// Writes `body` once for each item that `name` has, or, if `inverted`, once if it has none.
    fn write_section(&mut self, name: &TagName, inverted: bool, body: &[TemplateNode]) -> Result<()> {
        let items = match self.look_up(name)? {
            None | Some(Value::Null | Value::Bool(false)) => &[],
            Some(Value::String(text)) if text.is_empty() => &[],
            Some(Value::Array(items)) => items.as_slice(),
            Some(value) => std::slice::from_ref(value),
        };
        if inverted {
            return if items.is_empty() { self.write(body) } else { Ok(()) };
        }
        for item in items {
            self.scopes.push(item);
            self.write(body)?;
            self.scopes.pop();
        }
        Ok(())
    }

    /// The value of a dotted name in the innermost scope that has its first key. Fails for a withheld output.
    fn look_up(&self, name: &TagName) -> Result<Option<&'a Value>> {
        if name.text == "." {
            return Ok(self.scopes.last().copied());
        }
        let mut keys = name.text.split('.');
        let first = keys.next().unwrap_or_default();
        let Some(depth) = self.scopes.iter().rposition(|scope| scope.get(first).is_some()) else {
            return Ok(None);
        };
        if depth == 0 && self.withheld.contains(&first) {
            return Err(Diagnostic::error(format!("the output `{first}` is sensitive"))
                .at(&name.span)
                .hint("`--show-sensitive` allows it to be printed"));
        }
        Ok(keys.try_fold(&self.scopes[depth][first], |value, key| value.get(key)))
    }

    /// The error for a `name` that has no value, which suggests a near one.
    fn missing(&self, name: &TagName) -> Diagnostic {
        let outputs = self.scopes[0].as_object().into_iter().flat_map(|outputs| outputs.keys());
        let known: Vec<_> = outputs.map(|output| format!("{output}.value")).collect();
        Diagnostic::error(format!("there is no `{}` in the outputs", name.text))
            .at(&name.span)
            .suggest(name.text, known.iter().map(String::as_str))
    }
}

fn escape_html(text: &str) -> String {
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
    entities.iter().fold(text.to_owned(), |text, (character, entity)| text.replace(character, entity))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(template: &str) -> String {
        let data = serde_json::json!({
            "url": { "value": "a?b&c={{url}}" }, "pods": { "value": [{ "n": 1 }, { "n": 2 }] },
            "none": { "value": [] }, "key": {},
        });
        render(&Source::new("t", template), &data, &["key"])
            .unwrap_or_else(|error| format!("{}: {}", error.span.as_ref().unwrap(), error.message))
    }

    #[test]
    fn values_and_sections_follow_mustache() {
        assert_eq!(fill("{{ url.value }} {{{url.value}}}"), "a?b&amp;c={{url}} a?b&c={{url}}");
        assert_eq!(fill("{{! x }}\r\n {{#pods.value}}\n- {{n}}\n {{/pods.value}}\nend"), "- 1\n- 2\nend");
        assert_eq!(fill("{{^none.value}}no{{/none.value}} {{#url}}{{&value}}{{/url}}"), "no a?b&c={{url}}");
    }

    #[test]
    fn mistakes_are_errors_with_a_position() {
        assert_eq!(fill("\n {{uri.value}}"), "t:2:2: there is no `uri.value` in the outputs");
        assert_eq!(fill("{{#key}}{{/key}}"), "t:1:1: the output `key` is sensitive");
        assert_eq!(fill("{{#url}}"), "t:1:1: this section is never closed");
        assert_eq!(fill("é{{url"), "t:1:2: `}}` is missing");
        assert!(fill(&"{{#url}}".repeat(9999)).ends_with("nested too deeply"));
    }

    #[test]
    fn any_text_renders_or_is_refused_and_text_without_tags_is_kept() {
        let pieces = ["{{", "}}", "{", "}", "#", "/", "^", "!", "url", ".", " ", "\n", "\r", "é", "{{!}}"];
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let template: String = (0..rng.usize(..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let filled = fill(&template);
            assert!(template.contains("{{") || filled == template, "{template:?}");
        }
    }
}
