//! Reads and writes HCL as text: scanning, parsing, printing and layout.
//!
//! Parsing goes `scan` → `mask` → hcl-edit → `lower`, and ends in the types of `tree`. A file of nothing but constants
//! takes a shortcut through `plain`. Printing goes `print` → `scan` → `lists` → `layout`. `recover` and `cursor` let
//! the language server work with a file that is being typed.

#[cfg(feature = "lsp")]
mod cursor;
mod decode;
mod layout;
mod lists;
mod lower;
mod mask;
mod parse;
mod plain;
mod print;
mod print_template;
#[cfg(feature = "lsp")]
mod recover;
mod scan;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod tree;

#[cfg(feature = "lsp")]
pub(crate) use cursor::{WordAtCursor, WordRole, word_at_cursor};
pub(crate) use decode::{MAX_FILE_BYTES, decode, encode_like, is_encrypted, read_body, read_source};
pub(crate) use layout::{check_generated_size, format, format_generated};
pub(crate) use parse::{parse_body, parse_expression, parse_file, parse_template};
pub(crate) use plain::is_plain_reference;
pub(crate) use print::{Printer, print_expression, print_value};
#[cfg(feature = "lsp")]
pub(crate) use recover::{Recovered, recover};
pub(crate) use scan::{Comment, comments};
pub(crate) use text::{IS_ASCII_NAME_PART, go_quote, is_identifier, quote, write_quoted};
pub(crate) use tree::{
    Attribute, BinaryOp, Block, Body, Call, Expr, ExprKind, For, Label, Name, Step, UnaryOp,
};
