//! Runs the table again, as on other systems. `.ci/old-kernel` runs it on a real one.

use super::*;

const TABLE: [&str; 2] = ["table::forbidden_actions", "table::ordinary_work"];

/// Runs one of this program's own tests under `wrapper`, which ends in a program's place.
#[track_caller]
fn assert_passes(wrapper: &mut Command, test: &str) {
    let output =
        wrapper.arg(std::env::current_exe().unwrap()).args([test, "--ignored"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("ok. 1 passed"), "{wrapper:?}\n{said}");
}

/// Changes the kernel's answer when it is asked for Landlock's version. Haft then asks it to
/// enforce only what that version has.
#[track_caller]
fn assert_passes_with_landlock(answer: &str, test: &str) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut strace = Command::new("strace");
    strace.args(["-f", "--detach-on=execve", "--trace=landlock_create_ruleset", "-o"]);
    strace.arg(log.path());
    strace.arg(format!("--inject=landlock_create_ruleset:{answer}:when=1"));
    assert_passes(&mut strace, test);
    assert_has!(fs::read_to_string(log).unwrap(), "(INJECTED)");
}

#[test]
#[ignore = "needs strace, Landlock 6 and what the table needs"]
fn the_table_passes_with_each_landlock_abi() {
    // Haft uses nothing of a later one.
    for abi in 1..=6 {
        for half in TABLE {
            assert_passes_with_landlock(&format!("retval={abi}"), half);
        }
    }
}

#[test]
#[ignore = "needs a user namespace, in which to forbid more, and what the table needs"]
fn the_table_passes_without_user_namespaces_or_capabilities() {
    let forbid = "echo 0 > /proc/sys/user/max_user_namespaces && ! unshare -U true && \
        exec setpriv --bounding-set -all --inh-caps -all \"$@\"";
    for half in TABLE {
        assert_passes(Command::new("unshare").args(["-Ur", "sh", "-c", forbid, "sh"]), half);
    }
}

#[tokio::test]
#[ignore = "needs strace and Landlock"]
async fn without_landlock_a_read_runs_as_outbound_and_a_sandbox_is_refused() {
    let world = World::new();
    let is_traced = !read(Path::new("/proc/self"), "status").contains("TracerPid:\t0");
    let tool = world.plain_read();
    assert_eq!(tool.definition().outbound, is_traced);
    if !is_traced {
        return assert_passes_with_landlock("error=EOPNOTSUPP", "systems::without_landlock");
    }
    assert_eq!(success(world.run(&tool, "echo ran").await), "ran");
    let refused = Shell::new(world.sandbox()).into_tool(Effect::Read).unwrap_err();
    assert_has!(refused.to_string(), "Landlock is switched off");
}
