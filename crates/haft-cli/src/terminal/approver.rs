//! Asks the person at the terminal about a call.

use std::io::{self, IsTerminal};

use haft::{Approver, Caller, Decision, Pending, async_trait};

use super::{BOLD, describe_pending, one_line_preview, progress, read_line};

/// Without a terminal it gives no answer, and the run pauses.
pub struct TerminalApprover;

#[async_trait]
impl Approver for TerminalApprover {
    async fn decide(&self, pending: &Pending, caller: &Caller) -> Option<Decision> {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        super::input::discard_typed_ahead().await;
        progress(format_args!("{}", describe_pending(pending, caller)));
        let places: Vec<_> = pending.destinations.iter().map(ToString::to_string).collect();
        let there = match one_line_preview(&places.join(" and "), usize::MAX) {
            places if places.is_empty() => String::new(),
            places => format!("always for [t]he {places}, "),
        };
        loop {
            progress(format_args!(
                "{BOLD}Run it? [y]es, [n]o and any reason, {there}[a]lways for this tool in this run:{BOLD:#} "
            ));
            let line = read_line().await.ok()??;
            let (word, reason) =
                line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
            match (word.to_lowercase().as_str(), reason.trim()) {
                ("y" | "yes", "") => return Some(Decision::Approve),
                ("a" | "always", "") => return Some(Decision::Always),
                ("t", "") if !there.is_empty() => return Some(Decision::AlwaysThere),
                ("n" | "no", reason) => return Some(Decision::Deny(reason.to_owned())),
                _ => {}
            }
        }
    }

    fn name(&self) -> Option<String> {
        Some(haft_journal::local_user())
    }
}
