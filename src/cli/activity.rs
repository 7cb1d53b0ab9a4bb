//! Which stacks are running, and for how long: live on a terminal, and line by line in a log.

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

pub(super) struct Activity<'a> {
    cx: &'a Context,
    /// Such as `planning`.
    verb: &'static str,
    is_live: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    total: usize,
    done: usize,
    /// In the order of their starts.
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

    pub fn expect(&self, total: usize) {
        self.state.lock().total = total;
    }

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

    fn show_running(&self) {
        let running = self.state.lock().running.clone();
        let described = running.iter().map(|(name, start)| {
            format!(
                "{} ({})",
                printable(name),
                humantime::format_duration(Duration::from_secs(start.elapsed().as_secs()))
            )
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

impl State {
    fn stop(&mut self, name: &str) -> Option<Duration> {
        let position = self.running.iter().position(|(running, _)| running == name)?;
        Some(self.running.remove(position).1.elapsed())
    }
}
