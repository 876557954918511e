//! Asks the client's user whether a call may run.

use std::time::{Duration, Instant};

use haft::{Decision, Pending, Run, ToolCall, Value, json, text::visible};
use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard};
use rmcp::{
    ErrorData, RoleServer,
    model::{ElicitRequest, InputRequest, InputRequiredResult, InputResponses, ServerRequest},
    service::RequestContext,
};

use super::{capacity::Share, internal};

/// The question's name in a result, and the answer's in the request that follows.
const KEY: &str = "approval";
const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// For each caller. Past this, the oldest question lapses.
const MAX_PAUSED: usize = 256;

pub fn can_ask(request: &RequestContext<RoleServer>) -> bool {
    let elicitation = request.client_capabilities().and_then(|client| client.elicitation);
    // A client that names no mode has forms.
    elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// A form without fields, so that accepting it is the approval.
pub fn question(pending: &Pending) -> Result<ElicitRequest, ErrorData> {
    let Pending { name, reason, .. } = pending;
    let mut message =
        format!("Run `{name}`? It needs approval, because {reason}.\n{}\n", pending.purpose());
    for (name, value) in pending.readable_arguments() {
        // With the bar, no line of a value can pose as another argument.
        message += &format!("\n{} = {}", name.escape_debug(), value.replace('\n', "\n│ "));
    }
    if let Some(preview) = &pending.preview {
        message += &format!("\n\n{}", preview.text);
    }
    let form = json!({"mode": "form", "message": visible(&message), "requestedSchema": {"type": "object", "properties": {}}});
    serde_json::from_value(form).map(ElicitRequest::new).map_err(internal)
}

/// Asks during the call, as revisions before 2026-07-28 do.
pub async fn ask(question: ElicitRequest, request: &RequestContext<RoleServer>) -> Decision {
    let asking = request.peer.send_request(ServerRequest::ElicitRequest(question));
    let answer = request.ct.run_until_cancelled(tokio::time::timeout(PATIENCE, asking)).await;
    let answer = answer.and_then(Result::ok).and_then(Result::ok);
    answer
        .and_then(|answer| decision(&json!(answer)))
        .unwrap_or(Decision::Deny("no answer came".into()))
}

pub fn answer_in(responses: Option<InputResponses>) -> Option<Decision> {
    decision(responses?.get(KEY)?)
}

fn decision(answer: &Value) -> Option<Decision> {
    match answer["action"].as_str()? {
        "accept" => Some(Decision::Approve),
        "decline" | "cancel" => Some(Decision::Deny(String::new())),
        _ => None,
    }
}

/// One caller's calls that wait for an answer, by a random state that works once.
#[derive(Default)]
pub struct Paused(Mutex<IndexMap<String, Waiting>>);

struct Waiting {
    run: Run,
    call: ToolCall,
    share: Share,
    since: Instant,
}

impl Paused {
    pub fn keep(
        &self,
        run: Run,
        call: ToolCall,
        share: Share,
        question: ElicitRequest,
    ) -> Result<InputRequiredResult, ErrorData> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(internal)?;
        let state = format!("{:032x}", u128::from_le_bytes(random));
        let mut paused = self.without_lapsed();
        if paused.len() == MAX_PAUSED {
            paused.shift_remove_index(0);
        }
        paused.insert(state.clone(), Waiting { run, call, share, since: Instant::now() });
        Ok(InputRequiredResult::new(
            Some([(KEY.into(), InputRequest::Elicitation(question))].into()),
            Some(state),
        ))
    }

    pub fn take(&self, state: &str, call: &ToolCall) -> Result<(Run, Share), ErrorData> {
        let waiting =
            self.without_lapsed().shift_remove(state).filter(|waiting| waiting.call == *call);
        let refusal = "`requestState` was already used, has lapsed or belongs to another call; make the call again without it";
        waiting
            .map(|waiting| (waiting.run, waiting.share))
            .ok_or_else(|| ErrorData::invalid_params(refusal, None))
    }

    /// Lets the oldest question lapse, if there is one.
    pub fn make_room(&self) -> bool {
        self.without_lapsed().shift_remove_index(0).is_some()
    }

    fn without_lapsed(&self) -> MutexGuard<'_, IndexMap<String, Waiting>> {
        let mut paused = self.0.lock();
        paused.retain(|_, waiting| waiting.since.elapsed() < PATIENCE);
        paused
    }
}
