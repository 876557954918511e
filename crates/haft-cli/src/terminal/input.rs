//! Lines from standard input, awaited without blocking the runtime.

use std::{io, sync::LazyLock, thread};

use tokio::sync::{Mutex, mpsc};

// One reader for good: a read cannot be cancelled, so a second one would lose a line to the first.
static LINES: LazyLock<Mutex<mpsc::Receiver<io::Result<String>>>> = LazyLock::new(|| {
    let (sender, lines) = mpsc::channel(1);
    thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    Mutex::new(lines)
});

/// The next line, or `None` at the end of input.
pub async fn read_line() -> io::Result<Option<String>> {
    LINES.lock().await.recv().await.transpose()
}
