//! Fuzzes the scanner, parser, printer and formatter: `cargo fuzz run --fuzz-dir .ci/fuzz syntax`.
//!
//! The modules are included by path, since terrace keeps them private.
#![no_main]
#![allow(dead_code, unused_imports, unexpected_cfgs)]

#[path = "../../../src/base"]
mod base {
    pub(crate) mod diagnostic;
    pub(crate) mod path;

    /// Stands in for the little of `base::files` that `syntax` uses. The real module needs many more crates.
    pub(crate) mod files {
        use super::diagnostic::{Diagnostic, Result};
        use super::path::ProjectPath;

        pub(crate) trait Files {
            fn read(&self, path: &ProjectPath, limit: usize) -> std::io::Result<Vec<u8>>;
        }

        pub(crate) fn text(name: &str, bytes: Vec<u8>) -> Result<String> {
            String::from_utf8(bytes).map_err(|_| Diagnostic::error(format!("{name} is not UTF-8")))
        }
    }
}

#[path = "../../../src/language"]
mod language {
    pub(crate) mod syntax;
    pub(crate) mod value;
}

use base::diagnostic::Source;
use language::syntax::{self, Body, Printer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(source) = syntax::decode("input", bytes.to_vec()) else { return };
    let Ok(formatted) = syntax::format(&source.text) else { return };
    _ = syntax::parse_template(&source);
    _ = syntax::parse_expression(&source);
    let body = match syntax::parse_body(&source) {
        Ok(body) => body,
        Err(error) => return drop(error.render()),
    };
    assert_eq!(syntax::format(&formatted).unwrap(), formatted, "formatting is not idempotent");
    let reread = syntax::parse_body(&Source::new("formatted", formatted)).expect("formatting broke the file");
    let printed = print(&body);
    assert_eq!(print(&reread), printed, "formatting changed the meaning");

    let mut generated = String::new();
    let Ok(()) = syntax::format_generated(&printed, &mut generated) else { return };
    if let Err(error) = syntax::parse_body(&Source::new("generated", generated.as_str())) {
        // Printing a directive as a conditional nests it more deeply.
        assert!(error.message.contains("the limit is"), "{error} in:\n{generated}");
    }
});

/// Every value in `body`, each as an attribute of its own.
fn print(body: &Body) -> String {
    let mut text = String::new();
    let mut count = 0;
    body.for_each_value(&mut |value| {
        count += 1;
        text.push_str(&format!("a{count} = "));
        Printer::new(&mut text).expression(value).expect("a literal is finite");
        text.push('\n');
    });
    text
}
