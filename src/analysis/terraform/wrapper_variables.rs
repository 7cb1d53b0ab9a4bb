//! Completes the paths that rest on a variable which a wrapper sets, as Terragrunt does with `inputs`.
//!
//! Without the wrapper's values, `file(var.certificate)` may be any file, and change detection can only guess. A guess
//! is only ever replaced by a complete answer. Every other path counts as it does without a wrapper.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::input_search::InputSearch;
use super::reads::{FileRead, reads_of};
use super::values::{Purpose, ValueResolver};
use super::{InputKind, Invocation};
use crate::language::value::{Piece, Text};

/// Gives the variables that a wrapper sets, or `None` if something else may override them.
///
/// It is a function, since few modules need the answer.
pub(crate) type WrapperVariables<'a> = &'a dyn Fn() -> Option<Invocation>;

impl InputSearch<'_> {
    /// The `reads` of the module at `node`, with the paths that the wrapper's variables complete.
    pub fn completed_by_wrapper(&self, node: usize, mut reads: Vec<FileRead>) -> Vec<FileRead> {
        let incomplete: FxHashSet<_> =
            reads.iter().filter(|read| is_incomplete(read)).map(FileRead::key).collect();
        let Some(find_variables) = self.wrapper_variables.filter(|_| !incomplete.is_empty()) else {
            return reads;
        };
        let Some(invocation) = self.wrapper_invocation.get_or_init(find_variables) else { return reads };

        let values = ValueResolver::new(self.reader, &self.nodes, invocation, Purpose::Read);
        let mut completed = Vec::new();
        for read in reads_of(&values, node) {
            if read.paths.is_empty() || !incomplete.contains(&read.key()) {
                continue;
            }
            let paths: Option<Vec<Text>> = read.paths.iter().map(|path| self.placed(path)).collect();
            if let Some(paths) = paths {
                completed.push(FileRead { paths, ..read });
            }
        }

        let answered: FxHashSet<_> = completed.iter().map(FileRead::key).collect();
        let is_guess = |read: &FileRead| read.paths.iter().all(Text::starts_with_gap);
        reads.retain(|read| !(is_guess(read) && answered.contains(&read.key())));
        reads.extend(completed);
        reads
    }

    /// `path` in a form that can be followed in the project, or `None` if it is not certain where it leads.
    fn placed(&self, path: &Text) -> Option<Text> {
        if path.has_gaps() {
            return None;
        }
        // The functions of a wrapper give paths of the host.
        if let Some(absolute) = path.known().map(Path::new).filter(|path| path.is_absolute()) {
            let inside = self.reader.files.inside(absolute);
            return Some(inside.map_or_else(|| path.clone(), |inside| Piece::Directory(Some(inside)).into()));
        }
        // A wrapper may run Terraform in a copy of the code, from where `..` leads elsewhere.
        (!path.contains("..")).then(|| path.clone())
    }
}

/// Whether `read` is a call of a file function whose path is known only in part, or not at all.
fn is_incomplete(read: &FileRead) -> bool {
    matches!(read.kind, InputKind::File | InputKind::Fileset) && read.paths.iter().any(Text::has_gaps)
}
