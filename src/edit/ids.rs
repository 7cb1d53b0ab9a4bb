//! Makes stack ids, and writes them into `stack` blocks.

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::write_file;
use crate::codegen::project::{Project, Stack};
use crate::language::eval::At;
use crate::language::syntax::{self, quote};

/// A random UUID.
pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// Gives `stack` a new id, formatting its file as Terramate does, and returns the id.
pub(crate) fn assign_id(project: &Project, stack: &Stack) -> Result<String> {
    let path = stack.span.file();
    let failure = |action, cause| Diagnostic::io(action, &path, &cause);
    if project.files().link_target(&path).map_err(|cause| failure("read", cause))?.is_some() {
        return Err(Diagnostic::error(format!("cannot give {} an id: {path} is a symbolic link", stack.dir)));
    }
    let original =
        project.files().read(&path, syntax::MAX_FILE_BYTES).map_err(|cause| failure("read", cause))?;
    let id = new_id();
    let edited = syntax::encode_like(&original, syntax::format(&with_id(stack, &id)?).at(&stack.span)?);
    write_file(&path.to_host(project.root()), &edited).map_err(|cause| failure("write", cause))?;
    Ok(id)
}

/// The text of the stack's file with `id` set, and nothing else changed but line breaks.
pub(crate) fn with_id(stack: &Stack, id: &str) -> Result<String> {
    let source = stack.span.source();
    let mut text = source.text.clone();
    let body = syntax::parse_body(source)?;
    let own = body.blocks_of("stack").next().map(|block| &block.body);
    if let Some(existing) = own.and_then(|body| body.attribute("id")) {
        text.replace_range(existing.value.span.range(), &quote(id));
        return Ok(text);
    }
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let close = stack.span.range().end - 1;
    let last_line_end = text[..close].trim_end_matches([' ', '\t']).len();
    let is_on_own_line = text[..last_line_end].ends_with('\n');
    text.replace_range(
        last_line_end..close,
        &format!("{}  id = {}{line_end}", if is_on_own_line { "" } else { line_end }, quote(id)),
    );
    if let Some(only) = own.and_then(|body| body.attributes.first()).filter(|_| !is_on_own_line) {
        text.insert_str(only.name_span.range().start, line_end);
    }
    Ok(text)
}
