//! Ctrl-C during a statement. Python's handler only sets a flag that the interpreter checks later, so it is replaced
//! for the duration of a statement. Running statements on another thread would cost more than a point lookup.

use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};

use surmise::CancelFlag;

/// The cancel flag of the running statement. Only the main thread writes it.
static ACTIVE_CANCEL_FLAG: AtomicPtr<CancelFlag> = AtomicPtr::new(null_mut());
/// Set while the handler, which may run on any thread, could be using that flag.
static IS_HANDLER_RUNNING: AtomicBool = AtomicBool::new(false);

extern "C" fn handle_sigint(_: libc::c_int) {
    IS_HANDLER_RUNNING.store(true, SeqCst);
    // SAFETY: `with_sigint_handler` keeps the flag alive until the pointer is null again and no handler is running.
    if let Some(flag) = unsafe { ACTIVE_CANCEL_FLAG.load(SeqCst).as_ref() } {
        flag.cancel();
    }
    IS_HANDLER_RUNNING.store(false, SeqCst);
    // SAFETY: Python documents this call as safe in a signal handler, without the interpreter's lock.
    unsafe { pyo3::ffi::PyErr_SetInterrupt() };
}

fn swap_handler(new: &libc::sigaction) -> libc::sigaction {
    let mut old = *new;
    // SAFETY: both pointers are to whole structs, and each handler that is passed here is valid for SIGINT.
    unsafe { libc::sigaction(libc::SIGINT, new, &mut old) };
    old
}

/// Runs `statement` with a SIGINT handler that sets `flag`. Must be called on Python's main thread.
pub(crate) fn with_sigint_handler<T>(flag: &CancelFlag, statement: impl FnOnce() -> T) -> T {
    struct HandlerGuard(libc::sigaction);

    impl Drop for HandlerGuard {
        fn drop(&mut self) {
            swap_handler(&self.0);
            ACTIVE_CANCEL_FLAG.store(null_mut(), SeqCst);
            while IS_HANDLER_RUNNING.load(SeqCst) {
                std::hint::spin_loop();
            }
        }
    }

    static SIGINT_ACTION: LazyLock<libc::sigaction> = LazyLock::new(|| {
        // SAFETY: all zeros is a valid `sigaction`: no handler, mask or flags.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        action.sa_sigaction = handle_sigint as *const () as usize;
        action
    });
    ACTIVE_CANCEL_FLAG.store(std::ptr::from_ref(flag).cast_mut(), SeqCst);
    let guard = HandlerGuard(swap_handler(&SIGINT_ACTION));
    if [libc::SIG_IGN, libc::SIG_DFL].contains(&guard.0.sa_sigaction) {
        // The program ignores SIGINT or uses the default action, so its disposition is restored.
        drop(guard);
    }
    statement()
}
