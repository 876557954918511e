//! `haft eval`.

mod saved;
mod table;

use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use haft::{Definition, Value, json};
use haft_diagnose::eval::{Case, Report, Subject, Trial, Verdict, read_cases};
use haft_manifest::Setup;
use indicatif::{ProgressBar, ProgressStyle};
pub use saved::folder;

use crate::{
    arguments::Eval,
    failure::{Exit, Failure, Result},
    files, project,
    signals::Signals,
    terminal::{self, DIM},
};
use saved::Unfinished;

struct Side {
    name: String,
    subject: Subject,
    /// All that its replies depend on.
    identity: Value,
}

pub async fn eval(eval: Eval) -> Result {
    let cases = cases(&eval)?;
    let mut sides = vec![side(&eval, eval.file.file.as_deref()).await?];
    if let Some(other) = &eval.against {
        sides.push(side(&eval, Some(other)).await?);
    }
    for (side, case) in sides.iter().flat_map(|side| cases.iter().map(move |case| (side, case))) {
        side.subject
            .admit(case)
            .map_err(|error| Failure::usage(format!("{}: {error}", side.name)))?;
    }

    // The sides take turns, so that an interrupt leaves them comparable.
    let turns = || (0..eval.repeats).flat_map(|_| 0..sides.len());
    let plan: Vec<_> =
        cases.iter().flat_map(|case| turns().map(move |side| (side, case))).collect();
    let identity = json!([
        sides.iter().map(|side| &side.identity).collect::<Vec<_>>(),
        cases.iter().map(Case::identity).collect::<Value>(),
        eval.repeats
    ]);
    let mut unfinished = Unfinished::open(&identity, plan.len(), eval.fresh)?;
    let complete = make_trials(&plan, &sides, &mut unfinished, eval.concurrency.into()).await?;

    let mut trials: Vec<(String, Vec<Trial>)> =
        sides.into_iter().map(|side| (side.name, Vec::new())).collect();
    for ((side, _), trial) in plan.iter().zip(std::mem::take(&mut unfinished.trials)) {
        trials[*side].1.extend(trial);
    }
    let report = Report::new(eval.cases.display().to_string(), complete, trials);
    let failed: usize = report.sides.iter().map(|side| side.count(Verdict::Failed)).sum();
    if eval.format.json {
        terminal::print_json(json!(report))?
    } else {
        terminal::print(&table::render(&report))?
    }
    terminal::progress(format_args!(
        "{DIM}saved as {}; `haft inspect` shows it{DIM:#}\n",
        saved::save(&report)?.display()
    ));
    if !complete || failed > 0 {
        terminal::note(format_args!(
            "the finished trials are kept, and the same command makes the rest"
        ));
        return Ok(if complete { Exit::Failed } else { Exit::Interrupted });
    }
    unfinished.remove()?;
    match (eval.min_pass, &report.sides[0]) {
        (Some(least), own) if own.pass_rate < least => Err(Failure::failed(format!(
            "{} is right in {:.1}%, and must be in {:.1}%",
            own.name,
            own.pass_rate * 100.0,
            least * 100.0
        ))),
        _ => Ok(Exit::Done),
    }
}

fn cases(Eval { cases: path, answers, limit, .. }: &Eval) -> Result<Vec<Case>> {
    let beside = || {
        Some(path.with_file_name("possible_answer").join(path.file_name()?))
            .filter(|path: &PathBuf| path.exists())
    };
    let answers =
        answers.clone().or_else(beside).map(|path| files::read_text(&path)).transpose()?;
    let cases = read_cases(&files::read_file_or_stdin(path)?, &answers.unwrap_or_default());
    let mut cases =
        cases.map_err(|error| Failure::usage(format!("{}: {error}", path.display())))?;
    cases.truncate(limit.map_or(usize::MAX, Into::into));
    if cases.is_empty() {
        Err(Failure::usage(format!("{} has no cases", path.display())))
    } else {
        Ok(cases)
    }
}

async fn side(Eval { options, identity, .. }: &Eval, path: Option<&Path>) -> Result<Side> {
    let mut project = project::load_or_bare(path, options.model.is_some()).await?;
    let caller = identity.clone().into_caller();
    project.check_names(&caller, &[])?;
    let setup = Setup::new(&project, options.to_run_options())?;
    let model = setup.model(&mut project)?;
    let settings = setup.request_settings(&mut project);
    let definitions: Vec<_> = project.toolbox(&[])?.definitions().collect();
    let tools = definitions.iter().map(|tool| &**tool);
    let shown: Value =
        tools.clone().filter(|tool| tool.is_for(&caller)).map(Definition::shown).collect();
    let identity = json!([setup.identity(&project), model.name(), shown]);
    let name = match (path, project.path()) {
        (Some(path), _) => path.display().to_string(),
        (None, Some(_)) => "haft.toml".into(),
        (None, None) => model.name().into(),
    };
    let subject = Subject::new(model, project.system(), tools, project.search().cloned())?;
    Ok(Side { name, subject: subject.caller(caller).settings(settings), identity })
}

/// Says whether it got to the end.
async fn make_trials(
    plan: &[(usize, &Case)],
    sides: &[Side],
    unfinished: &mut Unfinished,
    concurrency: usize,
) -> Result<bool> {
    let open: Vec<_> = (0..plan.len()).filter(|at| unfinished.trials[*at].is_none()).collect();
    let done = plan.len() - open.len();
    if done > 0 {
        terminal::note(format_args!(
            "{done} trials are reused from an unfinished eval; --fresh starts over"
        ));
    }
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} trials, {eta} left")
        .map_err(Failure::failed)?;
    let bar = ProgressBar::new(plan.len() as u64).with_style(style).with_position(done as u64);
    let make = async |at: usize| (at, sides[plan[at].0].subject.try_case(plan[at].1).await);
    let mut trials = stream::iter(open).map(make).buffer_unordered(concurrency);
    let mut signals = Signals::listen()?;
    let complete = loop {
        tokio::select! {
            next = trials.next() => match next {
                Some((at, trial)) => unfinished.add(at, trial)?,
                None => break true,
            },
            _ = signals.next() => break false,
        }
        bar.inc(1);
    };
    bar.finish_and_clear();
    Ok(complete)
}
