//! Under `LD_PRELOAD`, adds `SLOW_FSYNC_MICROS` to each fsync that goes through the C library.
#![cfg(target_os = "linux")]
#![expect(unsafe_code, reason = "it replaces two C functions, and makes their system calls itself")]

use std::{
    env,
    ffi::{c_int, c_long},
    sync::LazyLock,
    thread,
    time::Duration,
};

static DELAY: LazyLock<Duration> = LazyLock::new(|| {
    let micros = env::var("SLOW_FSYNC_MICROS").ok().and_then(|text| text.parse().ok());
    Duration::from_micros(micros.unwrap_or(0))
});

fn slowly(call: c_long, file: c_int) -> c_int {
    thread::sleep(*DELAY);
    // SAFETY: both calls take one descriptor, and touch none of this process's memory.
    unsafe { libc::syscall(call, file) as c_int }
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: c_int) -> c_int {
    slowly(libc::SYS_fsync, file)
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: c_int) -> c_int {
    slowly(libc::SYS_fdatasync, file)
}
