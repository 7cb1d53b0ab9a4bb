//! Reads what Terraform prints with `-json`, which is one message on each line.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;

use serde::Deserialize;
use serde_json::value::RawValue;

/// An error or a warning of Terraform.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct TerraformDiagnostic {
    severity: String,
    pub summary: String,
    pub detail: String,
    /// The resource or data source that it is about.
    pub address: Option<String>,
    range: Option<Range>,
    snippet: Option<Snippet>,
}

/// Where in the code a diagnostic is.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Range {
    filename: String,
    start: Position,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Position {
    line: usize,
}

/// The code that a diagnostic quotes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Snippet {
    /// The head of the block, such as `resource "aws_vpc" "main"`.
    context: Option<String>,
    code: String,
    start_line: usize,
    values: Vec<ExpressionValue>,
}

/// What a diagnostic says about one reference in the code, such as that `var.size` "is 2".
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ExpressionValue {
    traversal: String,
    statement: String,
}

impl TerraformDiagnostic {
    pub fn is_error(&self) -> bool {
        self.severity == "error"
    }

    /// The data source whose lookup has failed, or whose result the code could not use.
    pub fn failed_lookup(&self) -> Option<String> {
        let is_data = |address: &&str| address.starts_with("data.") || address.contains(".data.");
        let observed = self.snippet.iter().flat_map(|snippet| &snippet.values).map(|it| &*it.traversal);
        // A result of the wrong shape is the code's mistake, unless the lookup has found nothing.
        let is_empty_result = self.summary == "Invalid index";
        let of_result = observed.filter(|_| is_empty_result).find(is_data);
        let postcondition = (self.block().starts_with("data ") && self.summary.contains("postcondition"))
            .then(|| self.block().replace(' ', ".").replace('"', ""));
        self.address.as_deref().filter(is_data).or(of_result).map(str::to_owned).or(postcondition)
    }

    /// Whether the code has asked for an attribute or a key that a value does not have.
    pub fn is_missing_attribute(&self) -> bool {
        matches!(&*self.summary, "Unsupported attribute" | "Invalid index")
    }

    /// Whether Terraform cannot go on without a value that it learns only at the apply, as for `count`.
    pub fn needs_a_known_value(&self) -> bool {
        let detail = self.detail.split_whitespace().collect::<Vec<_>>().join(" ");
        ["until apply", "during apply", "after apply", "must be known"]
            .iter()
            .any(|words| detail.contains(words))
    }

    /// The diagnostic without the parts that may quote a value.
    pub fn without_values(&self) -> Self {
        let snippet = self.snippet.clone().map(|snippet| Snippet { values: Vec::new(), ..snippet });
        let detail = if self.needs_a_known_value() { self.detail.clone() } else { String::new() };
        Self { detail, snippet, ..self.clone() }
    }

    /// The head of the block that the diagnostic is in, such as `data "aws_vpc" "main"`.
    pub fn block(&self) -> &str {
        self.snippet.as_ref().and_then(|snippet| snippet.context.as_deref()).unwrap_or_default()
    }
}

/// The diagnostic as Terraform itself would print it, without colour.
impl fmt::Display for TerraformDiagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", if self.is_error() { "Error" } else { "Warning" }, self.summary)?;
        if let Some(address) = &self.address {
            write!(f, "\n  with {address}")?;
        }
        if let Some(range) = &self.range {
            write!(f, "\n  on {} line {}", range.filename, range.start.line)?;
            if !self.block().is_empty() {
                write!(f, ", in {}", self.block())?;
            }
        }
        if let Some(snippet) = &self.snippet {
            for (offset, line) in snippet.code.lines().enumerate() {
                write!(f, "\n  {:>3}: {line}", snippet.start_line.saturating_add(offset))?;
            }
            for ExpressionValue { traversal, statement } in &snippet.values {
                write!(f, "\n       {traversal} {statement}")?;
            }
        }
        if self.snippet.as_ref().is_some_and(|snippet| snippet.code.starts_with('\u{feff}')) {
            write!(
                f,
                "\nThe file starts with a byte order mark, which JSON cannot have; save it without one."
            )?;
        }
        if !self.detail.is_empty() {
            write!(f, "\n{}", self.detail.trim_end())?;
        }
        Ok(())
    }
}

/// One line of Terraform's JSON output.
#[derive(Deserialize)]
struct Message {
    #[serde(rename = "@message")]
    text: String,
    #[serde(rename = "type", default)]
    kind: String,
    diagnostic: Option<TerraformDiagnostic>,
    changes: Option<Summary>,
    outputs: Option<BTreeMap<String, PrintedOutput>>,
    tofu: Option<String>,
    terraform: Option<String>,
}

/// The count of changes that ends a plan or an apply.
#[derive(Deserialize)]
struct Summary {
    operation: String,
}

#[derive(Deserialize)]
struct PrintedOutput {
    sensitive: bool,
    value: Option<Box<RawValue>>,
}

/// What the messages of one command say about its outcome.
#[derive(Clone, Debug, Default)]
pub(crate) struct MessageReport {
    pub diagnostics: Vec<TerraformDiagnostic>,
    /// Whether Terraform has said that its apply ran to the end.
    pub has_applied: bool,
    /// The program that really ran, whatever a wrapper is called.
    pub program: Option<ProgramVersion>,
}

/// The name and the version that OpenTofu or Terraform reports for itself.
#[derive(Clone, Debug)]
pub(crate) struct ProgramVersion {
    /// `tofu` or `terraform`
    pub name: &'static str,
    pub version: String,
}

impl MessageReport {
    pub fn errors(&self) -> impl Iterator<Item = &TerraformDiagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.is_error())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &TerraformDiagnostic> {
        self.diagnostics.iter().filter(|diagnostic| !diagnostic.is_error())
    }

    /// Takes in one line of output, and returns what a person should see in its place.
    pub(super) fn read_line(&mut self, line: &str) -> Option<String> {
        // A hook of a wrapper may have left its last line open.
        let start = line.find("{\"@level\"").unwrap_or(0);
        let Ok(message) = serde_json::from_str::<Message>(&line[start..]) else {
            return Some(line.to_owned());
        };
        if let Some(diagnostic) = message.diagnostic {
            let text = format!("\n{diagnostic}\n");
            self.diagnostics.push(diagnostic);
            return Some(text);
        }
        match &*message.kind {
            // A wrapper that tries again starts another Terraform, and only the last one counts.
            "version" => {
                let tofu = message.tofu.map(|version| ProgramVersion { name: "tofu", version });
                let terraform =
                    message.terraform.map(|version| ProgramVersion { name: "terraform", version });
                *self = Self { program: tofu.or(terraform), ..Self::default() };
                None
            }
            "planned_change" | "resource_drift" => None,
            "outputs" => outputs_text(&message.outputs.unwrap_or_default()),
            _ => {
                self.has_applied |= message.changes.is_some_and(|summary| summary.operation != "plan");
                Some(message.text)
            }
        }
    }
}

/// The outputs as a list for people, without the values of sensitive ones, or `None` if there is nothing to show.
fn outputs_text(outputs: &BTreeMap<String, PrintedOutput>) -> Option<String> {
    let mut text = String::new();
    for (name, output) in outputs {
        match &output.value {
            _ if output.sensitive => text += &format!("\n  {name} = <sensitive>"),
            Some(value) => text += &format!("\n  {name} = {value}"),
            None => {}
        }
    }
    (!text.is_empty()).then(|| format!("Outputs:{text}"))
}

/// A writer that takes Terraform's messages, and passes them on as text for people.
pub(super) struct MessageWriter<'a> {
    inner: &'a mut (dyn Write + Send),
    /// The bytes of a line that has not ended yet.
    unfinished: Vec<u8>,
    report: MessageReport,
}

impl<'a> MessageWriter<'a> {
    pub fn new(inner: &'a mut (dyn Write + Send)) -> Self {
        Self { inner, unfinished: Vec::new(), report: MessageReport::default() }
    }

    /// Passes on the last line, and returns what all messages have said.
    pub fn finish(mut self) -> MessageReport {
        self.pass_on(self.unfinished.len());
        self.report
    }

    /// Reads the first `length` bytes that are held back as messages, and writes their text.
    fn pass_on(&mut self, length: usize) {
        let bytes: Vec<u8> = self.unfinished.drain(..length).collect();
        for line in String::from_utf8_lossy(&bytes).lines() {
            if let Some(text) = self.report.read_line(line) {
                // A reader that has gone away must not cost us the report.
                _ = self.inner.write_all(format!("{text}\n").as_bytes());
            }
        }
    }
}

impl Write for MessageWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.unfinished.extend(bytes);
        if let Some(end) = memchr::memrchr(b'\n', bytes) {
            self.pass_on(self.unfinished.len() - bytes.len() + end + 1);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
