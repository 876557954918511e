//! A program as a tool.

mod argv;
mod interpreter;
mod path;

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use haft::{Context, Effect, Output, Tool, ToolError, Value};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Error, Sandbox, Service,
    launcher::{Launcher, base_variables},
    process::{Ended, Finished, Streams, reports_a_kill},
    sandbox::Confinement,
};
use argv::Argv;

/// How much of standard error a failure reports, in characters.
const STDERR_TAIL: usize = 2000;

/// A program to run for each call, with no shell in between.
///
/// `{name}` in an element is replaced by that argument, and an absent one drops its element.
/// The arguments also arrive as one JSON object on standard input. Standard output is the
/// result, and a non-zero exit is an error with the end of standard error.
///
/// As a `read` tool it is confined: it reads what the user can, writes only its own `$TMPDIR`,
/// and has no sockets. Where the kernel cannot enforce that, the tool is outbound.
///
/// ```
/// use haft::{Effect, json};
///
/// let schema = json!({"properties": {"word": {"type": "string"}}, "required": ["word"]});
/// let tool = haft_tools::Command::new(["grep", "-rn", "--", "{word}", "docs"])
///     .into_tool("search_docs", "Finds a word in the docs.", Effect::Read, schema)?;
/// # Ok::<(), haft_tools::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Command {
    elements: Vec<String>,
    folder: PathBuf,
    variables: Vec<(OsString, OsString)>,
    bounds: Bounds,
    network: bool,
}

#[derive(Clone, Debug)]
enum Bounds {
    /// Confined for a read, and not otherwise.
    ByEffect,
    Unconfined,
    Narrow(Sandbox),
}

impl Command {
    /// The program and its arguments.
    pub fn new<E: Into<String>>(elements: impl IntoIterator<Item = E>) -> Self {
        Self {
            elements: elements.into_iter().map(Into::into).collect(),
            folder: ".".into(),
            variables: Vec::new(),
            bounds: Bounds::ByEffect,
            network: false,
        }
    }

    /// The folder that it runs in, and that a relative program is found in.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Gives it a variable. Otherwise it inherits only `PATH`, `HOME`, the locale and the like.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Confines it more narrowly, whatever its effect. It can still read its own
    /// [code](Self::code_files), and gets only the variables given to [`env`](Self::env).
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { bounds: Bounds::Narrow(sandbox), ..self }
    }

    /// Takes your word that it only reads, and does not confine it.
    pub fn unconfined(self) -> Self {
        Self { bounds: Bounds::Unconfined, ..self }
    }

    /// Gives it sockets, which makes the tool outbound.
    pub fn network(self, network: bool) -> Self {
        Self { network, ..self }
    }

    /// Why a `read` command cannot be confined on this system, if it cannot.
    pub fn confinement_problem() -> Option<String> {
        match Confinement::read_only(false) {
            Err(Error::NoSandbox(reason)) => Some(reason),
            _ => None,
        }
    }

    /// Works out a text that changes with its [code](Self::code_files), for
    /// [`Tool::fingerprint`].
    pub fn code_fingerprint(&self) -> impl Fn() -> String + Send + Sync + use<> {
        let files: Vec<_> = self.possible_code_files().collect();
        move || {
            let scripts = files.iter().filter(|file| file.is_file()).flat_map(std::fs::read);
            scripts.map(|code| format!(" script {:016x}", xxh3_64(&code))).collect()
        }
    }

    /// The files that hold its code: the program, if it is given by a path, and the script, if
    /// the program is an interpreter.
    pub fn code_files(&self) -> Vec<PathBuf> {
        self.possible_code_files().filter(|file| file.is_file()).collect()
    }

    fn possible_code_files(&self) -> impl Iterator<Item = PathBuf> {
        let program = self.elements.first().filter(|program| program.contains('/'));
        let script = interpreter::script_file(&self.elements).map(|at| &self.elements[at]);
        program.into_iter().chain(script).map(|file| self.folder.join(file))
    }

    /// Starts it as a program that keeps running, such as an MCP server. Its elements are taken
    /// as they are, with no placeholders. It cannot have a sandbox.
    pub fn start(&self) -> io::Result<Service> {
        if matches!(self.bounds, Bounds::Narrow(_)) {
            return Err(io::Error::other("a program that keeps running cannot have a sandbox"));
        }
        let (program, arguments) =
            self.elements.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let folder = self.folder.canonicalize().map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot use the folder {}: {error}", self.folder.display()),
            )
        })?;
        let mut command = program_in(&folder, program);
        command.args(arguments).current_dir(folder).env_clear();
        command.envs(base_variables().chain(self.variables.iter().cloned()));
        Service::spawn(command).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot run `{program}`: {error}"))
        })
    }

    /// Makes the tool, whose results are untrusted. Refuses a placeholder in the program's name
    /// or in an inline script, where an argument would be code.
    pub fn into_tool(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        effect: Effect,
        parameters: Value,
    ) -> Result<Tool, Error> {
        let binding = Value::from(self.elements.as_slice()).to_string();
        let argv = Argv::parse(&self.elements, &parameters)?;
        let (confinement, outbound) = self.confine(effect)?;
        let fingerprint = self.code_fingerprint();
        let launcher = Launcher::new(&self.folder, self.variables, confinement)?;
        let runner = Arc::new(Runner { argv, launcher });
        let handler = move |arguments, context| Arc::clone(&runner).run(arguments, context);
        let tool = Tool::new(name, description, effect, parameters, handler);
        Ok(tool.outbound(outbound).binding(binding).fingerprint(fingerprint))
    }

    /// Also says whether the tool is outbound.
    fn confine(&self, effect: Effect) -> Result<(Option<Confinement>, bool), Error> {
        let writes = effect != Effect::Read;
        match &self.bounds {
            Bounds::Narrow(sandbox) => {
                let network = self.network || sandbox.network;
                let sandbox =
                    self.code_files().into_iter().fold(sandbox.clone(), Sandbox::readable);
                let sandbox = sandbox.network(network).resolved(writes)?;
                Ok((Some(Confinement::narrow(&sandbox, writes)?), network))
            }
            Bounds::ByEffect if !writes => match Confinement::read_only(self.network) {
                Ok(confinement) => Ok((Some(confinement), self.network)),
                Err(_) => Ok((None, true)),
            },
            _ => Ok((None, self.network)),
        }
    }
}

/// A program with a slash in its name is found from `folder`, and any other on `PATH`.
fn program_in(folder: &Path, program: &str) -> std::process::Command {
    std::process::Command::new(if program.contains('/') {
        folder.join(program)
    } else {
        program.into()
    })
}

struct Runner {
    argv: Argv,
    launcher: Launcher,
}

impl Runner {
    async fn run(self: Arc<Self>, arguments: Value, context: Context) -> Result<Output, ToolError> {
        let mut command = program_in(&self.launcher.folder, &self.argv.program);
        command.args(self.argv.render(&arguments, &self.launcher.folder, &context)?);

        let mut stdout = context.capture();
        let mut stderr = context.capture_up_to(STDERR_TAIL);
        let input = format!("{arguments}\n");
        let streams =
            Streams { input: input.as_bytes(), stdout: &mut stdout, stderr: Some(&mut stderr) };
        let finished = self.launcher.run(command, streams, &context).await;
        let Finished { ended, withheld } = finished.map_err(|error| {
            ToolError::new(format!("The program `{}` could not be run: {error}", self.argv.program))
        })?;

        let stdout = stdout.finish();
        let stderr = stderr.finish_tail(STDERR_TAIL);
        let report = |how: String, stdout: Output| {
            let said = if stderr.trim().is_empty() { stdout } else { stderr.as_str().into() };
            Output::trusted(how).and(said).and(withheld.as_str())
        };
        match ended {
            Ended::Exited(0) => Ok(stdout),
            Ended::Exited(status) => {
                let report = report(format!("The command exited with status {status}."), stdout);
                let error = if reports_a_kill(status) {
                    ToolError::cut_short
                } else {
                    ToolError::transient
                };
                Err(error(report))
            }
            Ended::Signalled(signal) => Err(ToolError::cut_short(report(
                format!("The command was ended by signal {signal}."),
                stdout,
            ))),
            Ended::Stopped(why) => Err(ToolError::cut_short(Output::trusted(format!(
                "The sandbox stepped in: {why}."
            )))),
            Ended::Cancelled => Err(ToolError::cut_short(stdout.and(stderr).and(withheld))),
        }
    }
}
