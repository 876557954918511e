//! Turns Ctrl-C and its relatives into cancellation, so that tools end and the run is stored.

use std::{
    io,
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::future::OptionFuture;
use haft::CancellationToken;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Exit;

/// A wrapper such as `npx` passes on the Ctrl-C that the terminal has already sent.
const ECHO: Duration = Duration::from_millis(50);

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// Absent under `nohup`.
    hangup: Option<Signal>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Received {
    /// Ctrl-C: stop what is running.
    Interrupt,
    /// Stop, and exit.
    Terminate,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let hangup = SignalKind::hangup();
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: if is_ignored(hangup) { None } else { Some(signal(hangup)?) },
        })
    }

    /// Fires `token` at any signal, and waits for `work` to end. Also returns the gravest signal.
    /// A second Ctrl-C exits at once, which a stored run takes as it would a crash.
    pub async fn cancelling<T>(
        &mut self,
        token: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> (T, Option<Received>) {
        let mut work = pin!(work);
        let mut gravest = None;
        let mut first_at = None;
        loop {
            let signal = tokio::select! {
                output = &mut work => return (output, gravest),
                signal = self.next() => signal,
            };
            let since_first = first_at.get_or_insert_with(Instant::now).elapsed();
            if signal == Received::Interrupt && since_first > ECHO {
                std::process::exit(Exit::Interrupted as i32);
            }
            gravest = gravest.max(Some(signal));
            token.cancel();
        }
    }

    pub async fn next(&mut self) -> Received {
        let hangup = OptionFuture::from(self.hangup.as_mut().map(Signal::recv));
        tokio::select! {
            _ = self.interrupt.recv() => Received::Interrupt,
            _ = self.terminate.recv() => Received::Terminate,
            Some(_) = hangup => Received::Terminate,
        }
    }
}

/// Whether whoever started this process has set the signal to be ignored.
fn is_ignored(signal: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (signal.as_raw_value() - 1)) != 0)
}
