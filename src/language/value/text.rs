//! Defines [`Text`], a string of which only parts may be known before a run, such as `"envs/${var.name}/state"`.

use std::fmt;

use crate::base::path::ProjectPath;

/// A string with gaps. No known piece is empty, and no two known pieces stand side by side, so equal texts have equal
/// pieces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Text(Vec<Piece>);

/// One part of a [`Text`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Piece {
    /// The path of a directory of the project, however Terraform spells it. `None` is the root module's.
    Directory(Option<ProjectPath>),
    /// Any text.
    Gap,
    /// Any text within one name of a path.
    NameGap,
    Known(String),
}

impl Piece {
    pub fn is_gap(&self) -> bool {
        matches!(self, Self::Gap | Self::NameGap)
    }
}

impl Text {
    /// The text of which nothing is known.
    pub fn unknown() -> Self {
        Self(vec![Piece::Gap])
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.0
    }

    /// Appends `piece`, merging it with the last piece if both are known or both are the same kind of gap.
    pub fn push(&mut self, piece: Piece) {
        match (self.0.last_mut(), piece) {
            (_, Piece::Known(text)) if text.is_empty() => {}
            (Some(Piece::Known(last)), Piece::Known(text)) => last.push_str(&text),
            (Some(Piece::Gap), Piece::Gap) | (Some(Piece::NameGap), Piece::NameGap) => {}
            (_, piece) => self.0.push(piece),
        }
    }

    /// This text, followed by `more`.
    pub fn then(mut self, more: impl Into<Text>) -> Self {
        for piece in more.into().0 {
            self.push(piece);
        }
        self
    }

    /// The whole string, or `None` unless all of it is known.
    pub fn known(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Piece::Known(text)] => Some(text),
            _ => None,
        }
    }

    /// Whether the text is known to be `string`.
    pub fn is(&self, string: &str) -> bool {
        self.known() == Some(string)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_gaps(&self) -> bool {
        self.0.iter().any(Piece::is_gap)
    }

    pub fn starts_with_gap(&self) -> bool {
        self.0.first().is_some_and(Piece::is_gap)
    }

    /// The known part at the start, which may be empty.
    pub fn start(&self) -> &str {
        match self.0.first() {
            Some(Piece::Known(text)) => text,
            _ => "",
        }
    }

    /// The known part at the end, which may be empty.
    pub fn end(&self) -> &str {
        match self.0.last() {
            Some(Piece::Known(text)) => text,
            _ => "",
        }
    }

    pub fn known_parts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Known(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// Whether one of the known parts holds `part`.
    pub fn contains(&self, part: &str) -> bool {
        self.known_parts().any(|known| known.contains(part))
    }

    /// The number of known bytes, with one for each other piece.
    pub fn len(&self) -> usize {
        let length = |piece: &Piece| match piece {
            Piece::Known(text) => text.len(),
            _ => 1,
        };
        self.0.iter().map(length).sum()
    }

    /// The text after `prefix`, or `None` unless the known start begins with it.
    pub fn strip_prefix(&self, prefix: &str) -> Option<Self> {
        let rest = self.start().strip_prefix(prefix)?;
        Some(self.with_start(rest))
    }

    /// The same text with another known start.
    pub fn with_start(&self, start: &str) -> Self {
        let skipped = usize::from(!self.start().is_empty());
        Self::from(start).then(&self.0[skipped..])
    }

    /// The same text with another known end.
    pub fn with_end(&self, end: &str) -> Self {
        let kept = self.0.len() - usize::from(!self.end().is_empty());
        Self::from(&self.0[..kept]).then(end)
    }

    /// Replaces each known part by what `change` makes of it.
    pub fn map_known<T: Into<Text>>(&self, change: impl Fn(&str) -> T) -> Self {
        let mut changed = Self::default();
        for piece in &self.0 {
            match piece {
                Piece::Known(text) => changed = changed.then(change(text)),
                other => changed.push(other.clone()),
            }
        }
        changed
    }

    /// Replaces each of `characters` in the known parts by `piece`.
    pub fn replace(&self, characters: &[char], piece: &Piece) -> Self {
        Self::join(&self.split(|c| characters.contains(&c)), &piece.clone().into())
    }

    /// Splits at the known characters that are separators. A gap is taken to hold none.
    pub fn split(&self, is_separator: impl Fn(char) -> bool) -> Vec<Self> {
        let mut parts = Vec::new();
        let mut part = Self::default();
        for piece in &self.0 {
            let Piece::Known(text) = piece else {
                part.push(piece.clone());
                continue;
            };
            for (position, word) in text.split(&is_separator).enumerate() {
                if position > 0 {
                    parts.push(std::mem::take(&mut part));
                }
                part.push(Piece::Known(word.to_owned()));
            }
        }
        parts.push(part);
        parts
    }

    /// The texts before and after the first known `separator`.
    pub fn split_once(&self, separator: char) -> Option<(Self, Self)> {
        self.0.iter().enumerate().find_map(|(position, piece)| {
            let Piece::Known(text) = piece else { return None };
            let (before, after) = text.split_once(separator)?;
            Some((
                Self::from(&self.0[..position]).then(before),
                Self::from(after).then(&self.0[position + 1..]),
            ))
        })
    }

    /// Concatenates `parts`, with `separator` between them.
    pub fn join<'t>(parts: impl IntoIterator<Item = &'t Self>, separator: &Self) -> Self {
        let mut joined = Self::default();
        for (position, part) in parts.into_iter().enumerate() {
            if position > 0 {
                joined = joined.then(separator);
            }
            joined = joined.then(part);
        }
        joined
    }

    /// The text that all of `texts` start with, followed by a gap.
    pub fn common_start(texts: &[Self]) -> Self {
        let mut common = texts.first().cloned().unwrap_or_default();
        for text in texts {
            let equal_pieces = common.0.iter().zip(&text.0).take_while(|(a, b)| a == b).count();
            let shared = match (common.0.get(equal_pieces), text.0.get(equal_pieces)) {
                (Some(Piece::Known(a)), Some(Piece::Known(b))) => {
                    let length = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
                    &a[..a.floor_char_boundary(length)]
                }
                _ => "",
            };
            common = Self::from(&common.0[..equal_pieces]).then(shared);
        }
        common.then(Piece::Gap)
    }

    /// Whether some string matches both texts.
    pub fn may_equal(&self, other: &Self) -> bool {
        match (self.known(), other.known()) {
            (Some(own), Some(others)) => own == others,
            (Some(own), None) => other.can_become(own),
            (None, Some(others)) => self.can_become(others),
            // Whatever lies between the gaps of one can go into a gap of the other.
            (None, None) => {
                (self.start().starts_with(other.start()) || other.start().starts_with(self.start()))
                    && (self.end().ends_with(other.end()) || other.end().ends_with(self.end()))
            }
        }
    }

    /// Whether the gaps, of which there is at least one, can be filled so as to give `string`.
    fn can_become(&self, string: &str) -> bool {
        let middle = string.strip_prefix(self.start()).and_then(|rest| rest.strip_suffix(self.end()));
        let Some(mut rest) = middle else { return false };
        for piece in self.0.get(1..self.0.len() - 1).unwrap_or_default() {
            if let Piece::Known(part) = piece {
                let Some((_, after)) = rest.split_once(part.as_str()) else { return false };
                rest = after;
            }
        }
        true
    }
}

/// The text with `*` for each gap.
impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for piece in &self.0 {
            f.write_str(match piece {
                Piece::Known(text) => text,
                Piece::Gap | Piece::NameGap => "*",
                Piece::Directory(Some(dir)) => dir.as_str(),
                Piece::Directory(None) => ".",
            })?;
        }
        Ok(())
    }
}

impl From<Piece> for Text {
    fn from(piece: Piece) -> Self {
        let mut text = Self::default();
        text.push(piece);
        text
    }
}

impl From<&[Piece]> for Text {
    fn from(pieces: &[Piece]) -> Self {
        let mut text = Self::default();
        for piece in pieces {
            text.push(piece.clone());
        }
        text
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Piece::Known(text).into()
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&Text> for Text {
    fn from(text: &Text) -> Self {
        text.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_gaps(pattern: &str) -> Text {
        Text::from(pattern).replace(&['*'], &Piece::Gap)
    }

    #[test]
    fn a_text_may_equal_just_the_strings_that_fit_it() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut draw = |letters: &[char]| {
            (0..random.usize(..6)).filter_map(|_| random.choice(letters)).collect::<String>()
        };
        for _ in 0..500 {
            let pattern = draw(&['a', 'b', '*']);
            let plain = draw(&['a', 'b']);
            let is_match =
                regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap().is_match(&plain);
            assert_eq!(
                with_gaps(&pattern).may_equal(&plain.as_str().into()),
                is_match,
                "{pattern:?} {plain:?}"
            );

            let both = [with_gaps(&pattern), plain.as_str().into()];
            assert!(Text::common_start(&both).may_equal(&both[1]), "{pattern:?} {plain:?}");
            assert_eq!(Text::join(&both[0].split(|c| c == 'a'), &"a".into()), both[0]);
        }
    }

    #[test]
    fn no_character_stands_for_a_gap() {
        let text = Text::from("a\u{0}\u{1}\u{2}*");
        assert!(!text.has_gaps() && !text.may_equal(&"ab".into()));
    }
}
