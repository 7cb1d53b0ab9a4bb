//! Parses Terraform's command lines, for every part of terrace that needs to.
//!
//! Terraform follows Go's rules: a flag is `-name` or `--name`, and its value comes after `=` or is the next word.

/// The flags that take a value. Any other is a switch, whose value can only come after `=`.
const TAKE_A_VALUE: &[&str] = &[
    "backend-config",
    "backup",
    "backup-out",
    "config",
    "deprecation",
    "exclude",
    "exclude-file",
    "filter",
    "from-module",
    "fs-mirror",
    "generate-config-out",
    "id",
    "invoke",
    "json-into",
    "lock-timeout",
    "lockfile",
    "net-mirror",
    "out",
    "parallelism",
    "plan",
    "platform",
    "plugin-dir",
    "replace",
    "state",
    "state-out",
    "target",
    "target-file",
    "test-directory",
    "type",
    "var",
    "var-file",
];

/// The spellings of false that Go accepts for a switch.
const FALSE: &[&str] = &["0", "f", "F", "false", "False", "FALSE"];

/// A flag with its value, or an operand such as the name of a plan file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flag<'a> {
    /// The name without dashes. It is `None` for an operand.
    pub name: Option<&'a str>,
    /// The flag's value, or the operand itself.
    pub value: Option<&'a str>,
    /// The position of the last word of this flag, which ends with the value if there is one.
    pub position: usize,
}

impl Flag<'_> {
    pub fn is_one_of(&self, names: &[&str]) -> bool {
        self.name.is_some_and(|name| names.contains(&name))
    }

    /// The flag as one word, such as `-lock-timeout=5m`.
    pub fn to_word(self) -> String {
        match (self.name, self.value) {
            (Some(name), Some(value)) => format!("-{name}={value}"),
            (Some(name), None) => format!("-{name}"),
            (None, operand) => operand.unwrap_or_default().to_owned(),
        }
    }
}

/// The words of a command line, as flags and operands.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flags<'a>(Vec<Flag<'a>>);

impl<'a> Flags<'a> {
    /// Pairs each flag among `words` with its value. A flag that is not known is taken for a switch.
    pub fn parse(words: &'a [impl AsRef<str>]) -> Self {
        let mut flags = Vec::new();
        let mut words = words.iter().map(AsRef::as_ref).enumerate();
        while let Some((position, word)) = words.next() {
            let undashed = word.strip_prefix("--").or_else(|| word.strip_prefix('-'));
            let Some(text) = undashed.filter(|text| !text.is_empty()) else {
                flags.push(Flag { name: None, value: Some(word), position });
                continue;
            };
            if let Some((name, value)) = text.split_once('=') {
                flags.push(Flag { name: Some(name), value: Some(value), position });
            } else if TAKE_A_VALUE.contains(&text)
                && let Some((position, value)) = words.next()
            {
                flags.push(Flag { name: Some(text), value: Some(value), position });
            } else {
                flags.push(Flag { name: Some(text), value: None, position });
            }
        }
        Self(flags)
    }

    pub fn iter(&self) -> impl Iterator<Item = Flag<'a>> {
        self.0.iter().copied()
    }

    /// Whether the flag is in effect. For a switch the last mention counts, and `-name=false` turns it off.
    pub fn has(&self, name: &str) -> bool {
        let Some(last) = self.0.iter().rfind(|flag| flag.name == Some(name)) else { return false };
        TAKE_A_VALUE.contains(&name) || !last.value.is_some_and(|value| FALSE.contains(&value))
    }

    /// Every value that the flag is given, in order.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.iter().filter(move |flag| flag.name == Some(name)).filter_map(|flag| flag.value)
    }

    /// The flags with these names, each as one word, to be given to another command.
    pub fn words_for(&self, names: &[&str]) -> Vec<String> {
        self.iter().filter(|flag| flag.is_one_of(names)).map(Flag::to_word).collect()
    }

    /// Whether a plan with these flags may leave out changes that the code asks for.
    pub fn make_a_partial_plan(&self) -> bool {
        let narrowing =
            ["target", "target-file", "exclude", "exclude-file", "invoke", "refresh-only", "destroy"];
        narrowing.iter().any(|name| self.has(name))
    }
}

/// Quotes one word for `TF_CLI_ARGS`, so that [`super::split_words`] and Terraform read it back.
///
/// `shlex` quotes for a POSIX shell, whose rules are not quite Terraform's. Single quotes mean the same in both.
pub(crate) fn quote_word(word: &str) -> String {
    // Between single quotes there are no escapes, so a single quote stands between double ones.
    format!("'{}'", word.replace('\'', r#"'"'"'"#))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::terraform::split_words;

    #[test]
    fn a_value_means_the_same_in_each_spelling() {
        for line in ["-lock-timeout=5m x", "--lock-timeout=5m x", "-lock-timeout 5m x", "--lock-timeout 5m x"]
        {
            let words: Vec<_> = line.split(' ').collect();
            let flags: Vec<_> = Flags::parse(&words).iter().map(Flag::to_word).collect();
            assert_eq!(flags, ["-lock-timeout=5m", "x"]);
        }
    }

    #[test]
    fn the_last_mention_of_a_switch_counts() {
        assert!(Flags::parse(&["-destroy=false", "-destroy"]).has("destroy"));
        assert!(!Flags::parse(&["-destroy", "-destroy=0"]).has("destroy"));
    }

    #[test]
    fn a_value_that_looks_like_a_flag_is_no_flag() {
        assert!(!Flags::parse(&["-var", "-destroy"]).make_a_partial_plan());
        assert!(Flags::parse(&["-invoke", "action.a.b"]).make_a_partial_plan());
    }

    #[test]
    fn quoted_words_are_split_into_themselves() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut word = || -> String {
                (0..random.usize(0..6))
                    .map(|_| ['a', ' ', '\'', '"', '\\', '='][random.usize(0..6)])
                    .collect()
            };
            let words = vec![word(), word()];
            let line = words.iter().map(|word| quote_word(word)).collect::<Vec<_>>().join(" ");
            assert_eq!(split_words(&line), Some(words));
        }
    }
}
