//! Ctrl-C handling. It cancels the running statement; the [`InterruptMode`] decides whether the process also exits.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::Thread;

use parking_lot::Mutex;

use crate::CancelFlag;

/// 128 + SIGINT.
const SIGINT_EXIT_CODE: i32 = 130;

#[derive(Clone)]
pub(super) enum InterruptMode {
    /// Exits the process if no statement is running, or on a second interrupt.
    Script,
    /// Never exits the process, which may have an open transaction or an in-memory database.
    Shell,
    /// Unparks this thread.
    Waiting(Thread),
}

static MODE: Mutex<InterruptMode> = Mutex::new(InterruptMode::Script);
static STATEMENT_RUNNING: AtomicBool = AtomicBool::new(false);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub(super) fn install_handler(cancel: CancelFlag) {
    // If installation fails, Ctrl-C terminates the process, which is also safe.
    let _ = ctrlc::set_handler(move || {
        let is_repeated = INTERRUPTED.swap(true, Relaxed);
        match &*MODE.lock() {
            InterruptMode::Script if is_repeated || !STATEMENT_RUNNING.load(Relaxed) => {
                std::process::exit(SIGINT_EXIT_CODE)
            }
            InterruptMode::Script | InterruptMode::Shell => cancel.cancel(),
            InterruptMode::Waiting(thread) => thread.unpark(),
        }
    });
}

pub(super) fn set_mode(mode: InterruptMode) {
    *MODE.lock() = mode;
}

/// Clears the interrupt flag, and marks a statement as running for the duration of `statement`.
pub(super) fn run_interruptible<T>(statement: impl FnOnce() -> T) -> T {
    INTERRUPTED.store(false, Relaxed);
    STATEMENT_RUNNING.store(true, Relaxed);
    let result = statement();
    STATEMENT_RUNNING.store(false, Relaxed);
    result
}

/// Returns whether Ctrl-C was pressed since the last statement began.
pub(super) fn was_interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// Blocks until Ctrl-C is pressed.
pub(super) fn wait_for_interrupt() {
    INTERRUPTED.store(false, Relaxed);
    set_mode(InterruptMode::Waiting(std::thread::current()));
    while !was_interrupted() {
        std::thread::park();
    }
    set_mode(InterruptMode::Script);
}
