//! HCL as text: scanning, parsing, printing and layout.
//!
//! Parsing goes `scan` → `mask` → hcl-edit → `lower`, unless `plain` can read the file.
//! Printing goes `print` → `scan` → `lists` → `layout`.

mod decode;
mod layout;
mod lists;
mod lower;
mod mask;
#[cfg(feature = "lsp")]
mod mend;
mod parse;
mod plain;
mod print;
mod print_template;
mod scan;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod tree;
#[cfg(feature = "lsp")]
mod typing;

pub(crate) use decode::{MAX_FILE_BYTES, decode, encode_like, is_encrypted, read_body, read_source};
pub(crate) use layout::{check_generated_size, format, format_generated};
#[cfg(feature = "lsp")]
pub(crate) use mend::{Mended, mend};
pub(crate) use parse::{parse_body, parse_expression, parse_file, parse_template};
pub(crate) use plain::is_plain_reference;
pub(crate) use print::{Printer, print_expression, print_value};
pub(crate) use scan::{Comment, comments};
pub(crate) use text::{IS_ASCII_NAME_PART, go_quote, is_identifier, quote, write_quoted};
pub(crate) use tree::{
    Attribute, BinaryOp, Block, Body, Call, Expr, ExprKind, For, Label, Name, Step, UnaryOp,
};
#[cfg(feature = "lsp")]
pub(crate) use typing::{Spot, Typing, typing};
