//! Shows which stacks are running, and for how long: live on a terminal, and line by line in a log.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;

use super::Context;
use crate::base::diagnostic::printable;

const REFRESH: Duration = Duration::from_millis(200);
/// How often a log says what is still running.
const REMINDER: Duration = Duration::from_secs(60);
/// The most stacks that the live view names.
const MOST_SHOWN: usize = 10;

/// The live view, while there is one. All other output has to make room for it.
static VIEW: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Calls `write`, which prints whole lines, with the live view out of its way.
pub(super) fn above_live_view<T>(write: impl FnOnce() -> T) -> T {
    let view = VIEW.lock().clone();
    match view {
        Some(view) => view.suspend(write),
        None => write(),
    }
}

/// The progress display of a command that works in many stacks.
pub(super) struct Activity<'a> {
    cx: &'a Context,
    /// What is done to each stack, such as `planning`.
    verb: &'static str,
    /// Whether there is a terminal to redraw.
    is_live: bool,
    state: Mutex<Counts>,
}

/// How many stacks there are, how many are done, and which are running.
#[derive(Default)]
struct Counts {
    total: usize,
    done: usize,
    /// The name and start of each running stack, in the order of their starts.
    running: Vec<(String, Instant)>,
}

impl<'a> Activity<'a> {
    /// Runs `work`, which tells the activity as each stack starts and ends.
    pub fn during<T>(cx: &'a Context, verb: &'static str, work: impl FnOnce(&Self) -> T) -> T {
        let target = ProgressDrawTarget::stderr();
        let is_live = !cx.args.quiet && std::io::stderr().is_terminal() && !target.is_hidden();
        let activity = &Self { cx, verb, is_live, state: Mutex::default() };
        if is_live {
            let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
            *VIEW.lock() = Some(ProgressBar::with_draw_target(None, target).with_style(style));
        }
        let result = std::thread::scope(|scope| {
            let (_working, finished) = mpsc::channel::<()>();
            scope.spawn(move || {
                while finished.recv_timeout(if is_live { REFRESH } else { REMINDER })
                    == Err(RecvTimeoutError::Timeout)
                {
                    activity.show_running();
                }
            });
            work(activity)
        });
        if let Some(view) = VIEW.lock().take() {
            view.finish_and_clear();
        }
        result
    }

    /// Sets how many stacks there are, for the `[3/8]` in front of each result.
    pub fn set_total(&self, total: usize) {
        self.state.lock().total = total;
    }

    /// Shows the stack `name` as running. A log gets a line for it.
    pub fn start(&self, name: &str) {
        self.start_quietly(name);
        if !self.is_live {
            self.cx.say(format!("{}: {}", printable(name), self.verb));
        }
    }

    /// Starts a stack that announces itself.
    pub fn start_quietly(&self, name: &str) {
        self.state.lock().running.push((name.to_owned(), Instant::now()));
    }

    /// Ends the stack `name` with a line that gives its `outcome` and its time.
    pub fn finish(&self, name: &str, outcome: &str) {
        let mut state = self.state.lock();
        let time = state.stop(name).map(|time| format!(" ({:.1} s)", time.as_secs_f64())).unwrap_or_default();
        state.done += 1;
        let line = format!("[{}/{}] {}: {outcome}{time}", state.done, state.total, printable(name));
        drop(state);
        self.cx.say(line);
    }

    /// Ends a stack without a line of its own.
    pub fn leave_out(&self, name: &str) {
        let mut state = self.state.lock();
        state.stop(name);
        state.total = state.total.saturating_sub(1);
    }

    /// Redraws the live view, or reminds a log of what is still running.
    fn show_running(&self) {
        let running = self.state.lock().running.clone();
        let described = running.iter().map(|(name, start)| {
            let elapsed = Duration::from_secs(start.elapsed().as_secs());
            format!("{} ({})", printable(name), humantime::format_duration(elapsed))
        });
        let view = VIEW.lock().clone();
        if let Some(view) = view {
            let mut lines: Vec<String> =
                described.take(MOST_SHOWN).map(|it| format!("{} {it}", self.verb)).collect();
            if running.len() > MOST_SHOWN {
                lines.push(format!("and {} more", running.len() - MOST_SHOWN));
            }
            view.set_message(lines.join("\n"));
        } else if !running.is_empty() {
            self.cx.say(format!("Still {}: {}", self.verb, described.collect::<Vec<_>>().join(", ")));
        }
    }
}

impl Counts {
    /// Takes `name` off the running stacks, and returns how long it ran.
    fn stop(&mut self, name: &str) -> Option<Duration> {
        let position = self.running.iter().position(|(running, _)| running == name)?;
        Some(self.running.remove(position).1.elapsed())
    }
}
