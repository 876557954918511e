//! Lines from standard input, awaited without blocking the runtime.

use std::{io, sync::LazyLock, thread};

use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::{Mutex, mpsc};

// One reader for good: a read cannot be cancelled, so a second one would lose a line to the first.
static LINES: LazyLock<Mutex<mpsc::UnboundedReceiver<io::Result<String>>>> = LazyLock::new(|| {
    let (sender, lines) = mpsc::unbounded_channel();
    thread::spawn(move || {
        io::stdin().lines().try_for_each(|line| {
            let failed = line.is_err();
            sender.send(line).ok().filter(|()| !failed)
        })
    });
    Mutex::new(lines)
});

/// The next line, or `None` at the end of input.
pub async fn read_line() -> io::Result<Option<String>> {
    LINES.lock().await.recv().await.transpose()
}

/// Drops what was typed before a question was shown, which cannot be its answer.
pub async fn discard_typed_ahead() {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    if let Some(lines) = LazyLock::get(&LINES) {
        let mut lines = lines.lock().await;
        while lines.try_recv().is_ok() {}
    }
}
