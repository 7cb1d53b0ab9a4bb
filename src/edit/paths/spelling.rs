//! Works out the new text of one path.

use std::path::Path;

use crate::base::path::{ProjectPath, clean};
use crate::edit::relocation::Relocation;

/// Whether a relative path that leads downwards starts with `./`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LeadingDot {
    /// Always, as in the source of a local module.
    Required,
    /// Only if the old path did.
    AsWritten,
}

/// Rewrites the path `text`, which starts at `base`, so that it leads to the same file after the relocation, in the
/// same style. Returns `None` if it need not change.
pub(super) fn respell(
    relocation: &Relocation,
    base: &ProjectPath,
    text: &str,
    leading_dot: LeadingDot,
) -> Option<String> {
    let needs_dot = leading_dot == LeadingDot::Required;
    let new_base = relocation.apply(base);
    let mut new = match base.resolve(text).map(|target| relocation.apply(&target)) {
        Some(target) if new_base.resolve(text).as_ref() == Some(&target) => return None,
        Some(target) if text.starts_with('/') => target.to_string(),
        Some(target) => target.relative_to(&new_base),
        None if text.starts_with('/') => return None,
        None => {
            let from_root = clean(&Path::new(base.relative()).join(text));
            let to_root = ProjectPath::root().relative_to(&new_base);
            clean(&Path::new(&to_root).join(from_root)).to_string_lossy().replace('\\', "/")
        }
    };
    let starts_with_dots = matches!(new.split('/').next(), Some("." | ".."));
    if (needs_dot || text.starts_with("./")) && !starts_with_dots {
        new.insert_str(0, "./");
    }
    if text.ends_with('/') || (needs_dot && !new.contains('/')) {
        new.push('/');
    }
    (new != text).then_some(new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> ProjectPath {
        ProjectPath::root().resolve_clamped(text)
    }

    #[test]
    fn a_path_arrives_where_its_target_went() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut steps = |names: &[&str], least: usize| {
            (0..random.usize(least..4))
                .map(|_| names[random.usize(..names.len())])
                .collect::<Vec<_>>()
                .join("/")
        };
        for _ in 0..3000 {
            let from = path(&steps(&["a", "b"], 1));
            let to = path(&format!("c/{}", steps(&["a", "b"], 0)));
            let relocation = Relocation { from, to, left_behind: Vec::new() };
            let base = path(&steps(&["a", "b"], 0));
            let text = steps(&["a", "b", "..", "..", "."], 1);
            let new = respell(&relocation, &base, &text, LeadingDot::Required).unwrap_or(text.clone());
            // Below a deep prefix, even a path that leaves the project has a target.
            let arrival = |base: &ProjectPath, text: &str| path(&format!("/1/2/3/4{base}/{text}"));
            let expected = base
                .resolve(&text)
                .map_or(arrival(&base, &text), |target| arrival(&relocation.apply(&target), ""));
            assert_eq!(arrival(&relocation.apply(&base), &new), expected, "{text} from {base}");
        }
    }

    #[test]
    fn the_style_is_kept() {
        let relocation = Relocation { from: path("a"), to: path("b/c"), left_behind: Vec::new() };
        let new = |base: &str, text: &str, leading_dot| respell(&relocation, &path(base), text, leading_dot);
        assert_eq!(new("z", "/a/x/", LeadingDot::AsWritten).unwrap(), "/b/c/x/");
        assert_eq!(new("a", "../b/c2", LeadingDot::AsWritten).unwrap(), "../c2");
        assert_eq!(new("b", "../a", LeadingDot::Required).unwrap(), "./c");
        assert_eq!(new("a", "./x/../y", LeadingDot::Required), None);
    }
}
