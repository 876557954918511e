//! Prints how a run stopped.

use std::io::IsTerminal;

use haft::{Run, Stop, StopReason};

use crate::{
    arguments::Format,
    failure::{Exit, Result},
    report,
    terminal::{self, DIM, ERROR, describe_pending, visible},
};

pub struct Ending<'a> {
    pub run: &'a Run,
    pub stop: Stop,
    pub format: Format,
    /// Whether the model's text is the answer, and is not on the screen yet.
    pub prints_text: bool,
}

impl Ending<'_> {
    pub fn print(self) -> Result {
        self.print_result()?;
        self.explain();
        Ok(Exit::from(self.stop.reason))
    }

    fn print_result(&self) -> std::io::Result<()> {
        let text = self.run.text();
        let stop = &self.stop;
        let is_answer = matches!(stop.reason, StopReason::Answered | StopReason::MaxTokens);
        match self.run.output() {
            _ if self.format.json => {
                let mut object = report::run(self.run);
                object["stop"] = haft::json!(stop.reason);
                terminal::print_json(object)
            }
            Some(output) => terminal::print_json(output.clone()),
            None if is_answer && self.prints_text && !text.is_empty() => {
                terminal::print_data(&text)
            }
            None => Ok(()),
        }
    }

    /// The price table takes a moment to load, so it is not consulted for a pipe.
    fn describe_use(&self) -> String {
        let Some(model) = self.run.model() else { return String::new() };
        let may_look_up = std::io::stderr().is_terminal();
        let mut text = String::new();
        if let Some(fill) =
            (may_look_up || model.window.is_some()).then(|| self.run.context_fill()).flatten()
        {
            text += &format!(", context {:.0}% full", fill * 100.0);
        }
        let cost = (may_look_up || model.price.is_some()).then(|| self.run.cost()).flatten();
        if let Some(cost) = cost.filter(|cost| *cost > 0.0) {
            text += &format!(", {}", report::dollars(cost));
        }
        text
    }

    fn explain(&self) {
        let stop = &self.stop;
        let id = self.run.id();
        let usage = self.run.usage();
        let mut text: String = self
            .run
            .pending()
            .map(|pending| describe_pending(pending, self.run.caller()))
            .collect();
        let pending = self.run.pending().next().filter(|_| stop.reason == StopReason::Waiting);
        if let Some(call) = pending.map(|pending| pending.call) {
            text +=
                &format!("Go on with `haft resume {id} --approve {call}` or `--deny {call}`.\n");
        } else if stop.reason != StopReason::Answered {
            let detail = &stop.detail;
            text += &format!("{ERROR}stopped ({}):{ERROR:#} {}\n", stop.reason, visible(detail));
            text += &match stop.reason {
                StopReason::JournalError => String::new(),
                StopReason::MaxCost => {
                    let change = if self.run.cost().is_some() { "raise" } else { "remove" };
                    format!(
                        "To go on, {change} `max_cost` in the manifest and run `haft resume {id}`.\n"
                    )
                }
                StopReason::ContextFull => {
                    format!(
                        "`haft resume {id} --model …` goes on with a model that has a larger window.\n"
                    )
                }
                _ => format!("`haft resume {id}` goes on from there.\n"),
            };
        }
        let rounds = self.run.rounds();
        let input = usage.input_tokens;
        let output = usage.output_tokens;
        let plural = if rounds == 1 { "" } else { "s" };
        terminal::progress(format_args!(
            "{text}{DIM}run {id}: {rounds} round{plural}, {input} tokens in, {output} out{}{DIM:#}\n",
            self.describe_use()
        ));
    }
}
