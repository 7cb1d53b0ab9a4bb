//! Reads from the names of variable and backend files which stack and environment they are for.

use crate::base::path::ProjectPath;
use crate::codegen::project::check_id;

/// The placeholder for the stack's name in a path or a workspace. No file has it in its name.
pub(super) const STACK_NAME: &str = "\0";

/// The usual names of environments, in the order in which a change goes through them.
const STAGES: [&[&str]; 6] = [
    &["sandbox", "sbx"],
    &["dev", "develop", "development"],
    &["test", "testing", "qa", "int", "integration", "nonprod"],
    &["stage", "staging", "stg", "uat", "acceptance"],
    &["preprod", "preproduction"],
    &["prod", "production", "prd", "live"],
];

/// Words that say what a file is, and not whom it is for.
const GENERAL: &[&str] = &[
    "account",
    "azurerm",
    "backend",
    "backends",
    "common",
    "conf",
    "config",
    "configs",
    "default",
    "env",
    "environments",
    "envs",
    "gcs",
    "global",
    "inputs",
    "main",
    "region",
    "s3",
    "secrets",
    "shared",
    "terraform",
    "tfvars",
    "values",
    "variables",
    "vars",
];

/// Directories that are copied to start something new.
const SCAFFOLDS: &[&str] =
    &["boilerplate", "cookiecutter", "scaffold", "scaffolding", "skeleton", "template", "templates"];

/// Directories and files that only show how something is done, or test it.
const SAMPLES: &[&str] = &["example", "examples", "fixtures", "sample", "samples", "testdata", "tests"];

/// Whether a file is passed with `-var-file` or with `-backend-config`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Variables,
    Backend,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(['/', '.', '-', '_', '\0']).filter(|word| !word.is_empty())
}

/// The index in [`STAGES`] of the first word of `name` that is the usual name of an environment.
pub(super) fn stage_of(name: &str) -> Option<usize> {
    words(&name.to_lowercase()).find_map(|word| STAGES.iter().position(|names| names.contains(&word)))
}

/// Whether every word of a path, but for its ending, is a general one or the name of an environment.
pub(super) fn is_general(path: &str) -> bool {
    words(stem(path)).all(|word| GENERAL.contains(&word) || stage_of(word).is_some())
}

/// The outermost directory of `path` that is named as a scaffold is.
pub(super) fn scaffold_of(path: &ProjectPath) -> Option<ProjectPath> {
    let dirs = std::iter::successors(Some(path.clone()), ProjectPath::parent);
    dirs.filter(|dir| SCAFFOLDS.contains(&dir.name().trim_matches('_'))).last()
}

/// Whether a word of `path` marks it as a scaffold, an example or a test.
pub(super) fn is_sample(path: &str) -> bool {
    words(path).any(|word| SCAFFOLDS.contains(&word) || SAMPLES.contains(&word))
}

/// The kind of `file` by its name, or `None` if it is neither a variable file nor a backend file.
pub(super) fn kind_of(file: &ProjectPath) -> Option<FileKind> {
    let name = file.name().trim_end_matches(".json");
    let dir = file.names().nth_back(1).unwrap_or("");
    let is_about_backend = name.contains("backend") || dir.starts_with("backend");
    match name.rsplit_once('.')?.1 {
        "tfbackend" | "backend" => Some(FileKind::Backend),
        "hcl" | "conf" | "tfvars" if is_about_backend && !name.ends_with(".tm.hcl") && is_general(name) => {
            Some(FileKind::Backend)
        }
        "tfvars" => Some(FileKind::Variables),
        _ => None,
    }
}

/// `name` without its extension, and without `.json` after that.
pub(super) fn stem(name: &str) -> &str {
    let name = name.trim_end_matches(".json");
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// The environment that `path` names. A usual name anywhere in it wins. Otherwise it is the file's own name or its
/// directory's, if that has more than general words.
pub(super) fn environment_in(path: &str) -> Option<String> {
    let (dirs, name) = path.rsplit_once('/').unwrap_or(("", path));
    let in_name: Vec<_> = stem(name).split('.').map(without_general_words).collect();
    let in_dirs: Vec<_> = dirs.rsplit('/').map(without_general_words).collect();
    let usual = in_name.iter().chain(&in_dirs).filter(|part| stage_of(part).is_some());
    usual.chain(&in_name[..1]).chain(&in_dirs[..1]).find(|part| check_id(part).is_ok()).cloned()
}

/// A name made of all the specific words in the file's name, for when its environment alone does not tell it from
/// another file.
pub(super) fn full_environment_name(path: &str) -> Option<String> {
    let name = path.rsplit('/').next()?;
    let specific: Vec<_> =
        stem(name).split('.').map(without_general_words).filter(|part| !part.is_empty()).collect();
    let name = if specific.is_empty() { name.split('.').next()?.to_owned() } else { specific.join("-") };
    check_id(&name).is_ok().then_some(name)
}

fn without_general_words(part: &str) -> String {
    let part = part.replace(STACK_NAME, "");
    let words =
        part.split_inclusive(['-', '_']).filter(|word| !GENERAL.contains(&word.trim_end_matches(['-', '_'])));
    words.collect::<String>().trim_matches(['-', '_']).to_owned()
}

/// Each way to read `path` as named after a stack: that name, and the path with [`STACK_NAME`] in its place.
pub(super) fn stack_names_in(path: &str) -> Vec<(&str, String)> {
    let start = path.rfind('/').map_or(0, |slash| slash + 1);
    let own = stem(&path[start..]);
    let end = start + own.len();
    let mut ranges = Vec::new();
    ranges.push(start..end);
    let cuts = || own.match_indices(['-', '_', '.']).map(|(at, _)| at);
    ranges.extend(cuts().rev().filter(|&at| stage_of(&own[at..]).is_some()).map(|at| start..start + at));
    ranges.extend(cuts().filter(|&at| stage_of(&own[..at]).is_some()).map(|at| start + at + 1..end));
    for (slash, _) in path.rmatch_indices('/') {
        ranges.push(path[..slash].rfind('/').map_or(0, |before| before + 1)..slash);
    }
    let reading = |range: std::ops::Range<usize>| {
        (&path[range.clone()], format!("{}{STACK_NAME}{}", &path[..range.start], &path[range.end..]))
    };
    ranges.into_iter().map(reading).collect()
}
