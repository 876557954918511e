//! The wall time of whole `haft` commands.

use std::{
    error::Error,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use haft_testkit::{Says, Wire};

const REPEATS: usize = 41;
const HAFT: &str = env!("CARGO_BIN_EXE_haft");

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn milliseconds(folder: &Path, words: &[&str]) -> Outcome<f64> {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder).env("HAFT_JOURNAL", "runs.db");
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
    if status.success() {
        Ok(start.elapsed().as_secs_f64() * 1e3)
    } else {
        Err(format!("{words:?}: {status}").into())
    }
}

fn report(what: &str, folder: &Path, words: &[&str]) -> Outcome {
    let mut samples =
        (0..REPEATS).map(|_| milliseconds(folder, words)).collect::<Outcome<Vec<_>>>()?;
    println!("| {what} | {:.1} |", samples.select_nth_unstable_by(REPEATS / 2, f64::total_cmp).1);
    Ok(())
}

/// Copies one stored run until there are 100,000.
fn multiply_runs(journal: &Path) -> Outcome {
    Ok(rusqlite::Connection::open(journal)?.execute_batch(
        "create temp table copies as
            with recursive n(i) as (values (1) union all select i + 1 from n where i < 100000)
            select i, lower(hex(randomblob(8))) as copy, (select id from haft_runs) as original from n;
         insert into haft_runs select copy, started_at + i, format, nonce, setup, replace(summary, id, copy)
            from copies join haft_runs on id = original;
         insert into haft_entries select copy, position, at, replace(entries, run, copy)
            from copies join haft_entries on run = original;",
    )?)
}

fn main() -> Outcome {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    milliseconds(folder, &[HAFT, "init"])?;
    let server = Wire::Anthropic.model(|request| match request.text.contains("tool_result") {
        true => Says::text("Clear."),
        false => Says::call("get_weather", r#"{"city": "Tokyo"}"#),
    });
    println!("| command | median ms |\n|---|--:|");
    report("the starter's script alone", folder, &["sh", "weather.sh", "Tokyo"])?;
    report(
        "`haft call` of that script",
        folder,
        &[HAFT, "call", "get_weather", r#"{"city": "Tokyo"}"#],
    )?;
    report(
        "`haft run`, one round with that script",
        folder,
        &[HAFT, "run", "-m", "anthropic:mock", "--base-url", &server.url, "Tokyo?"],
    )?;
    multiply_runs(&folder.join("runs.db"))?;
    report("`haft runs`, 100,000 stored", folder, &[HAFT, "runs"])?;
    report("`haft runs --json`, 100,000 stored", folder, &[HAFT, "runs", "--json"])
}
