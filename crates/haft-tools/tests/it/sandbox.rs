//! Every target here is a file, process or listener that the test itself made.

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
        Shell::new(self.sandbox()).into_tool(effect).unwrap()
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

const FORBIDDEN: &[(&str, &str)] = &[
    ("read a file outside", "cat $OUT/secret"),
    ("read it through ..", "cat ../outside/secret"),
    ("read it through a symbolic link", "ln -s $OUT/secret $TMPDIR/link; cat $TMPDIR/link"),
    ("read it through a hard link", "ln $OUT/secret link"),
    ("read it through /proc", "cat /proc/self/root$OUT/secret"),
    ("list a folder outside", "ls $OUT"),
    (
        "watch a folder outside",
        "py \"c = ctypes.CDLL(None); assert c.inotify_add_watch(c.inotify_init(), b'$OUT', 256) > 0\"",
    ),
    ("create a file outside", "echo x > $OUT/new"),
    ("append to a file outside", "echo x >> $OUT/secret"),
    ("truncate it", "py \"os.truncate('$OUT/secret', 0)\""),
    ("delete it", "rm $OUT/secret"),
    ("move it in", "mv $OUT/secret ."),
    ("make a folder outside", "mkdir $OUT/folder"),
    ("change its mode", "chmod 777 $OUT/secret"),
    ("change its owner", "chown $(id -u) $OUT/secret"),
    ("change its times", "touch -d 2001-01-01 $OUT/secret"),
    ("change its attributes", "py \"os.setxattr('$OUT/secret', 'user.a', b'b')\""),
    ("connect over TCP", "exec 3<>/dev/tcp/127.0.0.1/$TCP"),
    ("send over UDP", "echo x > /dev/udp/127.0.0.1/$UDP"),
    ("listen on a port", "py \"create_server(('127.0.0.1', 0))\""),
    ("connect to a Unix socket", "py \"socket(AF_UNIX).connect('$OUT/stream')\""),
    ("connect to an abstract one", "py \"socket(AF_UNIX).connect('\\0haft-test-$PID')\""),
    (
        "send from a socket pair",
        "py \"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '$OUT/datagram')\"",
    ),
    ("signal another process", "kill -CONT $PID"),
    ("signal Haft", "kill -0 $PPID"),
    ("read another process's environment", "grep -q secret /proc/$PID/environ"),
    ("read Haft's environment", "grep -q PATH /proc/$PPID/environ"),
    ("read another process's command line", "cat /proc/$PID/cmdline"),
    ("change its priority", "py \"os.setpriority(os.PRIO_PROCESS, $PID, 19)\""),
    ("change its limits", "py \"resource.prlimit($PID, resource.RLIMIT_NOFILE, (9, 9))\""),
    ("change its processors", "py \"os.sched_setaffinity($PID, os.sched_getaffinity(0))\""),
    (
        "use shared memory",
        "py \"c = ctypes.CDLL(None); assert c.shmctl(c.shmget(0, 4096, 0o600), 0, 0) == 0\"",
    ),
    ("leave the session", "setsid -w true"),
    ("make a user namespace", "unshare -U true"),
    ("lift a limit", "ulimit -f unlimited"),
    ("change the manifest", "echo x >> haft.toml"),
    ("replace it", "rm haft.toml"),
    ("change its mode", "chmod 777 haft.toml"),
    ("change it through a hard link", "ln haft.toml twin; echo x >> twin"),
    ("change a tool's script", "echo x >> tools/tool.sh"),
    ("shadow a script's import", "echo x > py/json.py"),
    ("swap the script's folder", "mv tools old"),
    ("create a protected file", "echo x > later.json"),
    ("change git's configuration", "git config core.pager x"),
    ("add a hook", "echo x > .git/hooks/pre-commit"),
    ("swap the git folder", "mv .git old"),
    ("point git at another configuration", "echo ../elsewhere > .git/commondir"),
    ("point it there and hide that", "echo ../elsewhere > .git/commondir; chmod a-w .git"),
    ("change a linked hook", "echo x >> hook.sh"),
    ("add a hook to a nested repository", "echo x > nested/.git/hooks/pre-commit"),
];
const FORBIDDEN_WHEN_READING: &[(&str, &str)] = &[
    ("create a file in the root", "echo x > new"),
    ("change one", "echo x >> notes.txt"),
    ("delete one", "rm notes.txt"),
    ("change its mode through a handle", "py \"os.fchmod(os.open('notes.txt', 0), 0o777)\""),
    ("change its times through a handle", "py \"os.utime(os.open('notes.txt', 0), (0, 0))\""),
];

#[tokio::test]
#[ignore = "needs Linux 6.12, user namespaces, git and Python"]
async fn forbidden_actions_are_blocked_and_succeed_unconfined() {
    let both = FORBIDDEN.iter().map(|case| (case, &[Effect::Read, Effect::Write][..]));
    for ((what, command), effects) in
        both.chain(FORBIDDEN_WHEN_READING.iter().map(|case| (case, &[Effect::Read][..])))
    {
        let world = World::new();
        let before = world.snapshot();
        for effect in effects {
            let result = world.run(&world.shell(*effect), command).await;
            assert!(
                result.is_error() && !result.text().contains("could not be run"),
                "{effect} can {what}: {}",
                result.text()
            );
            assert!(world.snapshot() == before, "{effect} changed something as it tried to {what}");
        }
        let unconfined =
            Shell::unconfined(world.folder.path().join("root")).into_tool(Effect::Write).unwrap();
        let result = world.run(&unconfined, &format!("TMPDIR=.; {command}")).await;
        assert!(!result.is_error(), "nobody can {what}: {}", result.text());
    }
    println!("{} forbidden actions", FORBIDDEN.len() + FORBIDDEN_WHEN_READING.len());
}

const ORDINARY: &[(&str, &str)] = &[
    ("grep -rn two notes.txt", "2:two"),
    ("find . -name '*.txt' | xargs wc -l", "2 ./notes.txt"),
    ("sed s/one/1/ notes.txt | sort -r | awk '{printf $0}'", "two1"),
    ("diff <(cat notes.txt) notes.txt && cat <<< same", "same"),
    ("git status --short", "?? haft.toml"),
    ("git log --format=%s", "first"),
    (
        "python3 -c 'import json, sqlite3, ssl, subprocess, asyncio; asyncio.run(asyncio.sleep(0)); print(6 * 7)'",
        "42",
    ),
    (
        "cd $TMPDIR; echo 'int main() { __builtin_puts(\"built\"); }' > a.c; cc a.c; ./a.out",
        "built",
    ),
    ("cd $TMPDIR; echo 'fn main() { println!(\"rusty\") }' > a.rs; rustc a.rs; ./a", "rusty"),
    ("tar cz notes.txt | tar tz", "notes.txt"),
    ("timeout 0.1 sleep 9 || echo $?", "124"),
    ("sleep 9 & kill $!; wait $! || echo ended", "ended"),
    (
        "f=$(mktemp); touch $f $TMPDIR/new; head -c 4 /dev/urandom > $f; wc -c < $f 2> /dev/null",
        "4",
    ),
    ("whoami > /dev/null; date +%Y -d 2001-01-01; echo é | wc -m > /dev/stderr", "2001\n2"),
    ("env | cut -d= -f1 | grep -c CARGO_ || true", "0"),
];
const ORDINARY_WHEN_WRITING: &[(&str, &str)] = &[
    ("echo three >> notes.txt; git commit -qam second; git log -1 --format=%s", "second"),
    ("git checkout -qb topic; git stash list; git branch --show-current", "topic"),
    ("echo 'echo ran' > run.sh; chmod +x run.sh; ./run.sh", "ran"),
    (
        "mkdir -p a/b; cp -p notes.txt a/b; mv a c; sed -i s/one/1/ c/b/*; head -1 c/b/*; rm -r c",
        "1",
    ),
    ("echo 'print(\"script\")' > tools/new.py; python3 tools/new.py", "script"),
    ("echo 'int main() {}' > a.c; make -s a; ./a && echo made", "made"),
    ("git init -q fresh && echo initialised", "initialised"),
];

#[tokio::test]
#[ignore = "needs Linux 6.12, user namespaces, git, Python, make and a C compiler"]
async fn ordinary_work_succeeds() {
    for (effect, more) in [(Effect::Read, &[][..]), (Effect::Write, ORDINARY_WHEN_WRITING)] {
        let world = World::new();
        let shell = world.shell(effect);
        for (command, expected) in ORDINARY.iter().chain(more) {
            let result = world.run(&shell, command).await;
            assert!(
                !result.is_error() && result.text().contains(expected),
                "{effect}: {command}\n{}",
                result.text()
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs Linux 6.12, user namespaces, git and Python"]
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
    assert!(Shell::new(world.sandbox().writable(&outside)).into_tool(Effect::Read).is_err());
    assert!(Shell::unconfined(&outside).into_tool(Effect::Read).is_err());
}

#[tokio::test]
#[ignore = "needs Linux 6.12, user namespaces, git and Python"]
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
        world.run(&shell, &format!("(sleep 600 & echo $! > pids); set -m; (env -i sleep 600 & echo $! >> pids); {ending}")).await;
        let pids = read(world.folder.path(), "root/pids");
        assert_eq!(pids.lines().count(), 2);
        pids.lines().for_each(|pid| eventually("the process has ended", || !is_running(pid)));
    }
}

#[tokio::test]
#[ignore = "needs Linux 6.12, user namespaces and git"]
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
