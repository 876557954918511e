//! What the sandbox adds to a command, the memory that endless output costs, and file search
//! beside ripgrep. Needs `rg`, and searches the sources in Cargo's registry.

use std::{
    error::Error,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use haft::{Effect, Session, Tool, ToolCall, Toolbox, Value, json};
use haft_tools::{Files, Sandbox, Shell};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn toolbox(tools: impl IntoIterator<Item = Tool>) -> Outcome<Toolbox> {
    Ok(Toolbox::builder().tools(tools).allow("*").build()?)
}

async fn call(toolbox: &Toolbox, name: &str, arguments: Value) -> Outcome<String> {
    let result =
        toolbox.execute([ToolCall::new(name, arguments)], &mut Session::default()).await.remove(0);
    if result.is_error() { Err(result.text().into()) } else { Ok(result.text().into()) }
}

/// The two take turns, so that a drift in the machine's speed hits both alike.
async fn medians_ms<A, B>(
    repeats: usize,
    first: impl AsyncFn() -> Outcome<A>,
    second: impl AsyncFn() -> Outcome<B>,
) -> Outcome<[f64; 2]> {
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..repeats {
        let start = Instant::now();
        first().await?;
        let between = Instant::now();
        second().await?;
        samples[1].push(between.elapsed());
        samples[0].push(between - start);
    }
    Ok(samples.map(|mut samples| samples.select_nth_unstable(repeats / 2).1.as_secs_f64() * 1e3))
}

async fn shell(root: &Path) -> Outcome {
    let repository = root.join("repository");
    Command::new("git").args(["init", "-q"]).arg(&repository).status()?;
    println!("| `bash -c true` | bare ms | as a tool | added |\n|---|--:|--:|--:|");
    for (what, shell, effect) in [
        ("without a sandbox", Shell::unconfined(root), Effect::Write),
        ("sandboxed, read-only", Shell::new(Sandbox::new(root)), Effect::Read),
        (
            "sandboxed, writable, in a repository",
            Shell::new(Sandbox::new(&repository)),
            Effect::Write,
        ),
    ] {
        let toolbox = toolbox([shell.into_tool(effect)?])?;
        let bare = async || Ok(Command::new("bash").args(["-c", "true"]).output()?);
        let [bare, tool] = medians_ms(1001, bare, async || {
            call(&toolbox, "bash", json!({"command": "true"})).await
        })
        .await?;
        println!("| {what} | {bare:.2} | {tool:.2} | {:.2} |", tool - bare);
    }

    let patient =
        Shell::new(Sandbox::new(root)).into_tool(Effect::Read)?.timeout(Duration::from_secs(600));
    let start = Instant::now();
    call(&toolbox([patient])?, "bash", json!({"command": "yes | head -c 10000000000"})).await?;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default().trim();
    println!("\n10 GB of output: {:.1} s, peak memory {peak}\n", start.elapsed().as_secs_f64());
    Ok(())
}

async fn command(root: &Path) -> Outcome {
    println!("| a `read` command | unconfined ms | confined | added |\n|---|--:|--:|--:|");
    for elements in [&["true"][..], &["ls", "-l", "/usr/bin"], &["git", "--version"]] {
        let command = haft_tools::Command::new(elements.iter().copied()).folder(root);
        let tool = |command: haft_tools::Command, name| {
            command.into_tool(name, "Reads.", Effect::Read, json!({}))
        };
        let toolbox =
            toolbox([tool(command.clone().unconfined(), "free")?, tool(command, "confined")?])?;
        let time = async |name| call(&toolbox, name, json!({})).await;
        let [free, confined] =
            medians_ms(201, async || time("free").await, async || time("confined").await).await?;
        println!(
            "| `{}` | {free:.2} | {confined:.2} | {:.2} |",
            elements.join(" "),
            confined - free
        );
    }
    println!();
    Ok(())
}

async fn search(tree: &Path) -> Outcome {
    let toolbox = toolbox(Files::new(tree).into_tools(Effect::Read)?)?;
    let files = Command::new("rg")
        .arg("--files")
        .arg(tree)
        .output()?
        .stdout
        .split(|byte| *byte == b'\n')
        .count();
    println!("| search of {files} files | Haft ms | ripgrep ms | ratio |\n|---|--:|--:|--:|");
    for pattern in ["no such text anywhere", r"fn \w+_mut\(", "(?i)deadline"] {
        let ripgrep = async || {
            Ok(Command::new("rg").args(["-n", pattern]).arg(tree).stdin(Stdio::null()).output()?)
        };
        let haft = async || call(&toolbox, "search_files", json!({"pattern": pattern})).await;
        let [ripgrep, haft] = medians_ms(7, ripgrep, haft).await?;
        println!("| `{pattern}` | {haft:.0} | {ripgrep:.0} | {:.2} |", haft / ripgrep);
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    command(tempfile::tempdir()?.path()).await?;
    shell(tempfile::tempdir()?.path()).await?;
    let cargo = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    search(&cargo.ok_or("no home folder")?.join("registry/src")).await
}
