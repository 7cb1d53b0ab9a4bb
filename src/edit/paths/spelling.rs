//! The new text of one path.

use std::path::Path;

use crate::base::path::{ProjectPath, clean};
use crate::edit::relocation::Relocation;

/// The text that leads from the new place of `base` to the new place of what `text` leads to now, in the same
/// style. `None` if that is `text` itself. `needs_dot` makes a path downwards start with `./`.
pub(super) fn respell(
    relocation: &Relocation,
    base: &ProjectPath,
    text: &str,
    needs_dot: bool,
) -> Option<String> {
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
            let (from, to) = (path(&steps(&["a", "b"], 1)), path(&format!("c/{}", steps(&["a", "b"], 0))));
            let relocation = Relocation { from, to, left_behind: Vec::new() };
            let (base, text) = (path(&steps(&["a", "b"], 0)), steps(&["a", "b", "..", "..", "."], 1));
            let new = respell(&relocation, &base, &text, true).unwrap_or(text.clone());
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
        let new = |base: &str, text: &str, needs_dot| respell(&relocation, &path(base), text, needs_dot);
        assert_eq!(new("z", "/a/x/", false).unwrap(), "/b/c/x/");
        assert_eq!(new("a", "../b/c2", false).unwrap(), "../c2");
        assert_eq!(new("b", "../a", true).unwrap(), "./c");
        assert_eq!(new("a", "./x/../y", true), None);
    }
}
