use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use haft::Value;
use haft_testkit::Server;
use rustix::process::{Pid, Signal, kill_process};

/// A folder with a manifest and a journal of its own.
pub struct Project {
    folder: tempfile::TempDir,
    pub variables: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn from_child(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

impl Project {
    pub fn empty() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() }
    }

    pub fn new(manifest: &str) -> Self {
        let project = Self::empty();
        project.write("haft.toml", manifest);
        project
    }

    /// A project whose model is this mock of Anthropic's API.
    pub fn with_model(server: &Server, rest: &str) -> Self {
        Self::new(&format!("model = 'anthropic:mock'\nbase_url = '{}'\n{rest}", server.url))
    }

    pub fn env(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_haft"));
        command.args(arguments).current_dir(&self.folder).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.path("home"));
        command.envs(self.variables.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub fn haft(&self, arguments: &[&str]) -> Ran {
        Ran::from_child(self.spawn(arguments))
    }

    pub fn haft_with_input(&self, arguments: &[&str], input: &str) -> Ran {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Ran::from_child(child)
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Ran {
        self.haft(&["call", tool, &arguments.to_string()])
    }
}

/// A `[tools.NAME]` table that runs a shell script, with the argument `a` as its `$1`.
pub fn script_tool(name: &str, effect: &str, script: &str) -> String {
    format!(
        "[tools.{name}]\ndescription = 'A tool.'\neffect = '{effect}'\nparameters = {{ properties = {{ a = {{}} }} }}\n\
         command = ['sh', '-c', '''{script} ''', 'sh', '{{a}}']\n"
    )
}

pub fn id_of(run: &Value) -> &str {
    run["run"].as_str().unwrap()
}

pub fn send(signal: Signal, child: &Child) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// A command that prints its address and goes on. Dropping it ends the process.
pub struct Listening {
    pub url: String,
    pub child: Child,
}

impl Project {
    pub fn listen(&self, arguments: &[&str]) -> Listening {
        let (mut child, mut url) = (self.spawn(arguments), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        assert!(url.starts_with("http"), "{:?}", Ran::from_child(child));
        Listening { url: url.trim().into(), child }
    }

    /// `haft serve`, on pipes.
    pub fn serve(&self, arguments: &[&str]) -> Child {
        self.command(&[&["serve"], arguments].concat()).stdin(Stdio::piped()).spawn().unwrap()
    }

    pub fn tool_names(&self, arguments: &[&str]) -> Vec<String> {
        let tools = self.haft(&[&["tools", "--json"], arguments].concat()).exits(0).json();
        tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            send(Signal::TERM, &self.child);
            self.child.wait().unwrap();
        }
    }
}

/// Makes one HTTP request, and returns the status, and the headers followed by the body.
pub fn http(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let host = ("Host", address);
    let headers =
        headers.iter().chain(Some(&host).filter(|_| headers.iter().all(|h| h.0 != "Host")));
    let headers: String = headers.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    let length = body.len();
    let request = format!(
        "{method} /{path} HTTP/1.1\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
    stream.write_all(request.as_bytes()).unwrap();
    let reply = std::io::read_to_string(stream).unwrap();
    (reply[9..12].parse().unwrap(), reply)
}
