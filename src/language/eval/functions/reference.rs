//! Keeps `docs/functions.md` in step with the declarations.

use std::fmt::Write;

use super::{Effect, FAMILIES};
use crate::language::value::limits;

fn reference() -> String {
    let mut page = format!(
        "# Functions

The functions are those of Terramate 0.17.2, with the same results, and `tm_merge_config`. Most are OpenTofu's with `tm_` in front.

- `[name]` is an optional argument, and `name...` stands for any number of them.
- Arguments are converted as in Terraform, so `\"1\"` will do for a number. Null is an error unless the description allows it.
- Lengths and positions in text count characters as a reader sees them.
- Regular expressions have Go's syntax, in which `\\d`, `\\w`, `\\s` and `\\b` are ASCII.
- A relative path starts at the stack's directory.
- A function marked *volatile* can give another result on each run or machine, which makes generated code outdated.

| Limit on a value | |
|---|---|
| Size, counting the text and {} bytes an element ({} in YAML that is read) | {} MiB |
| Nesting | {} levels |
| Numbers | about 1e-30000 to 1e30000 |

`tm_try` and `tm_can` do not catch the error for passing a limit.
",
        limits::ELEMENT_WEIGHT,
        limits::YAML_NODE_WEIGHT,
        limits::MAX_WEIGHT >> 20,
        limits::MAX_DEPTH
    );
    for (family, functions) in FAMILIES {
        write!(page, "\n## {family}\n\n| Function | Result |\n|---|---|\n").unwrap();
        for function in *functions {
            let mark = if function.effect == Effect::Volatile { " *Volatile.*" } else { "" };
            writeln!(page, "| `{}` | {}{mark} |", function.signature(), function.doc).unwrap();
        }
    }
    page
}

#[test]
fn the_page_is_current() {
    crate::tests::assert_page_is_current("functions.md", &reference());
}
