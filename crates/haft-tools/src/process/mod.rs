//! Runs a child process to its end, in bounded memory.

mod launcher;
mod service;
mod tree;

use std::{
    io,
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::{Command, Stdio},
    time::Duration,
};

use haft::{CancellationToken, text::Capture};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::Child,
};

pub use launcher::{Launcher, base_variables};
use rustix::process::Pid;
pub use service::Service;

/// After the process has ended, how long something that it left behind may hold its pipes open.
const DRAIN: Duration = Duration::from_millis(200);
const READ_BUFFER: usize = 64 << 10;

/// A child and whatever it starts. Dropping it ends them.
pub trait Family {
    /// Says that the child has ended by itself.
    fn child_ended(&mut self) {}

    /// Resolves, with the reason, if they break a limit.
    async fn breach(&self) -> String {
        std::future::pending().await
    }
}

/// Empty where there is no `/proc`.
pub fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| tree::parse_pid(entry.file_name().to_str()?))
}

pub struct Streams<'a> {
    pub input: &'a [u8],
    pub stdout: &'a mut Capture,
    /// Without one, standard error joins standard output.
    pub stderr: Option<&'a mut Capture>,
}

pub enum Ended {
    Exited(i32),
    Signalled(i32),
    /// By the sandbox, for this reason.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Stopped(String),
    Cancelled,
}

/// If `cancellation` fires or the future is dropped, the whole process tree is ended.
pub async fn run_as<F: Family>(
    mut command: Command,
    streams: Streams<'_>,
    cancellation: &CancellationToken,
    spawn: impl FnOnce(Command) -> io::Result<(Child, F)>,
) -> io::Result<Ended> {
    let (stdout, stdout_end) = io::pipe()?;
    let (stderr, stderr_end) = match streams.stderr {
        Some(capture) => io::pipe().map(|(pipe, end)| (Some((pipe, capture)), end))?,
        None => (None, stdout_end.try_clone()?),
    };
    command.stdin(Stdio::piped()).stdout(stdout_end).stderr(stderr_end);
    let (mut child, mut family) = spawn(command)?;

    let stdin = child.stdin.take();
    let feed = async {
        // A program is free to ignore its input.
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(streams.input).await;
        }
        std::future::pending::<()>().await;
    };
    let mut read = pin!(async {
        let stderr = async {
            let Some((pipe, capture)) = stderr else { return Ok(()) };
            collect(pipe, capture).await
        };
        tokio::try_join!(collect(stdout, streams.stdout), stderr)
    });
    let mut read_all = false;
    let wait = async {
        tokio::select! {
            status = child.wait() => return status,
            outcome = &mut read => read_all = outcome.map(|_| true)?,
        }
        child.wait().await
    };
    let ended = tokio::select! {
        status = wait => status.map(|status| match status.code() {
            Some(code) => Ended::Exited(code),
            None => Ended::Signalled(status.signal().unwrap_or_default()),
        })?,
        why = family.breach() => Ended::Stopped(why),
        () = cancellation.cancelled() => Ended::Cancelled,
        () = feed => Ended::Cancelled,
    };
    if matches!(ended, Ended::Exited(_) | Ended::Signalled(_)) {
        family.child_ended();
    }
    drop(family);
    if !read_all && let Ok(outcome) = tokio::time::timeout(DRAIN, read).await {
        outcome?;
    }
    Ok(ended)
}

async fn collect(pipe: io::PipeReader, capture: &mut Capture) -> io::Result<()> {
    let mut pipe = pipe::Receiver::from_owned_fd(pipe.into())?;
    let mut buffer = Vec::with_capacity(READ_BUFFER);
    while pipe.read_buf(&mut buffer).await? > 0 {
        capture.push(&buffer);
        buffer.clear();
    }
    Ok(())
}
