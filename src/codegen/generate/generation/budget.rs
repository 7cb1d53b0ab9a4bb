//! Limits the work of a whole generation run. Without it, each stack could stay within its own limits while all
//! together fill the memory or take hours.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::diagnostic::{Diagnostic, Span};
use crate::language::eval::is_too_long;

/// The most that one run may write.
const MAX_BYTES: usize = 512 << 20;
/// The most stacks that may reach the limit on evaluation steps before the run is given up.
const MAX_RUNAWAY_STACKS: usize = 3;

/// The running totals of a generation run, shared by its threads.
#[derive(Default)]
pub(super) struct GenerationBudget {
    bytes: AtomicUsize,
    runaway_stacks: AtomicUsize,
    /// The error that ends the run, once a limit has been passed.
    pub refusal: OnceLock<Diagnostic>,
}

impl GenerationBudget {
    /// Adds one stack to the totals, and sets `refusal` if that passes a limit. `files` has the size and label of each
    /// file to write.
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
