//! Prints how a run stopped.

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
            if stop.reason != StopReason::JournalError {
                text += &format!("`haft resume {id}` goes on from there.\n");
            }
        }
        let rounds = self.run.rounds();
        let input = usage.input_tokens;
        let output = usage.output_tokens;
        let plural = if rounds == 1 { "" } else { "s" };
        terminal::progress(format_args!(
            "{text}{DIM}run {id}: {rounds} round{plural}, {input} tokens in, {output} out{DIM:#}\n"
        ));
    }
}
