//! Dependencies point one way: a module uses only those that come before it.

use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The modules from the bottom up. Those in one row do not use one another.
///
/// A path belongs to the longest name here that it starts with. So `deploy` stands for the rest of that folder.
const ORDER: &[&[&str]] = &[
    &["base::hash", "base::path", "base::retry", "base::table"],
    &["base::diagnostic"],
    &["base::graph"],
    &["base::files"],
    &["base::process"],
    &["base::git"],
    &["language::value"],
    &["language::syntax"],
    &["language::config_merge"],
    &["language::eval"],
    &["codegen::project"],
    &["codegen::globals"],
    &["codegen::generate"],
    &["codegen::explain"],
    &["cloud::store"],
    &["cloud::provider"],
    &["analysis::terraform"],
    &["analysis::terragrunt"],
    &["analysis::deployments"],
    &["analysis::changes"],
    &["analysis::select"],
    &["analysis::check"],
    &["edit"],
    &["deploy::client"],
    &["deploy::relay", "deploy::run", "deploy::review"],
    &["deploy"],
    &["layers", "kubernetes", "lsp"],
    &["cli"],
];

/// A path from the root of the crate, as in `["base", "git", "Commit"]`.
type ItemPath = Vec<String>;

/// The row and the name in [`ORDER`] that a path belongs to.
fn row_of(path: &[String]) -> Option<(usize, &'static str)> {
    let path = format!("{}::", path.join("::"));
    let names = ORDER.iter().enumerate().flat_map(|(row, names)| names.iter().map(move |name| (row, *name)));
    names.filter(|(_, name)| path.starts_with(&format!("{name}::"))).max_by_key(|(_, name)| name.len())
}

/// Collects every path that starts with `crate` or `super`: in a `use`, in an expression or in a macro.
///
/// `module` is the module that the tokens stand in. Items for tests alone are left out.
fn collect_paths(tokens: TokenStream, module: &[String], found: &mut Vec<ItemPath>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        rest = match rest {
            [TokenTree::Punct(_), TokenTree::Group(attribute), item @ ..] if is_for_tests(attribute) => {
                after_item(item)
            }
            [TokenTree::Ident(keyword), TokenTree::Ident(name), TokenTree::Group(body), after @ ..]
                if keyword == "mod" =>
            {
                collect_paths(body.stream(), &[module, &[name.to_string()]].concat(), found);
                after
            }
            // `pub(in crate::deploy)` uses nothing.
            [TokenTree::Ident(keyword), TokenTree::Group(_), after @ ..] if keyword == "pub" => after,
            [TokenTree::Ident(start), ..] if start == "crate" || start == "super" => {
                follow_path(rest, module.to_vec(), found)
            }
            [TokenTree::Group(group), after @ ..] => {
                collect_paths(group.stream(), module, found);
                after
            }
            _ => &rest[1..],
        };
    }
}

/// Reads one path, which may end in braces with several more, and returns the tokens after it.
fn follow_path<'t>(
    tokens: &'t [TokenTree],
    mut path: ItemPath,
    found: &mut Vec<ItemPath>,
) -> &'t [TokenTree] {
    match tokens {
        [TokenTree::Ident(name), after @ ..] => {
            match name.to_string().as_str() {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                "self" => {}
                other => path.push(other.to_owned()),
            }
            if let [first, second, more @ ..] = after
                && is_punctuation(first, ':')
                && is_punctuation(second, ':')
            {
                return follow_path(more, path, found);
            }
            found.push(path);
            after
        }
        [TokenTree::Group(list), after @ ..] if list.delimiter() == Delimiter::Brace => {
            let inner: Vec<TokenTree> = list.stream().into_iter().collect();
            for item in inner.split(|token| is_punctuation(token, ',')).filter(|item| !item.is_empty()) {
                follow_path(item, path.clone(), found);
            }
            after
        }
        _ => {
            found.push(path);
            tokens
        }
    }
}

fn is_punctuation(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(mark) if mark.as_char() == wanted)
}

fn is_for_tests(attribute: &proc_macro2::Group) -> bool {
    let text = attribute.stream().to_string().replace(' ', "");
    text == "cfg(test)" || text.starts_with("cfg(all(test,")
}

/// The tokens after the first item, which ends with a semicolon or with its body.
fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let is_end = |token: &TokenTree| match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        _ => is_punctuation(token, ';'),
    };
    tokens.iter().position(is_end).map_or(&[], |end| &tokens[end + 1..])
}

/// The modules that `code` in `module` uses although they do not come before it.
fn wrong_uses(code: &str, module: &[String]) -> Vec<String> {
    let mut paths = Vec::new();
    collect_paths(code.parse().unwrap(), module, &mut paths);
    // Any module may use the helpers in `crate::tests`, which exist only in a test build.
    paths.retain(|path| path.first().is_none_or(|first| first != "tests"));
    let Some((own_row, own_name)) = row_of(module) else {
        // The `mod.rs` of a folder such as `base` only lists its modules.
        assert!(module.len() == 1 && paths.is_empty(), "{} has no place in ORDER", module.join("::"));
        return Vec::new();
    };
    let is_wrong =
        |path: &ItemPath| row_of(path).is_none_or(|(row, name)| row >= own_row && name != own_name);
    paths.into_iter().filter(is_wrong).map(|path| path.join("::")).collect()
}

/// The module in a file, given its path below `src`.
fn module_of(file: &Path) -> ItemPath {
    let stem = file.with_extension("");
    stem.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod").collect()
}

#[test]
fn a_module_uses_only_those_before_it() {
    let sources = Path::new(super::TOP).join("src");
    let mut faults = Vec::new();
    for entry in walkdir::WalkDir::new(&sources).min_depth(2) {
        let file = entry.unwrap().into_path();
        let module = module_of(file.strip_prefix(&sources).unwrap());
        let is_test = module.iter().any(|name| ["tests", "testing", "simulation"].contains(&name.as_str()));
        if file.extension().is_some_and(|ending| ending == "rs") && !is_test {
            for used in wrong_uses(&fs::read_to_string(&file).unwrap(), &module) {
                faults.push(format!("{} uses {used}", module.join("::")));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn every_form_of_use_is_seen() {
    let module = module_of(Path::new("language/syntax/print.rs"));
    let code = "
        use crate::{base::path, language::{value, eval::Scope as Renamed}};
        use super::super::config_merge::*;
        fn call() { assert!(crate::cli::main()); }
        mod inner { use super::super::super::eval; }
        pub(in crate::language) struct Fine;
        use crate::tests::mutation;
        pub use self::super::super::eval::*;
        macro_rules! call { () => { $crate::edit::call() }; }
        #[cfg(test)]
        mod tests { use crate::edit; }";
    let wrong = [
        "language::eval::Scope",
        "language::config_merge",
        "cli::main",
        "language::eval",
        "language::eval",
        "edit::call",
    ];
    assert_eq!(wrong_uses(code, &module), wrong);
    assert_eq!(wrong_uses("use crate::lsp::Server;", &["layers".to_owned()]), ["lsp::Server"]);
}
