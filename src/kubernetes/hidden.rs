//! Moves secret values from a run's command line into its upload, and back again in the pod.
//!
//! Every user can read a run. Only its pod can read the upload, which is deleted when the run ends.

use std::collections::BTreeMap;

use crate::analysis::terraform::{Flag, Flags};

/// The text that the run shows in place of a value.
const PLACEHOLDER: &str = "<hidden>";

/// The values that were taken out, by the position of their words.
pub(super) type HiddenValues = BTreeMap<String, String>;

/// Takes out the value of each `-backend-config` setting, and of each `-var` for which `is_secret` holds.
pub(super) fn take_out(args: &mut [String], is_secret: impl Fn(&str) -> bool) -> HiddenValues {
    let original = args.to_vec();
    let mut hidden = HiddenValues::new();
    for flag in Flags::parse(&original).iter() {
        let Some((name, value)) = assignment(flag) else { continue };
        if flag.name == Some("backend-config") || is_secret(name) {
            replace_end(&mut args[flag.position], value, PLACEHOLDER);
            hidden.insert(flag.position.to_string(), value.to_owned());
        }
    }
    hidden
}

/// Undoes [`take_out`]. Whatever an upload holds, only the value of an assignment changes, so the command stays
/// the one that the operator has checked.
pub(super) fn put_back(args: &mut [String], hidden: &HiddenValues) {
    let original = args.to_vec();
    for flag in Flags::parse(&original).iter() {
        if let Some((_, PLACEHOLDER)) = assignment(flag)
            && let Some(value) = hidden.get(&flag.position.to_string())
        {
            replace_end(&mut args[flag.position], PLACEHOLDER, value);
        }
    }
}

/// The name and the value that a `-var` or a `-backend-config` assigns.
fn assignment(flag: Flag<'_>) -> Option<(&str, &str)> {
    flag.value.filter(|_| flag.is_one_of(&["var", "backend-config"]))?.split_once('=')
}

fn replace_end(word: &mut String, old: &str, new: &str) {
    word.replace_range(word.len() - old.len().., new);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::command::tests::line;

    #[test]
    fn a_secret_leaves_in_each_spelling_and_comes_back() {
        let given =
            line("tofu init -var pw=a=b --var=pw= -var size=1 -backend-config=token=t -backend-config f")
                .args;
        let mut args = given.clone();
        let hidden = take_out(&mut args, |name| name == "pw");
        assert_eq!(
            args.join(" "),
            "init -var pw=<hidden> --var=pw=<hidden> -var size=1 -backend-config=token=<hidden> -backend-config f"
        );
        put_back(&mut args, &hidden);
        assert_eq!(args, given);
    }

    #[test]
    fn an_upload_changes_no_other_word() {
        let given = line("tofu apply <hidden> -lock=<hidden> -var a=1").args;
        let mut args = given.clone();
        put_back(&mut args, &(0..9).map(|position| (position.to_string(), "-destroy".to_owned())).collect());
        assert_eq!(args, given);
    }
}
