//! Shows one stack of a run: its progress, and the output of its commands.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::analysis::deployments::Deployment;
use crate::base::diagnostic::{Diagnostics, printable, printable_lines};
use crate::base::process::{Output, Stream};
use crate::cli::activity::{Activity, above_live_view};
use crate::cli::{Context, program_name};
use crate::deploy::run::{Observer, Task};
use crate::language::syntax::go_quote;

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub(in crate::cli) enum OutputMode {
    /// As it comes; in a parallel run, by whole lines
    Plain,
    /// Each line starts with its stack
    Prefixed,
    /// Each stack's output together, once the stack is done
    Grouped,
}

/// How the stacks of one run are shown.
#[derive(Clone, Copy)]
pub(in crate::cli) struct ConsoleOptions {
    pub mode: OutputMode,
    /// Whether other stacks may write at the same time, so that output must be passed on by whole lines.
    pub is_parallel: bool,
    pub is_dry: bool,
}

/// The lock for writing a line. Both streams may lead to one file, so they share it.
static WRITING: Mutex<()> = Mutex::new(());

/// Output that waits for the end of its stack.
type HeldOutput = Arc<Mutex<Vec<(Stream, Vec<u8>)>>>;

/// A writer for one stream of a command, which passes on whole lines only, each behind `prefix`.
struct LineWriter {
    stream: Stream,
    prefix: String,
    /// The start of a line whose end has not come yet.
    unfinished: Vec<u8>,
    /// Where lines wait under `--output grouped`.
    held: Option<HeldOutput>,
}

impl LineWriter {
    /// Writes whole lines to the stream, or holds them back.
    fn emit(&self, bytes: Vec<u8>) {
        match &self.held {
            Some(held) => held.lock().push((self.stream, bytes)),
            None => {
                let _writing = WRITING.lock();
                above_live_view(|| self.stream.relay(&bytes));
            }
        }
    }

    /// Passes on an unfinished line, with a line break added.
    fn end_line(&mut self) {
        if !self.unfinished.is_empty() {
            _ = self.write(b"\n");
        }
    }
}

impl Write for LineWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut finished = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished.extend(piece);
            if piece.ends_with(b"\n") {
                finished.extend(self.prefix.as_bytes());
                finished.append(&mut self.unfinished);
            }
        }
        if !finished.is_empty() {
            self.emit(finished);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The [`Observer`] of one stack. Dropping it prints what it has held back.
pub(in crate::cli) struct StackConsole<'a> {
    cx: &'a Context,
    stack: String,
    is_dry: bool,
    /// Whether commands write to terrace's own streams, with nothing in between.
    is_direct: bool,
    stdout: LineWriter,
    stderr: LineWriter,
    held_diagnostics: Diagnostics,
    activity: Option<&'a Activity<'a>>,
}

impl<'a> StackConsole<'a> {
    pub fn new(cx: &'a Context, stack: &Deployment, options: ConsoleOptions) -> Self {
        let ConsoleOptions { mode, is_parallel, is_dry } = options;
        let held = (mode == OutputMode::Grouped).then(HeldOutput::default);
        let prefix = if mode == OutputMode::Prefixed {
            format!("{} | ", printable(&stack.to_string()))
        } else {
            String::new()
        };
        let writer = |stream| LineWriter {
            stream,
            prefix: prefix.clone(),
            unfinished: Vec::new(),
            held: held.clone(),
        };
        let is_direct = mode == OutputMode::Plain && !is_parallel;
        Self {
            cx,
            stack: stack.to_string(),
            is_dry,
            is_direct,
            stdout: writer(Stream::Stdout),
            stderr: writer(Stream::Stderr),
            held_diagnostics: Diagnostics::default(),
            activity: None,
        }
    }

    /// Shows the stack as running until this console is dropped.
    pub fn shown_in(mut self, activity: &'a Activity<'a>) -> Self {
        // Grouped output names its stack only at the end.
        match self.stdout.held {
            Some(_) => activity.start(&self.stack),
            None => activity.start_quietly(&self.stack),
        }
        self.activity = Some(activity);
        self
    }

    fn end_lines(&mut self) {
        self.stdout.end_line();
        self.stderr.end_line();
    }
}

impl Observer for StackConsole<'_> {
    fn starting(&mut self, task: &Task) {
        self.end_lines();
        if self.cx.args.quiet {
            return;
        }
        let stack = &self.stack;
        let command = task.command.join(" ");
        let progress = match task.position {
            Some(at) => format!("{stack} (script:{} job:{}.{})> {command}\n", at.script, at.job, at.command),
            None => {
                let program = format!("{}:{}", program_name(), if self.is_dry { " (dry-run)" } else { "" });
                format!(
                    "{program} Entering stack in {stack}\n{program} Executing command {}\n",
                    go_quote(&command)
                )
            }
        };
        let progress = printable_lines(&progress);
        match self.stderr.held {
            Some(_) => self.stderr.emit(progress.into_bytes()),
            // Progress that is lost fails nothing.
            None => {
                let _writing = WRITING.lock();
                _ = above_live_view(|| io::stderr().write_all(progress.as_bytes()));
            }
        }
    }

    fn output(&mut self) -> Option<Output<'_>> {
        (!self.is_direct).then_some(Output { stdout: &mut self.stdout, stderr: &mut self.stderr })
    }

    fn report(&mut self, diagnostics: Diagnostics) {
        self.end_lines();
        if self.stdout.held.is_some() {
            return self.held_diagnostics.extend(diagnostics);
        }
        let _writing = WRITING.lock();
        self.cx.report(diagnostics);
    }
}

impl Drop for StackConsole<'_> {
    fn drop(&mut self) {
        if let Some(activity) = self.activity {
            activity.leave_out(&self.stack);
        }

        self.end_lines();
        let Some(held) = &self.stdout.held else { return };
        let _writing = WRITING.lock();
        above_live_view(|| {
            Stream::Stdout.relay(format!("==> {}\n", printable(&self.stack)).as_bytes());
            for (stream, bytes) in held.lock().iter() {
                stream.relay(bytes);
            }
        });
        self.cx.report(std::mem::take(&mut self.held_diagnostics));
    }
}
