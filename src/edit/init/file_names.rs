//! What the names of variable and backend files say.

use crate::base::path::ProjectPath;
use crate::codegen::project::check_id;

/// Stands for the stack's name in a path or a workspace. No file has it in its name.
pub(super) const STACK: &str = "\0";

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Variables,
    Backend,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(['/', '.', '-', '_', '\0']).filter(|word| !word.is_empty())
}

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

pub(super) fn is_sample(path: &str) -> bool {
    words(path).any(|word| SCAFFOLDS.contains(&word) || SAMPLES.contains(&word))
}

pub(super) fn kind_of(file: &ProjectPath) -> Option<Kind> {
    let name = file.name().trim_end_matches(".json");
    let dir = file.names().nth_back(1).unwrap_or("");
    let is_about_backend = name.contains("backend") || dir.starts_with("backend");
    match name.rsplit_once('.')?.1 {
        "tfbackend" | "backend" => Some(Kind::Backend),
        "hcl" | "conf" | "tfvars" if is_about_backend && !name.ends_with(".tm.hcl") && is_general(name) => {
            Some(Kind::Backend)
        }
        "tfvars" => Some(Kind::Variables),
        _ => None,
    }
}

pub(super) fn stem(name: &str) -> &str {
    let name = name.trim_end_matches(".json");
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// A usual name anywhere in `path` wins. Otherwise it is the file's own name or its directory's, if that says anything.
pub(super) fn environment_in(path: &str) -> Option<String> {
    let (dirs, name) = path.rsplit_once('/').unwrap_or(("", path));
    let in_name: Vec<_> = stem(name).split('.').map(without_general_words).collect();
    let in_dirs: Vec<_> = dirs.rsplit('/').map(without_general_words).collect();
    let usual = in_name.iter().chain(&in_dirs).filter(|part| stage_of(part).is_some());
    usual.chain(&in_name[..1]).chain(&in_dirs[..1]).find(|part| check_id(part).is_ok()).cloned()
}

/// All that the name of a file says, for where its environment alone does not tell it from another.
pub(super) fn whole_name(path: &str) -> Option<String> {
    let name = path.rsplit('/').next()?;
    let telling: Vec<_> =
        stem(name).split('.').map(without_general_words).filter(|part| !part.is_empty()).collect();
    let name = if telling.is_empty() { name.split('.').next()?.to_owned() } else { telling.join("-") };
    check_id(&name).is_ok().then_some(name)
}

fn without_general_words(part: &str) -> String {
    let part = part.replace(STACK, "");
    let words =
        part.split_inclusive(['-', '_']).filter(|word| !GENERAL.contains(&word.trim_end_matches(['-', '_'])));
    words.collect::<String>().trim_matches(['-', '_']).to_owned()
}

/// Each way to read `path` as named after a stack: that name, and the path with [`STACK`] in its place.
pub(super) fn stack_names_in(path: &str) -> Vec<(&str, String)> {
    let start = path.rfind('/').map_or(0, |slash| slash + 1);
    let own = stem(&path[start..]);
    let end = start + own.len();
    let mut places = Vec::new();
    places.push(start..end);
    let cuts = || own.match_indices(['-', '_', '.']).map(|(at, _)| at);
    places.extend(cuts().rev().filter(|&at| stage_of(&own[at..]).is_some()).map(|at| start..start + at));
    places.extend(cuts().filter(|&at| stage_of(&own[..at]).is_some()).map(|at| start + at + 1..end));
    for (slash, _) in path.rmatch_indices('/') {
        places.push(path[..slash].rfind('/').map_or(0, |before| before + 1)..slash);
    }
    let reading = |place: std::ops::Range<usize>| {
        (&path[place.clone()], format!("{}{STACK}{}", &path[..place.start], &path[place.end..]))
    };
    places.into_iter().map(reading).collect()
}
