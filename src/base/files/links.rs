//! Follows the symbolic links in a path, as the operating system would.

use std::path::{Path, PathBuf};

use crate::base::path::clean;

/// The most links that one path may pass, as on Linux. More than this is taken for a loop.
const MOST_LINKS: usize = 40;

/// The error for a path that passes more than [`MOST_LINKS`] links.
pub(crate) struct LinkLoop {
    /// The path as far as it was resolved, with the remaining names after it.
    pub partly_resolved: PathBuf,
}

/// Resolves every link in the host path `path`, which need not exist.
///
/// `link_target` is asked about each path on the way, and gives the text of the link there, if it is one. The
/// directory `root` is taken to have no link in its own path, so a path that starts with it is followed from there.
pub(crate) fn follow_links(
    root: &Path,
    path: &Path,
    mut link_target: impl FnMut(&Path) -> Option<PathBuf>,
) -> Result<PathBuf, LinkLoop> {
    let mut reached = PathBuf::new();
    // The names that are still to be followed, with the next one last.
    let mut ahead = Vec::new();
    push_names(root, path, &mut reached, &mut ahead);
    let mut link_count = 0;
    while let Some(name) = ahead.pop() {
        reached = clean(&reached.join(name));
        let Some(target) = link_target(&reached) else { continue };
        link_count += 1;
        if link_count > MOST_LINKS {
            reached.extend(ahead.iter().rev());
            return Err(LinkLoop { partly_resolved: reached });
        }
        reached.pop();
        push_names(root, &target, &mut reached, &mut ahead);
    }
    Ok(reached)
}

/// Makes the names of `path` the next to be followed. If `path` starts with `root`, the walk goes on from there.
fn push_names(root: &Path, path: &Path, reached: &mut PathBuf, ahead: &mut Vec<PathBuf>) {
    let mut names = path;
    if let Ok(below_root) = path.strip_prefix(root) {
        root.clone_into(reached);
        names = below_root;
    }
    ahead.extend(names.iter().rev().map(PathBuf::from));
}
