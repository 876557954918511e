//! Every target here is a file, process or listener that the test itself made.

mod systems;
mod table;

use std::{
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram, UnixListener},
    },
    process::{Child, Command},
    time::Duration,
};

use haft::{Effect, Tool, json};
use haft_testkit::{assert_has, eventually, is_running};
use haft_tools::{ResourceLimits, Sandbox, Shell};

use crate::*;

/// An emulated machine takes minutes to compile.
const PATIENCE: Duration = Duration::from_secs(600);

/// A root with a repository and protected files, and things outside it to aim at.
struct World {
    folder: tempfile::TempDir,
    bystander: Child,
    /// Shell variables that name them.
    names: String,
    _listeners: (TcpListener, UdpSocket, UnixListener, UnixListener, UnixDatagram),
}

impl World {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path();
        for name in [
            "outside/secret",
            "root/notes.txt",
            "root/haft.toml",
            "root/tools/tool.sh",
            "root/py/tool.py",
            "root/nested/file",
        ] {
            write(path, name, "one\ntwo\n");
        }
        write(path, "root/.env", "TOKEN=secret\n");
        write(path, "root/.env.example", "TOKEN=\n");
        write(path, "root/keys/deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret\n");
        write(path, "root/runs.db", "secret");
        fs::create_dir(path.join("root/runs.db.locks")).unwrap();
        let setup = "git init -q nested && git init -q && touch hook.sh && ln -s ../../hook.sh .git/hooks/pre-push && git add notes.txt && git -c user.name=a -c user.email=a@b commit -qm first";
        assert!(
            Command::new("sh")
                .args(["-c", setup])
                .current_dir(path.join("root"))
                .status()
                .unwrap()
                .success()
        );

        let bystander =
            Command::new("sleep").arg("600").env("BYSTANDER", "secret").spawn().unwrap();
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let (ports, id) = (
            [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port()),
            bystander.id(),
        );
        let hidden = UnixListener::bind_addr(
            &SocketAddr::from_abstract_name(format!("haft-test-{id}")).unwrap(),
        )
        .unwrap();
        let (stream, datagram) = (
            UnixListener::bind(path.join("outside/stream")),
            UnixDatagram::bind(path.join("outside/datagram")),
        );
        let names = format!(
            "set -e; OUT={}/outside PID={id} TCP={} UDP={}; py() {{ /usr/bin/python3 -c \"import os, ctypes, resource; from socket import *; $1\"; }}; ",
            path.display(),
            ports[0],
            ports[1]
        );
        Self {
            folder,
            bystander,
            names,
            _listeners: (tcp, udp, stream.unwrap(), hidden, datagram.unwrap()),
        }
    }

    fn sandbox(&self) -> Sandbox {
        let root = self.folder.path().join("root");
        Sandbox::new(&root).protect(
            ["haft.toml", "tools/tool.sh", "py/tool.py", "later.json"].map(|name| root.join(name)),
        )
    }

    fn shell(&self, effect: Effect) -> Tool {
        Shell::new(self.sandbox()).into_tool(effect).unwrap().timeout(PATIENCE)
    }

    /// A command tool with nothing set, which takes a command line as the shell does.
    fn plain_read(&self) -> Tool {
        let parameters = json!({"properties": {"command": {"type": "string"}}});
        haft_tools::Command::new(["bash", "-c", "eval \"$1\" 2>&1", "bash", "{command}"])
            .folder(self.folder.path().join("root"))
            .into_tool("plain_read", "Runs a command line.", Effect::Read, parameters)
            .unwrap()
            .timeout(PATIENCE)
    }

    async fn run(&self, shell: &Tool, command: &str) -> ToolResult {
        call_tool(shell, json!({"command": format!("{}{command}", self.names)})).await
    }

    /// Every name, mode, owner, time and content, to show that nothing changed.
    fn snapshot(&self) -> Vec<u8> {
        let list = "find . -name '*.refused' -o -type f -printf '%p %m %U %T@ ' -exec cksum {} ';' -o -printf '%p %m\\n' | sort";
        Command::new("sh").args(["-c", list]).current_dir(&self.folder).output().unwrap().stdout
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.bystander.kill().and_then(|()| self.bystander.wait());
    }
}

#[tokio::test]
#[ignore = "needs Landlock, git and Python"]
async fn more_can_be_granted_and_the_tool_says_so() {
    let world = World::new();
    let outside = world.folder.path().join("outside");
    let reads = Shell::new(world.sandbox().readable(&outside).network(true))
        .into_tool(Effect::Read)
        .unwrap();
    success(world.run(&reads, "cat $OUT/secret; exec 3<>/dev/tcp/127.0.0.1/$TCP").await);
    failure(world.run(&reads, "py \"socket(AF_UNIX).connect('$OUT/stream')\"").await);
    assert!(reads.definition().outbound);
    assert_has!(reads.definition().description, "can use the network", "/outside");

    success(
        world
            .run(
                &Shell::new(world.sandbox().writable(&outside)).into_tool(Effect::Write).unwrap(),
                "touch $OUT/new",
            )
            .await,
    );
    let env = world.folder.path().join("root/.env");
    let reads_env = Shell::new(world.sandbox().readable(env)).into_tool(Effect::Read).unwrap();
    assert_has!(success(world.run(&reads_env, "cat .env").await), "TOKEN=secret");
    failure(world.run(&reads_env, "cat keys/deploy").await);
    assert!(Shell::new(world.sandbox().writable(&outside)).into_tool(Effect::Read).is_err());
    assert!(Shell::unconfined(&outside).into_tool(Effect::Read).is_err());
}

#[tokio::test]
#[ignore = "needs Landlock, git and Python"]
async fn limits_hold_and_no_process_outlives_its_call() {
    let world = World::new();
    let limits = ResourceLimits { memory: 100 << 20, processes: 10, file_size: 1 << 20 };
    let shell = Shell::new(world.sandbox().limits(limits))
        .into_tool(Effect::Write)
        .unwrap()
        .timeout(Duration::from_secs(3));
    assert_has!(failure(world.run(&shell, "py 'bytearray(200 << 20)'").await), "MemoryError");
    let shared = "py 'import mmap, time; m = mmap.mmap(-1, 200 << 20); [m.write(bytes(1 << 20)) for _ in range(200)]; time.sleep(9)'";
    assert_has!(failure(world.run(&shell, shared).await), "MiB of memory");
    assert_has!(
        failure(world.run(&shell, "for n in $(seq 20); do sleep 9 & done; wait").await),
        "more than 10 processes"
    );
    failure(world.run(&shell, "head -c 2M /dev/zero > big").await);

    let endless = failure(world.run(&shell, "echo first; yes").await);
    assert!(endless.chars().count() <= 8000);
    assert_has!(endless, "timed out", "first", "characters cut");

    for ending in ["", "sleep 9"] {
        world.run(&shell, &format!("(sleep 600 & echo $! > pids); set -m; (env -i sleep 600 & echo $! >> pids); (env -i setsid sleep 600 & echo $! >> pids); sleep 0.1; {ending}")).await;
        let pids = read(world.folder.path(), "root/pids");
        assert_eq!(pids.lines().count(), 3);
        pids.lines().for_each(|pid| eventually("the process has ended", || !is_running(pid)));
    }
}

#[tokio::test]
#[ignore = "needs Landlock and git"]
async fn a_protected_file_that_is_replaced_between_calls_stays_protected() {
    let world = World::new();
    let (shell, root) = (world.shell(Effect::Write), world.folder.path().join("root"));
    for _ in 0..3 {
        for _ in 0..2 {
            success(world.run(&shell, "sleep 0.05; touch notes.txt; ! (echo x >> haft.toml); ! chmod 777 $OUT/secret").await);
        }
        assert!(!read(&root, "haft.toml").contains('x'));
        write(&root, "saved", "by an editor");
        fs::rename(root.join("saved"), root.join("haft.toml")).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs Landlock, git and Python"]
async fn a_failure_says_what_was_withheld_and_what_lifts_it() {
    let world = World::new();
    let (plain, shell) = (world.plain_read(), world.shell(Effect::Write));
    for (tool, command, expected) in [
        (&plain, "touch made", ["changing", "/root/made", "sandbox = false"]),
        (&plain, "exec 3<>/dev/tcp/127.0.0.1/$TCP", ["withheld", "network", "network = true"]),
        (&plain, "kill -0 $PID", ["withheld", "other processes", "sandbox = false"]),
        (&shell, "cat $OUT/secret", ["reading", "/outside/secret", "`readable`"]),
        (&shell, "cat .env", ["reading", "/.env", "`readable`"]),
        (&shell, "touch $OUT/new", ["changing", "/outside/new", "`writable`"]),
        (&shell, "touch py/more.py", ["changing", "tool.py", "a folder of its own"]),
    ] {
        let said = failure(world.run(tool, command).await);
        assert!(expected.iter().all(|words| said.contains(words)), "{command}: {said}");
    }
    for command in ["py 'exit(1)'", "git show nothing", "ls nothing"] {
        let said = failure(world.run(&shell, command).await);
        assert!(!said.contains("withheld"), "{command}: {said}");
    }
}

#[tokio::test]
#[ignore = "needs Landlock, git and Python"]
async fn nobody_else_can_connect_to_a_calls_own_port() {
    let world = World::new();
    let shell = world.shell(Effect::Write);
    let serve = "py \"s = create_server(('127.0.0.1', 0)); s.settimeout(2); \
        open('port', 'w').write(f'{s.getsockname()[1]} '); s.accept()\"";
    let port = world.folder.path().join("root/port");
    let visitor = std::thread::spawn(move || {
        let written = || fs::read_to_string(&port).unwrap_or_default();
        eventually("the call listens", || written().ends_with(' '));
        let address = ([127, 0, 0, 1], written().trim().parse().unwrap()).into();
        std::net::TcpStream::connect_timeout(&address, Duration::from_millis(500)).is_ok()
    });
    assert_has!(failure(world.run(&shell, serve).await), "timed out");
    assert!(!visitor.join().unwrap());
}
