//! Says what is going on when work takes long enough for someone to wonder.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_secs(1);
const ERASE_LINE: &str = "\r\x1b[K";

/// Does `work`. On a terminal, shows the activity and a clock meanwhile, and then erases them.
pub fn with_spinner<T>(activity: &'static str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let start = Instant::now();
            let mut shown = false;
            while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let _ = write!(
                    io::stderr(),
                    "{ERASE_LINE}leakscan: {activity} ({} s)",
                    start.elapsed().as_secs()
                );
                shown = true;
            }
            if shown {
                let _ = write!(io::stderr(), "{ERASE_LINE}");
            }
        });
        let _working = working;
        work()
    })
}
