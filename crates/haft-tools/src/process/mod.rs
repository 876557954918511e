//! Runs a child process to its end, in bounded memory.

mod family;
pub mod procfs;
mod service;
mod tree;
mod watchdog;

use std::{
    io,
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::{Command, Stdio},
    time::Duration,
};

use futures_util::future::{Either, maybe_done, select};
use haft::{CancellationToken, Capture};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::Child,
};

pub use family::Family;
use family::Owned;
pub use service::Service;
pub use tree::Tree;
pub use watchdog::Watched;

/// After the process has ended, how long something that it left behind may hold its pipes open.
const DRAIN: Duration = Duration::from_millis(200);
const READ_BUFFER: usize = 64 << 10;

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

/// How a call's processes ended.
pub struct Finished {
    pub ended: Ended,
    /// What the sandbox refused them, in words for the model. It may be empty.
    pub withheld: String,
}

/// Whether an exit status is how a shell or `timeout` reports that its program was killed.
pub fn reports_a_kill(status: i32) -> bool {
    matches!(status, 124 | 129..=192)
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
    let (mut child, family) = spawn(command)?;
    let owned = Owned::new(family);

    let stdin = child.stdin.take();
    let feed = async {
        // A program is free to ignore its input.
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(streams.input).await;
        }
        std::future::pending::<()>().await;
    };
    let mut read = pin!(maybe_done(async {
        let stderr = async {
            let Some((pipe, capture)) = stderr else { return Ok(()) };
            collect(pipe, capture).await
        };
        tokio::try_join!(collect(stdout, streams.stdout), stderr)
    }));
    let supervise = async {
        let ended = tokio::select! {
            status = child.wait() => status.map(|status| match status.code() {
                Some(code) => Ended::Exited(code),
                None => Ended::Signalled(status.signal().unwrap_or_default()),
            })?,
            why = owned.family.breach() => Ended::Stopped(why),
            () = cancellation.cancelled() => Ended::Cancelled,
            () = feed => Ended::Cancelled,
        };
        match ended {
            Ended::Exited(_) | Ended::Signalled(_) => owned.child_ended(),
            Ended::Stopped(_) => owned.kill(),
            Ended::Cancelled => owned.terminate().await,
        }
        io::Result::Ok(ended)
    };
    let ended = match select(pin!(supervise), read.as_mut()).await {
        Either::Left((ended, _)) => ended?,
        Either::Right(((), supervise)) => supervise.await?,
    };
    let _ = tokio::time::timeout(DRAIN, read.as_mut()).await;
    read.take_output().transpose()?;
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
