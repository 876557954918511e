//! The tools `bash` and `bash_read`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use haft::{Context, Effect, Output, Tool, ToolError, Value, json};

use crate::{
    Error, Sandbox,
    launcher::Launcher,
    process::{Ended, Finished, Streams, reports_a_kill},
    sandbox::Confinement,
};

const READING_TOOL: &str = "bash_read";
const MAX_OUTPUT: usize = 8_000;
const GIT_USAGE_ERROR: i32 = 129;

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

    /// Makes `bash_read`, to offer beside a shell that writes. The kernel lets it read what that
    /// one can, and neither write nor use the network, so it never needs approval.
    pub fn reading_tool(&self) -> Result<Tool, Error> {
        let mut sandbox = self.sandbox.clone().unwrap_or_else(|| Sandbox::new(&self.root));
        sandbox.readable.append(&mut sandbox.writable);
        let tool = Self::new(sandbox.network(false)).into_tool(Effect::Read)?;
        let description = format!(
            "Use this in place of bash for any command that only looks, such as ls, cat, grep, git \
             status or git diff: it runs at once, where bash may wait for a person. {}",
            tool.definition().description
        );
        Ok(tool.name(READING_TOOL).description(description))
    }

    /// Makes the tool, whose results are untrusted. Fails if the sandbox cannot be enforced.
    pub fn into_tool(self, effect: Effect) -> Result<Tool, Error> {
        if self.sandbox.is_none() && effect == Effect::Read {
            return Err(Error::Unsafe("without a sandbox nothing keeps a shell from writing, so its effect cannot be \"read\"".into()));
        }
        let writes = effect != Effect::Read;
        let sandbox = self.sandbox.map(|sandbox| sandbox.resolved(writes)).transpose()?;
        let confinement = sandbox.as_ref().map(|sandbox| Confinement::narrow(sandbox, writes));
        let launcher = Arc::new(Launcher::new(&self.root, Vec::new(), confinement.transpose()?)?);
        let command = json!({"type": "string", "description": "The command line to run."});
        let parameters = json!({"properties": {"command": command}, "required": ["command"]});
        let description = describe(&launcher.folder, sandbox.as_ref(), effect);
        let tool = Tool::new("bash", description, effect, parameters, move |arguments, context| {
            run(launcher.clone(), arguments, context)
        });
        Ok(tool.outbound(sandbox.is_none_or(|sandbox| sandbox.network)).max_output(MAX_OUTPUT))
    }
}

fn describe(folder: &Path, sandbox: Option<&Sandbox>, effect: Effect) -> String {
    let mut text = format!(
        "Runs one bash command line in {}, and returns its output and exit status. Each call is a \
         fresh shell without a terminal or input, so chain steps with &&. Long output is cut in \
         the middle, so filter it with grep, head or tail.",
        folder.display()
    );
    let Some(sandbox) = sandbox else { return text };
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
    text += " It cannot read .env files or private keys.";
    text + " For scratch files use $TMPDIR, not /tmp; it is emptied after each call, and background \
            processes end then too. Anything else is denied, and trying another way will not help."
}

async fn run(
    launcher: Arc<Launcher>,
    arguments: Value,
    context: Context,
) -> Result<Output, ToolError> {
    let line = arguments["command"].as_str().unwrap_or_default();
    if context.tool().effect != Effect::Read && line.contains(char::REPLACEMENT_CHARACTER) {
        return Err(ToolError::new(Output::trusted(
            "Not run: the command holds U+FFFD, which stands for bytes that were not UTF-8, and \
             would garble a file. To mean that very character, write $'\\ufffd'.",
        )));
    }
    let mut command = std::process::Command::new("bash");
    command.args(["-c", "--", line]);
    let mut output = context.capture();
    let streams = Streams { input: b"", stdout: &mut output, stderr: None };
    let Finished { ended, withheld } = launcher
        .run(command, streams, &context)
        .await
        .map_err(|error| ToolError::new(format!("bash could not be run: {error}")))?;

    let mut output = output.finish();
    if !matches!(ended, Ended::Exited(0)) {
        output = output.and(withheld);
    }
    let ending = |output: Output, how: String| output.and(Output::trusted(format!("[{how}]")));
    match ended {
        Ended::Exited(0) => Ok(ending(output, "exit status 0".into())),
        Ended::Exited(status) => {
            let output = ending(output, format!("exit status {status}"));
            let was_killed = reports_a_kill(status) && status != GIT_USAGE_ERROR;
            Err(if was_killed { ToolError::cut_short(output) } else { ToolError::new(output) })
        }
        Ended::Signalled(signal) => {
            Err(ToolError::cut_short(ending(output, format!("ended by signal {signal}"))))
        }
        Ended::Stopped(why) => {
            Err(ToolError::cut_short(ending(output, format!("the sandbox stepped in: {why}"))))
        }
        Ended::Cancelled => Err(ToolError::cut_short(output)),
    }
}
