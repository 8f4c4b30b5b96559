//! Disk fault injection: preloaded into a process on Linux, this library intercepts the backends' file calls.
//!
//! It numbers the writes, syncs and resizes of files under `FAULT_DIRECTORY` from 1, and at call number `FAULT_AT`:
//!
//! | `FAULT` | Effect |
//! |---|---|
//! | `fail` | That call fails with `EIO`, and later ones succeed |
//! | `full` | That write is partial, and all later writes fail with `ENOSPC` |
//! | `tear` | That write is partial, and the process exits |
//! | `cut` | Power loss: some sectors written since their file's last sync are reverted, and the process exits |
//!
//! Without `FAULT_AT` it only prints the number of each call to standard error.

#![cfg(target_os = "linux")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fs::{File, OpenOptions};
use std::io::Seek;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Mutex;

const EIO: c_int = 5;
const ENOSPC: c_int = 28;
const SECTOR_BYTES: u64 = 512;
/// A process that still runs this long after the fault is killed, so that a hang fails its test.
const HANG_TIMEOUT_SECONDS: u32 = 60;
/// The exit code after a simulated crash.
const CRASH_EXIT_CODE: c_int = 99;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const u8) -> *mut c_void;
    safe fn __errno_location() -> *mut c_int;
    safe fn _exit(code: c_int) -> !;
    safe fn alarm(seconds: u32) -> u32;
}

/// The content of a sector before a write that has not been synced.
struct UnsyncedSector {
    inode: u64,
    offset: u64,
    old_bytes: Vec<u8>,
}

struct FaultInjector {
    call_count: u64,
    /// By inode. Reopened, so that they outlive the process's own descriptors.
    files: Vec<(u64, File)>,
    unsynced_sectors: Vec<UnsyncedSector>,
}

static FAULT_INJECTOR: Mutex<FaultInjector> =
    Mutex::new(FaultInjector { call_count: 0, files: Vec::new(), unsynced_sectors: Vec::new() });

thread_local! {
    /// Set during interception, so that the injector's own calls are not intercepted.
    static IS_INTERCEPTING: Cell<bool> = const { Cell::new(false) };
}

enum Call {
    /// `offset` is `None` for a write at the file's current position.
    Write {
        offset: Option<u64>,
        length: usize,
    },
    Sync,
    Resize,
}

impl FaultInjector {
    /// Calls `real` with the number of bytes to write, or returns the errno of an injected failure.
    fn handle_call(&mut self, fd: c_int, call: Call, real: &dyn Fn(usize) -> isize) -> Result<isize, c_int> {
        // SAFETY: the caller owns `fd` and keeps it open during this call, and it is not closed here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(fd) });
        let inode = file.metadata().map_or(0, |metadata| metadata.ino());
        self.call_count += 1;
        let Some(fault_call_number) =
            std::env::var("FAULT_AT").ok().and_then(|fault_call_number| fault_call_number.parse().ok())
        else {
            eprintln!("disk call {}", self.call_count);
            return Ok(real(call.write_length()));
        };
        let fault_mode = std::env::var("FAULT").unwrap_or_default();
        if self.call_count == fault_call_number {
            alarm(HANG_TIMEOUT_SECONDS);
        }
        if let (Call::Write { offset, length }, "cut") = (&call, fault_mode.as_str()) {
            self.record_unsynced_write(
                fd,
                inode,
                offset.or_else(|| (&*file).stream_position().ok()).unwrap_or(0),
                *length as u64,
            );
        }
        match (fault_mode.as_str(), self.call_count.cmp(&fault_call_number), &call) {
            ("fail", std::cmp::Ordering::Equal, _) => Err(EIO),
            ("full", std::cmp::Ordering::Equal, Call::Write { length: 2.., .. }) => Ok(real(call.write_length() / 2)),
            ("full", order, Call::Write { .. }) if order.is_ge() => Err(ENOSPC),
            ("tear" | "cut", std::cmp::Ordering::Equal, _) => {
                if let Call::Write { length, .. } = call {
                    // A disk writes whole sectors.
                    real(length / 2 / SECTOR_BYTES as usize * SECTOR_BYTES as usize);
                }
                self.simulate_power_loss(fault_call_number);
                _exit(CRASH_EXIT_CODE)
            }
            (_, _, Call::Sync) => {
                self.unsynced_sectors.retain(|sector| sector.inode != inode);
                Ok(real(0))
            }
            _ => Ok(real(call.write_length())),
        }
    }

    fn record_unsynced_write(&mut self, fd: c_int, inode: u64, offset: u64, length: u64) {
        if !self.files.iter().any(|file| file.0 == inode) {
            let file = OpenOptions::new().read(true).write(true).open(format!("/proc/self/fd/{fd}"));
            self.files.extend(file.ok().map(|file| (inode, file)));
        }
        let Some((_, file)) = self.files.iter().find(|file| file.0 == inode) else { return };
        for sector in offset / SECTOR_BYTES..(offset + length).div_ceil(SECTOR_BYTES) {
            let (start, end) = (offset.max(sector * SECTOR_BYTES), (offset + length).min((sector + 1) * SECTOR_BYTES));
            let mut old_bytes = vec![0; (end - start) as usize];
            let _ = file.read_at(&mut old_bytes, start);
            self.unsynced_sectors.push(UnsyncedSector { inode, offset: start, old_bytes });
        }
    }

    /// Reverts all the unsynced sectors, or about half of them, depending on `seed`.
    fn simulate_power_loss(&self, seed: u64) {
        for sector in self.unsynced_sectors.iter().rev() {
            let is_selected = (sector.offset / SECTOR_BYTES + seed).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 63 == 1;
            if let Some((_, file)) =
                self.files.iter().find(|file| file.0 == sector.inode && (is_selected || seed.is_multiple_of(3)))
            {
                let _ = file.write_all_at(&sector.old_bytes, sector.offset);
            }
        }
    }
}

impl Call {
    fn write_length(&self) -> usize {
        if let Self::Write { length, .. } = self { *length } else { 0 }
    }
}

fn intercept(fd: c_int, call: Call, real: &dyn Fn(usize) -> isize) -> isize {
    if fd <= 2 || IS_INTERCEPTING.replace(true) {
        return real(call.write_length());
    }
    let path = std::fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default();
    let result = match std::env::var_os("FAULT_DIRECTORY") {
        Some(directory) if path.starts_with(&directory) => FAULT_INJECTOR.lock().unwrap().handle_call(fd, call, real),
        _ => Ok(real(call.write_length())),
    };
    IS_INTERCEPTING.set(false);
    result.unwrap_or_else(|errno| {
        // SAFETY: `__errno_location` returns a valid pointer to this thread's errno.
        unsafe { *__errno_location() = errno };
        -1
    })
}

/// Interposes C library functions. Each entry gives its `Call` and the arguments for the real function.
macro_rules! replace {
    ($($name:ident($fd:ident $(, $argument:ident: $type:ty)*) -> $result:ty = $call:expr, |$length:pat_param| ($($passed:expr),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($fd: c_int $(, $argument: $type)*) -> $result {
            const NEXT_LIBRARY: *mut c_void = usize::MAX as *mut c_void;
            type Real = extern "C" fn(c_int $(, $type)*) -> $result;
            // SAFETY: the name ends in a NUL, and is that of a C library function with this signature.
            let real = unsafe { std::mem::transmute::<*mut c_void, Real>(dlsym(NEXT_LIBRARY, concat!(stringify!($name), "\0").as_ptr())) };
            intercept($fd, $call, &|$length| real($fd $(, $passed)*) as isize) as $result
        }
    )*};
}

replace! {
    write(fd, bytes: *const c_void, length: usize) -> isize = Call::Write { offset: None, length }, |length| (bytes, length);
    pwrite64(fd, bytes: *const c_void, length: usize, offset: u64) -> isize =
        Call::Write { offset: Some(offset), length }, |length| (bytes, length, offset);
    fsync(fd) -> c_int = Call::Sync, |_| ();
    fdatasync(fd) -> c_int = Call::Sync, |_| ();
    ftruncate64(fd, size: u64) -> c_int = Call::Resize, |_| (size);
}
