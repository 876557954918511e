//! Asks the person at the terminal about a call.

use std::io::{self, IsTerminal};

use haft::{Approver, Caller, Decision, Pending, async_trait};

use super::{BOLD, WARNING, one_line_preview, progress, read_line, visible};

/// Without a terminal it gives no answer, and the run pauses.
pub struct TerminalApprover;

#[async_trait]
impl Approver for TerminalApprover {
    async fn decide(&self, pending: &Pending, _: &Caller) -> Option<Decision> {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        super::input::discard_typed_ahead().await;
        progress(format_args!("{}", describe_pending(pending)));
        loop {
            progress(format_args!(
                "{BOLD}Run it? [y]es, [n]o and any reason, [a]lways for this tool in this run:{BOLD:#} "
            ));
            let line = read_line().await.ok()??;
            let (word, reason) =
                line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
            match (word.to_lowercase().as_str(), reason.trim()) {
                ("y" | "yes", "") => return Some(Decision::Approve),
                ("a" | "always", "") => return Some(Decision::Always),
                ("n" | "no", reason) => return Some(Decision::Deny(reason.to_owned())),
                _ => {}
            }
        }
    }
}

/// The whole call, with nothing cut and nothing hidden.
pub fn describe_pending(pending: &Pending) -> String {
    let Pending { call, name, arguments, reason, .. } = pending;
    format!(
        "{WARNING}?{WARNING:#} {call} {BOLD}{}{BOLD:#} needs approval: {}\n  {}\n",
        one_line_preview(name, usize::MAX),
        one_line_preview(reason, usize::MAX),
        visible(&format!("{arguments:#}")).replace('\n', "\n  "),
    )
}
