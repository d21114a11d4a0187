//! What the code under test logs as an error, and the simulator's own account of a run.
//!
//! Each thread has its own errors, since each runs its own story.

use std::{cell::RefCell, fmt::Arguments, io, sync::LazyLock, time::Duration};

use tracing::Level;

pub(super) fn collect_errors() {
    // Every story but the first finds it done.
    let _ =
        tracing_subscriber::fmt().with_max_level(Level::ERROR).without_time().with_writer(|| Log).try_init();
    take_errors();
}

/// The lines since the last call.
pub(super) fn take_errors() -> String {
    String::from_utf8_lossy(&LOGGED.take()).into_owned()
}

/// Prints the start of a line if `BELFRY_TELL` is set.
pub(super) fn tell(time: Duration, line: Arguments) {
    static IS_WANTED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("BELFRY_TELL").is_some());
    if *IS_WANTED {
        eprintln!("{:9.3} {:.2000}", time.as_secs_f64(), line.to_string());
    }
}

struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOGGED.with_borrow_mut(|logged| logged.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

thread_local! {
    static LOGGED: RefCell<Vec<u8>> = RefCell::default();
}
