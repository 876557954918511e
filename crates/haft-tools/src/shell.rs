//! The tool `bash`.

use std::{path::PathBuf, sync::Arc};

use haft::{Context, Effect, Output, Tool, ToolError, Value, json};

use crate::{
    Error, Sandbox,
    process::{Ended, Launcher, Streams},
};

const MAX_OUTPUT: usize = 8_000;

/// A shell for the model. Each call runs one command line in a fresh `bash`, and returns its
/// output and exit status.
#[derive(Clone, Debug)]
#[must_use]
pub struct Shell {
    root: PathBuf,
    sandbox: Option<Sandbox>,
}

impl Shell {
    /// A shell that starts in the sandbox's root.
    pub fn new(sandbox: Sandbox) -> Self {
        Self { root: sandbox.root.clone(), sandbox: Some(sandbox) }
    }

    /// A shell that can do whatever this process can.
    pub fn unconfined(folder: impl Into<PathBuf>) -> Self {
        Self { root: folder.into(), sandbox: None }
    }

    /// Makes the tool, whose results are untrusted. Fails if the sandbox cannot be enforced.
    pub fn into_tool(self, effect: Effect) -> Result<Tool, Error> {
        if self.sandbox.is_none() && effect == Effect::Read {
            return Err(Error::Unsafe("without a sandbox nothing keeps a shell from writing, so its effect cannot be \"read\"".into()));
        }
        let launcher = Arc::new(Launcher::new(&self.root, Vec::new(), self.sandbox, effect)?);
        let command = json!({"type": "string", "description": "The command line to run."});
        let parameters = json!({"properties": {"command": command}, "required": ["command"]});
        let description = describe(&launcher, effect);
        let runner = launcher.clone();
        let tool = Tool::new("bash", description, effect, parameters, move |arguments, context| {
            run(runner.clone(), arguments, context)
        });
        Ok(launcher.mark(tool.outbound(true).max_output(MAX_OUTPUT)))
    }
}

fn describe(launcher: &Launcher, effect: Effect) -> String {
    let mut text = format!(
        "Runs one bash command line in {}, and returns its output and exit status. Each call is a \
         fresh shell without a terminal or input, so chain steps with &&. Long output is cut in \
         the middle, so filter it with grep, head or tail.",
        launcher.folder.display()
    );
    let Some((sandbox, confinement)) = &launcher.sandbox else { return text };
    text += match effect {
        Effect::Read => {
            " It is sandboxed: it can read that folder and run installed programs, but cannot change the folder."
        }
        _ => {
            " It is sandboxed: it can read and write that folder, apart from git's configuration and hooks and the agent's own files, and run installed programs."
        }
    };
    for (verb, paths) in [("read", &sandbox.readable), ("write", &sandbox.writable)] {
        text.extend(paths.iter().map(|path| format!(" It can also {verb} {}.", path.display())));
    }
    text += if sandbox.network { " It can use the network." } else { " It has no network." };
    if !confinement.allows_metadata() {
        text += " chmod, chown and touch do not work here.";
    }
    text + " For scratch files use $TMPDIR, not /tmp; it is emptied after each call, and background \
            processes end then too. Anything else is denied, and trying another way will not help."
}

async fn run(
    launcher: Arc<Launcher>,
    arguments: Value,
    context: Context,
) -> Result<Output, ToolError> {
    let mut command = std::process::Command::new("bash");
    command.args(["-c", "--", arguments["command"].as_str().unwrap_or_default()]);
    let mut output = context.capture();
    let ended = launcher
        .run(command, Streams { input: b"", stdout: &mut output, stderr: None }, &context)
        .await;
    let output = output.finish();
    match ended.map_err(|error| ToolError::new(format!("bash could not be run: {error}")))? {
        Ended::Exited(0) => Ok(output.and("[exit status 0]")),
        Ended::Exited(status) => Err(ToolError::new(output.and(format!("[exit status {status}]")))),
        Ended::Signalled(signal) => {
            Err(ToolError::cut_short(output.and(format!("[ended by signal {signal}]"))))
        }
        Ended::Stopped(why) => {
            Err(ToolError::cut_short(output.and(format!("[the sandbox stepped in: {why}]"))))
        }
        Ended::Cancelled => Err(ToolError::cut_short(output)),
    }
}
