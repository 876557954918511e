//! A program that keeps running beside Haft.

use std::{
    collections::VecDeque,
    io,
    process::{Command, Stdio},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStdin, ChildStdout},
};

use super::{DRAIN, Owned, tree::Tree};

/// How much of standard error is kept, in bytes.
const TAIL: usize = 2000;

/// A running program, made by [`Command::start`](crate::Command::start). Dropping it ends the
/// program and all that it started.
pub struct Service {
    _tree: Owned<Tree>,
    child: Child,
    stderr: Arc<Mutex<VecDeque<u8>>>,
    draining: tokio::task::JoinHandle<()>,
}

impl Service {
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, tree) = Tree::spawn(command)?;
        let pipe = child.stderr.take();
        let stderr = Arc::new(Mutex::new(VecDeque::new()));
        let tail = stderr.clone();
        let draining = tokio::spawn(async move {
            let (Some(mut pipe), mut buffer) = (pipe, [0; 8192]) else { return };
            while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
                let mut tail = tail.lock();
                tail.extend(&buffer[..length]);
                // By whole lines, because half a secret would escape masking.
                while tail.len() > TAIL {
                    while tail.pop_front().is_some_and(|byte| byte != b'\n') {}
                }
            }
        });
        Ok(Self { _tree: Owned::new(tree), child, stderr, draining })
    }

    /// Its standard output and input, the first time that they are asked for.
    pub fn pipes(&mut self) -> Option<(ChildStdout, ChildStdin)> {
        self.child.stdout.take().zip(self.child.stdin.take())
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// How it ended, if it did, and the last lines of its standard error.
    pub async fn stderr_tail(&mut self) -> String {
        let status = tokio::time::timeout(DRAIN, self.child.wait()).await.ok().and_then(Result::ok);
        if status.is_some() && !self.draining.is_finished() {
            let _ = tokio::time::timeout(DRAIN, &mut self.draining).await;
        }
        let mut tail = self.stderr.lock();
        let status = status.map(|status| format!("It ended ({status}).\n")).unwrap_or_default();
        (status + &String::from_utf8_lossy(tail.make_contiguous())).trim().to_owned()
    }
}
