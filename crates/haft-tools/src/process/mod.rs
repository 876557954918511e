//! Runs a child process to its end, in bounded memory.

mod tree;

use std::{
    ffi::OsString,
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
};

use tree::Tree;

const BASE_VARIABLES: [&str; 8] =
    ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR"];
/// After the process has ended, how long something that it left behind may hold its pipes open.
const DRAIN: Duration = Duration::from_millis(200);
const READ_BUFFER: usize = 64 << 10;

/// The part of Haft's environment that ordinary programs need.
pub fn base_environment() -> impl Iterator<Item = (OsString, OsString)> {
    let is_base = |name: &str| BASE_VARIABLES.contains(&name) || name.starts_with("LC_");
    std::env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_base))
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
    Cancelled,
}

/// If `cancellation` fires or the future is dropped, the whole process tree is ended.
pub async fn run(
    mut command: Command,
    streams: Streams<'_>,
    cancellation: &CancellationToken,
) -> io::Result<Ended> {
    let (stdout, stdout_end) = io::pipe()?;
    let (stderr, stderr_end) = match streams.stderr {
        Some(capture) => io::pipe().map(|(pipe, end)| (Some((pipe, capture)), end))?,
        None => (None, stdout_end.try_clone()?),
    };
    command.stdin(Stdio::piped()).stdout(stdout_end).stderr(stderr_end);
    let (mut child, mut tree) = Tree::spawn(command)?;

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
    let status = tokio::select! {
        status = wait => Some(status?),
        () = cancellation.cancelled() => None,
        () = feed => None,
    };
    if status.is_some() {
        tree.release();
    }
    drop(tree);
    if !read_all && let Ok(outcome) = tokio::time::timeout(DRAIN, read).await {
        outcome?;
    }
    Ok(match status.map(|status| (status.code(), status.signal())) {
        Some((Some(code), _)) => Ended::Exited(code),
        Some((None, signal)) => Ended::Signalled(signal.unwrap_or_default()),
        None => Ended::Cancelled,
    })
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
