//! Turns Ctrl-C and its relatives into cancellation, so that tools end and the run is stored.

use std::{io, pin::pin};

use haft::CancellationToken;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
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
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// Fires `token` at any signal, and waits for `work` to end. Also returns the gravest signal.
    pub async fn cancelling<T>(
        &mut self,
        token: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> (T, Option<Received>) {
        let (mut work, mut gravest) = (pin!(work), None);
        loop {
            tokio::select! {
                output = &mut work => return (output, gravest),
                signal = self.next() => gravest = gravest.max(Some(signal)),
            }
            token.cancel();
        }
    }

    pub async fn next(&mut self) -> Received {
        tokio::select! {
            _ = self.interrupt.recv() => Received::Interrupt,
            _ = self.terminate.recv() => Received::Terminate,
            _ = self.hangup.recv() => Received::Terminate,
        }
    }
}
