//! The functions for files, paths and templates.

mod glob;
mod paths;

use std::io::ErrorKind;
use std::path::Path;

use super::{Args, Builtin, CallError, CallResult, Effect, Host, Param, encoding};
use crate::base::files::{self, EntryKind};
use crate::language::value::{Type, Value, limits, normalize};

pub(super) const PATH: &[Param] = &[Param::string("path")];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::reading_files("tm_abspath", PATH, "The absolute path on this machine.", |args| {
        Ok(absolute_path(args.host, args.str(0)).into())
    }),
    Builtin::pure("tm_basename", PATH, "The last part of a path.", |args| {
        Ok(paths::base_name(args.str(0)).into())
    }),
    Builtin::pure("tm_dirname", PATH, "A path without its last part.", |args| {
        Ok(paths::directory_name(args.str(0)).into())
    }),
    Builtin::reading_path("tm_file", PATH, "The text of a UTF-8 file.", |args| Ok(read_text(args)?.into())),
    Builtin::reading_path("tm_filebase64", PATH, "The bytes of a file, in Base64.", |args| {
        Ok(encoding::to_base64(&read(args)?).into())
    }),
    Builtin::reading_path("tm_fileexists", PATH, "Whether a file exists. A directory is an error.", exists),
    Builtin::reading_path(
        "tm_fileset",
        &[Param::string("directory"), Param::string("pattern")],
        "The files that match a pattern of `*`, `?`, `[a-z]`, `{a,b}` and `**`, relative to `directory`.",
        file_set,
    ),
    Builtin::pure("tm_pathexpand", PATH, "Replaces a leading `~` by the home directory.", |args| {
        Ok(paths::expand_home(args.str(0)).map_err(|error| CallError::at(0, error))?.into())
    })
    .with_effect(Effect::Volatile),
    Builtin::reading_files(
        "tm_templatefile",
        &[Param::string("path"), Param::any("variables")],
        "Renders a template file. It sees only `variables`, and functions without their `tm_`.",
        |args| render(args, args.str(0), &normalize(&read_text(args)?)),
    ),
    Builtin::reading_files(
        "tm_templatestring",
        &[Param::string("template"), Param::any("variables")],
        "Renders a string as `tm_templatefile` renders a file.",
        |args| render(args, "the template", args.str(0)),
    ),
];

/// Resolves `path` against the base directory.
pub(super) fn absolute_path(host: &dyn Host, path: &str) -> String {
    paths::clean(&host.base_dir().join(path).to_string_lossy())
}

/// The first argument as an absolute path, with a leading `~` expanded.
fn path_argument(args: &Args) -> CallResult<String> {
    Ok(absolute_path(args.host, &paths::expand_home(args.str(0)).map_err(|error| CallError::at(0, error))?))
}

/// The bytes of the file that the first argument names.
pub(super) fn read(args: &Args) -> CallResult<Vec<u8>> {
    let path = path_argument(args)?;
    args.host.world()?.files().read_host(Path::new(&path), limits::MAX_WEIGHT).map_err(|error| {
        match error.kind() {
            ErrorKind::NotFound => CallError::at(0, format!("there is no file at {path}")),
            kind => CallError {
                fatal: kind == ErrorKind::FileTooLarge,
                ..CallError::at(0, format!("cannot read {path}: {error}"))
            },
        }
    })
}

/// The text of the UTF-8 file that the first argument names.
fn read_text(args: &Args) -> CallResult<String> {
    let bytes = read(args)?;
    limits::check_weight(bytes.len())?;
    files::text(args.str(0), bytes).map_err(|error| {
        let hint = error.hint.as_deref().unwrap_or_default();
        CallError::at(0, format!("{error} ({hint}, or read it with `tm_filebase64`)"))
    })
}

/// Implements `tm_fileexists`.
fn exists(args: &Args) -> CallResult {
    let path = path_argument(args)?;
    match args.host.world()?.files().kind_host(Path::new(&path)) {
        Ok(EntryKind::File) => Ok(true.into()),
        Ok(EntryKind::Directory) => Err(CallError::at(0, format!("{path} is a directory, not a file"))),
        Ok(_) => Err(CallError::at(0, format!("{path} is not a regular file"))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false.into()),
        Err(error) => Err(CallError::at(0, format!("cannot look at {path}: {error}"))),
    }
}

/// Implements `tm_fileset`.
fn file_set(args: &Args) -> CallResult {
    let directory = absolute_path(args.host, args.str(0));
    // The directory is no pattern, whatever characters its name has.
    let mut pattern = String::new();
    for c in directory.chars() {
        if "*?[]{}\\".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    let found = glob::files(args.host.world()?.files(), &paths::clean(&format!("{pattern}/{}", args.str(1))));
    let found = found.map_err(|error| CallError::at(1, error))?;
    Ok(Value::set(
        Type::String,
        found.iter().map(|file| paths::relative(&directory, &paths::clean(file)).into()).collect(),
    ))
}

/// Renders `template` with the variables in the second argument. `name` is the template's name in errors.
fn render(args: &Args, name: &str, template: &str) -> CallResult {
    let variables = args.fields(1)?;
    if let Some(invalid) = variables.keys().find(|key| !crate::language::syntax::is_identifier(key)) {
        return Err(CallError::at(1, format!("{invalid:?} cannot be the name of a variable")));
    }
    Ok(args.host.render_template(name, template, variables)?)
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn paths_are_only_text() {
        check("tm_abspath", r#"["../x/./y/"]"#, r#""/nonexistent/x/y""#);
        check("tm_dirname", r#"["a/b/"]"#, r#""a/b""#);
        check("tm_dirname", r#"["a"]"#, r#"".""#);
        check("tm_basename", r#"["a/b//"]"#, r#""b""#);
        check("tm_basename", r#"["//"]"#, r#""/""#);
    }

    #[test]
    fn files_are_read_through_the_host() {
        check("tm_file", r#"["a.txt"]"#, r#""hello\n""#);
        check("tm_file", r#"["wide.bin"]"#, "error: not UTF-8 (the file may be in UTF-16");
        check("tm_file", r#"["gone"]"#, "error: no file at /nonexistent/stack/gone");
        check("tm_fileexists", r#"["gone"]"#, "false");
        check("tm_fileexists", r#"["sub"]"#, "error: is a directory");
    }

    #[test]
    fn file_sets_follow_patterns() {
        check("tm_fileset", r#"[".", "**/*.{txt,json}"]"#, r#"["a.txt","sub/[x]/c.txt","sub/é.json"]"#);
        check("tm_fileset", r#"["sub", "?.*"]"#, r#"["é.json"]"#);
        check("tm_fileset", r#"["sub", "../[!w]*"]"#, r#"["../a.txt"]"#);
        check("tm_fileset", r#"["sub/[x]", "**"]"#, r#"["c.txt"]"#);
        check("tm_fileset", r#"[".", "{a"]"#, "error: never closed");
    }
}
