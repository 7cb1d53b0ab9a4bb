//! Finds and rewrites the paths in a Terraform command line.

use std::path::{Path, PathBuf};

use crate::analysis::terraform::{Flag, Flags};
use crate::kubernetes::command::{Invocation, LASTING_INIT_FLAGS};

const READ_FLAGS: [&str; 5] = ["var-file", "backend-config", "plan", "target-file", "exclude-file"];
const DIRECTORY_FLAGS: [&str; 2] = ["plugin-dir", "fs-mirror"];
const WRITE_FLAGS: [&str; 3] = ["out", "generate-config-out", "json-into"];
/// The commands whose positional argument is a file to read.
const READS_ITS_OPERAND: [&str; 3] = ["apply", "show", "state push"];

/// The use that a command makes of a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Read,
    ReadDirectory,
    Write,
}

/// Calls `visit` with each path in `args`, and replaces the path with what it returns, if anything. `command` is the
/// name of the command, and `args` are the words after it.
pub(super) fn visit_paths(
    command: &str,
    args: &mut [String],
    mut visit: impl FnMut(Access, &Path) -> Option<PathBuf>,
) {
    let original = args.to_vec();
    for Flag { name, value, position } in Flags::parse(&original).iter() {
        let Some(value) = value else { continue };
        let access = match name {
            // `-` stands for standard input.
            _ if matches!(value, "" | "-") => continue,
            Some("backend-config") if value.contains('=') => continue,
            Some(name) if READ_FLAGS.contains(&name) => Access::Read,
            Some(name) if DIRECTORY_FLAGS.contains(&name) => Access::ReadDirectory,
            Some(name) if WRITE_FLAGS.contains(&name) => Access::Write,
            None if READS_ITS_OPERAND.contains(&command) => Access::Read,
            _ => continue,
        };
        if let Some(replacement) = visit(access, Path::new(value)) {
            let word = &original[position];
            args[position] = format!("{}{}", &word[..word.len() - value.len()], replacement.display());
        }
    }
}

/// [`visit_paths`] for a whole command line. The words of an unknown command are left alone.
pub(super) fn visit_command(
    invocation: &mut Invocation,
    visit: impl FnMut(Access, &Path) -> Option<PathBuf>,
) {
    if invocation.is_known() {
        let name = invocation.command().name;
        visit_paths(name, &mut invocation.args[name.split(' ').count()..], visit);
    }
}

/// The flags of an `init` that later commands depend on, each as one word.
pub(super) fn lasting_init_args(args: &[String]) -> Vec<String> {
    Flags::parse(args).words_for(&LASTING_INIT_FLAGS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::command::tests::line;

    fn marked(text: &str) -> String {
        let mut invocation = line(text);
        visit_command(&mut invocation, |access, path| Some(format!("{access:?}:{}", path.display()).into()));
        invocation.to_string()
    }

    #[test]
    fn paths_are_found_in_either_spelling() {
        assert_eq!(
            marked("tofu plan --out a -var-file=b -var c=d -target e"),
            "tofu plan --out Write:a -var-file=Read:b -var c=d -target e"
        );
        assert_eq!(
            marked("tofu apply -parallelism 2 -no-color p"),
            "tofu apply -parallelism 2 -no-color Read:p"
        );
        assert_eq!(
            marked("tofu apply -target-file t -exclude-file=e -json-into j"),
            "tofu apply -target-file Read:t -exclude-file=Read:e -json-into Write:j"
        );
        assert_eq!(marked("tofu init -plugin-dir d"), "tofu init -plugin-dir ReadDirectory:d");
        assert_eq!(marked("tofu state push -force s"), "tofu state push -force Read:s");
    }

    #[test]
    fn other_words_are_not_paths() {
        for text in [
            "tofu init -backend-config=a=b",
            "tofu state push -",
            "tofu output x",
            "cat -out=a",
            "tofu plan -out",
        ] {
            assert_eq!(marked(text), text);
        }
    }

    #[test]
    fn only_some_flags_of_init_last() {
        let args = line("tofu init -upgrade -backend-config a=b -var-file=c -lock=false").args;
        assert_eq!(lasting_init_args(&args), ["-backend-config=a=b", "-var-file=c"]);
    }
}
