//! Declares the flags that turn safeguards off.

use super::Context;
use super::flags::switch;

#[derive(clap::Args)]
pub(super) struct SafeguardArgs {
    /// Skip these checks; `none` turns on even those that the project turns off
    #[arg(long, env = "TM_DISABLE_SAFEGUARDS", value_name = "CHECKS", value_delimiter = ',', value_parser = keyword_parser())]
    disable_safeguards: Vec<String>,
    /// Skip all checks
    #[arg(short = 'X')]
    disable_all_safeguards: bool,
    #[arg(long, hide = true, env = "TM_DISABLE_CHECK_GEN_CODE", value_parser = switch)]
    disable_check_gen_code: bool,
    #[arg(long, hide = true, env = "TM_DISABLE_CHECK_GIT_REMOTE", value_parser = switch)]
    disable_check_git_remote: bool,
}

/// Accepts the keyword of a safeguard, or the empty value that CI gives a variable that it leaves out.
fn keyword_parser() -> clap::builder::PossibleValuesParser {
    let keywords = [
        "all",
        "none",
        "git",
        "git-untracked",
        "git-uncommitted",
        "git-out-of-sync",
        "outdated-code",
        "shared-state",
    ];
    let empty = clap::builder::PossibleValue::new("").hide(true);
    keywords.into_iter().map(Into::into).chain([empty]).into()
}

impl SafeguardArgs {
    /// The keywords of all safeguards that the flags turn off, with Terramate's older switches among them.
    pub fn disabled(&self, cx: &Context) -> Vec<&str> {
        let switches = [
            (self.disable_all_safeguards, "all"),
            (self.disable_check_gen_code, "outdated-code"),
            (self.disable_check_git_remote, "git-out-of-sync"),
            (cx.args.disable_check_git_untracked, "git-untracked"),
            (cx.args.disable_check_git_uncommitted, "git-uncommitted"),
        ];
        let switched = switches.into_iter().filter_map(|(is_set, keyword)| is_set.then_some(keyword));
        self.disable_safeguards.iter().map(String::as_str).chain(switched).collect()
    }
}
