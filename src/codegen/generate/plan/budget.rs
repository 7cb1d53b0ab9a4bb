//! Limits on a whole plan. Each stack may keep its own, while all together fill the memory or take hours.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::diagnostic::{Diagnostic, Span};
use crate::language::eval::is_too_long;

const MAX_BYTES: usize = 512 << 20;
const MAX_RUNAWAY_STACKS: usize = 3;

#[derive(Default)]
pub(super) struct Budget {
    bytes: AtomicUsize,
    runaway_stacks: AtomicUsize,
    /// Why planning was given up.
    pub refusal: OnceLock<Diagnostic>,
}

impl Budget {
    /// Counts what was planned for one stack: the size and the label of each file, and the errors.
    pub fn count<'s>(&self, files: impl Iterator<Item = (usize, &'s Span)>, errors: &[Diagnostic]) {
        if let Some(error) = errors.iter().find(|error| is_too_long(error))
            && self.runaway_stacks.fetch_add(1, Relaxed) >= MAX_RUNAWAY_STACKS
        {
            let note = format!("more than {MAX_RUNAWAY_STACKS} stacks fail so, and nothing is generated");
            _ = self.refusal.set(error.clone().note(note));
        }
        for (bytes, label) in files {
            if self.bytes.fetch_add(bytes, Relaxed) + bytes > MAX_BYTES {
                let message =
                    format!("there is too much to write: the limit is {} MiB for a run", MAX_BYTES >> 20);
                let error = Diagnostic::error(message).at(label).fatal_if(true);
                _ = self
                    .refusal
                    .set(error.hint("if that much is meant, generate in one directory at a time"));
            }
        }
    }
}
