//! Writes progress bars and notices to standard error. The bars are drawn only on a terminal.

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::terminal::{escape_control_chars, print_stderr};
use crate::Observer;

#[derive(Default)]
pub(super) struct ProgressReporter {
    multi_progress: MultiProgress,
    /// A bar for each running task, the innermost last.
    bars: Mutex<Vec<ProgressBar>>,
}

impl Observer for ProgressReporter {
    fn notice(&self, message: &str) {
        self.multi_progress.suspend(|| print_stderr(&format!("note: {message}")));
    }

    fn task_started(&self, name: &str, total: Option<u64>) {
        let template =
            if total.is_some() { "{msg} {wide_bar} {percent:>3}% {elapsed}" } else { "{msg} {spinner} {elapsed}" };
        let bar = self.multi_progress.add(total.map_or_else(ProgressBar::no_length, ProgressBar::new));
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        bar.set_message(escape_control_chars(name).into_owned());
        self.bars.lock().push(bar);
    }

    fn task_advanced(&self, steps: u64) {
        if let Some(bar) = self.bars.lock().last() {
            bar.inc(steps);
        }
    }

    fn task_ended(&self) {
        if let Some(bar) = self.bars.lock().pop() {
            bar.finish_and_clear();
            self.multi_progress.remove(&bar);
        }
    }
}
