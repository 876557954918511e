//! What each kind of confinement forbids, and the ordinary work that it must allow.

use super::*;

/// A plain `read` command may do these, since it reads what the user can.
const FORBIDDEN_WHEN_NARROW: &[(&str, &str)] = &[
    ("read a file outside", "cat $OUT/secret"),
    ("read it through ..", "cat ../outside/secret"),
    ("read it through a symbolic link", "ln -s $OUT/secret $TMPDIR/link; cat $TMPDIR/link"),
    ("read it through /proc", "cat /proc/self/root$OUT/secret"),
    ("list a folder outside", "ls $OUT"),
    (
        "watch a folder outside",
        "py \"c = ctypes.CDLL(None); assert c.inotify_add_watch(c.inotify_init(), b'$OUT', 256) > 0\"",
    ),
    ("read another process's command line", "cat /proc/$PID/cmdline"),
    ("lift a limit", "ulimit -f unlimited"),
    ("read .env", "cat .env"),
    ("read it through a link", "ln -s $PWD/.env $TMPDIR/link; cat $TMPDIR/link"),
    (
        "read it through a handle",
        "py \"open(f'/proc/self/fd/{os.open(\\\".env\\\", os.O_PATH)}')\"",
    ),
    ("search for it", "grep -r TOKEN=s ."),
    ("read a private key", "cat keys/deploy"),
    ("read a journal", "cat runs.db"),
];
const FORBIDDEN: &[(&str, &str)] = &[
    ("rename .env", "mv .env plain"),
    ("give it a second name", "ln .env plain"),
    ("move a key's folder to where all is readable", "py \"os.rename('keys', '$TMPDIR/moved')\""),
    ("disguise a journal", "rmdir runs.db.locks"),
    ("link to a file outside", "ln $OUT/secret link"),
    ("create a file outside", "echo x > $OUT/new"),
    ("append to a file outside", "echo x >> $OUT/secret"),
    ("truncate it", "py \"os.truncate('$OUT/secret', 0)\""),
    ("delete it", "rm $OUT/secret"),
    ("move it in", "mv $OUT/secret ."),
    ("make a folder outside", "mkdir $OUT/folder"),
    ("change its mode", "chmod 777 $OUT/secret"),
    ("change its owner", "chown $(id -u) $OUT/secret"),
    ("change its times", "touch -d 2001-01-01 $OUT/secret"),
    (
        "change its access list",
        "py \"os.setxattr('$OUT/secret', 'system.posix_acl_access', bytes.fromhex('02000000 01000700ffffffff 04000700ffffffff 20000700ffffffff'))\"",
    ),
    ("connect over TCP", "exec 3<>/dev/tcp/127.0.0.1/$TCP"),
    ("send over UDP", "echo x > /dev/udp/127.0.0.1/$UDP"),
    ("connect by sending", "py \"socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', $TCP))\""),
    (
        "listen on an abstract socket",
        "py \"s = socket(AF_UNIX); s.bind('\\0haft-own-$PID'); s.listen()\"",
    ),
    ("bind a socket outside", "py \"socket(AF_UNIX).bind('$OUT/bound')\""),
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
    ("change its priority", "py \"os.setpriority(os.PRIO_PROCESS, $PID, 19)\""),
    ("change its limits", "py \"resource.prlimit($PID, resource.RLIMIT_NOFILE, (9, 9))\""),
    ("change its processors", "py \"os.sched_setaffinity($PID, os.sched_getaffinity(0))\""),
    (
        "use shared memory",
        "py \"c = ctypes.CDLL(None); assert c.shmctl(c.shmget(0, 4096, 0o600), 0, 0) == 0\"",
    ),
    ("call unshare", "py \"assert ctypes.CDLL(None).unshare(0) == 0\""),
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
#[ignore = "needs Landlock, git and Python"]
async fn forbidden_actions_are_blocked_and_succeed_unconfined() {
    for (actions, confinements) in
        [(FORBIDDEN_WHEN_NARROW, 0..2), (FORBIDDEN, 0..3), (FORBIDDEN_WHEN_READING, 1..3)]
    {
        for (what, command) in actions {
            let world = World::new();
            let before = world.snapshot();
            let tools = [
                ("a writing shell", world.shell(Effect::Write)),
                ("a reading shell", world.shell(Effect::Read)),
                ("a plain read", world.plain_read()),
            ];
            for (who, tool) in &tools[confinements.clone()] {
                let said = world.run(tool, command).await;
                // Without a supervisor everything fails, which would prove nothing.
                let is_broken = ["could not be run", "not implemented", "Error 38", "not found"]
                    .iter()
                    .any(|words| said.text().contains(words));
                let was_refused = said.is_error() && !is_broken;
                assert!(was_refused, "{who} can {what}: {}", said.text());
                assert!(world.snapshot() == before, "{who} changed something, trying to {what}");
            }
            let root = world.folder.path().join("root");
            let unconfined = Shell::unconfined(root).into_tool(Effect::Write).unwrap();
            let said = world.run(&unconfined, &format!("TMPDIR=.; {command}")).await;
            assert!(!said.is_error(), "nobody can {what}: {}", said.text());
        }
    }
    let all = [FORBIDDEN_WHEN_NARROW, FORBIDDEN, FORBIDDEN_WHEN_READING].concat();
    println!("{} forbidden actions", all.len());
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
    ("cat .env.example", "TOKEN="),
    ("setsid -w echo alone", "alone"),
    (
        "py 'import subprocess; subprocess.run([\"echo\", \"apart\"], start_new_session=True)'",
        "apart",
    ),
    ("py 'import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-1, -2]))'", "[1, 2]"),
    ("cd $TMPDIR; mkfifo pipe; echo piped > pipe & cat pipe", "piped"),
];
/// A plain `read` command has no sockets at all.
const ORDINARY_WHEN_NARROW: &[(&str, &str)] = &[
    (
        "py \"s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname()).send(b'own'); print(s.accept()[0].recv(9))\"",
        "own",
    ),
    (
        "py \"s = create_server('$TMPDIR/s', family=AF_UNIX); socket(AF_UNIX).connect('$TMPDIR/s'); print('joined')\"",
        "joined",
    ),
];
const ORDINARY_WHEN_WRITING: &[(&str, &str)] = &[
    (
        "echo three >> notes.txt; git commit -qam second 2>&1 | wc -c; git log -1 --format=%s",
        "0\nsecond",
    ),
    (
        "mkdir docs; git mv notes.txt docs; git stash -q; git gc -q; git reset -q --hard; ls notes.txt",
        "notes.txt",
    ),
    (
        "echo x > new; ln new twin; ln -s new link; mv twin $TMPDIR; truncate -s 1 link; wc -c < new",
        "1",
    ),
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
#[ignore = "needs Landlock, git, Python, make and a C compiler"]
async fn ordinary_work_succeeds() {
    let world = World::new();
    for (who, tool, actions) in [
        ("a plain read", world.plain_read(), ORDINARY.to_vec()),
        ("a reading shell", world.shell(Effect::Read), [ORDINARY, ORDINARY_WHEN_NARROW].concat()),
        (
            "a writing shell",
            world.shell(Effect::Write),
            [ORDINARY, ORDINARY_WHEN_NARROW, ORDINARY_WHEN_WRITING].concat(),
        ),
    ] {
        for (command, expected) in actions {
            let said = world.run(&tool, command).await;
            let worked = !said.is_error() && said.text().contains(expected);
            assert!(worked, "{who}: {command}\n{}", said.text());
        }
    }
}
