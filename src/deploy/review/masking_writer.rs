//! Hides the secrets in a command's output while it is passed on.

use std::io::Write;

use parking_lot::{Mutex, RwLock};

use crate::analysis::terraform::Secrets;

/// Anything that can hide the secrets in whole lines.
pub(crate) trait MaskLines: Sync {
    fn mask_lines(&self, lines: &str) -> String;
}

impl MaskLines for Secrets {
    fn mask_lines(&self, lines: &str) -> String {
        self.hide_in(lines)
    }
}

impl MaskLines for RwLock<Secrets> {
    fn mask_lines(&self, lines: &str) -> String {
        self.read().hide_in(lines)
    }
}

impl MaskLines for Mutex<Secrets> {
    fn mask_lines(&self, lines: &str) -> String {
        self.lock().hide_in(lines)
    }
}

impl<F: Fn(&str) -> String + Sync> MaskLines for F {
    fn mask_lines(&self, lines: &str) -> String {
        self(lines)
    }
}

/// A writer that passes on whole lines, without their secrets and without anything that steers a terminal or a runner.
pub(crate) struct MaskingWriter<'a> {
    inner: &'a mut (dyn Write + Send),
    mask: &'a dyn MaskLines,
    /// The bytes of a line that has not ended yet.
    unfinished: Vec<u8>,
}

impl<'a> MaskingWriter<'a> {
    pub fn new(inner: &'a mut (dyn Write + Send), mask: &'a dyn MaskLines) -> Self {
        Self { inner, mask, unfinished: Vec::new() }
    }

    /// Masks and writes the first `length` bytes that are held back.
    fn pass_on(&mut self, length: usize) -> std::io::Result<()> {
        let lines: Vec<_> = self.unfinished.drain(..length).collect();
        let masked = self.mask.mask_lines(&String::from_utf8_lossy(&lines));
        self.inner.write_all(crate::base::diagnostic::printable_lines(&masked).as_bytes())
    }
}

impl Write for MaskingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.unfinished.extend(bytes);
        if let Some(end) = memchr::memrchr(b'\n', bytes) {
            self.pass_on(self.unfinished.len() - bytes.len() + end + 1)?;
        }
        Ok(bytes.len())
    }

    /// An unfinished line is held back, since it may end in half a secret.
    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Drop for MaskingWriter<'_> {
    fn drop(&mut self) {
        _ = self.pass_on(self.unfinished.len());
    }
}
