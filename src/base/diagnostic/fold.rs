//! Folds repeated warnings, so that one mistake that was copied into a hundred files does not fill the screen.

use rustc_hash::FxHashMap;

use super::{Diagnostic, Diagnostics, Severity, listing};

/// The most warnings with one message that are each shown with their code.
const MOST_ALIKE: usize = 3;

impl Diagnostics {
    /// Replaces many warnings that differ only in their location by the first, with a note that names the others.
    pub fn folded(self) -> Self {
        let can_fold = |it: &Diagnostic| it.severity == Severity::Warning && it.span.is_some();
        let mut locations = FxHashMap::<String, Vec<String>>::default();
        for warning in self.iter().filter(|it| can_fold(it)) {
            locations
                .entry(warning.message.clone())
                .or_default()
                .extend(warning.span.as_ref().map(ToString::to_string));
        }
        locations.retain(|_, locations| locations.len() > MOST_ALIKE);
        let mut folded = Self::default();
        for diagnostic in self {
            match locations.get_mut(&diagnostic.message).filter(|_| can_fold(&diagnostic)) {
                None => folded.push(diagnostic),
                // The first warning with this message has taken the locations.
                Some(locations) if locations.is_empty() => {}
                Some(locations) => {
                    let others = &std::mem::take(locations)[1..];
                    folded.push(diagnostic.note(format!(
                        "the same holds in {} more places:\n{}",
                        others.len(),
                        listing(others)
                    )));
                }
            }
        }
        folded
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::diagnostic::{Source, Span};

    #[test]
    fn many_warnings_of_one_kind_become_one_and_errors_stay() {
        let at = |number: usize| Span::new(&Source::new(&*format!("f{number}"), "x"), 0..1);
        let warnings = (0..100).map(|number| Diagnostic::warning("again").at(&at(number)));
        let errors = (0..5).map(|number| Diagnostic::error("again").at(&at(number)));
        let folded = warnings.chain(errors).collect::<Diagnostics>().folded();
        assert_eq!(folded.len(), 6);
        assert!(folded[0].notes[0].contains("99 more places"), "{:?}", folded[0].notes);
    }
}
