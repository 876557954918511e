//! Keeps the flows that were last looked at, so that a step costs no loading.

use std::sync::Arc;

use haft_diagnose::check::Conversation;
use indexmap::IndexMap;
use tokio::sync::Mutex;

use super::Flow;
use crate::{App, Described, lesson, views::Problem};

pub const LESSON: &str = "lesson";
const PASTED: &str = "pasted-";
const MAX_KEPT: usize = 16;

#[derive(Default)]
pub struct Cache(Mutex<IndexMap<String, Kept>>);

#[derive(Clone)]
struct Kept {
    flow: Arc<Flow>,
    /// For a stored run, which may go on.
    described: Option<Result<Described, String>>,
}

impl Cache {
    async fn keep(
        &self,
        id: &str,
        flow: Flow,
        described: Option<Result<Described, String>>,
    ) -> Arc<Flow> {
        let (mut kept, flow) = (self.0.lock().await, Arc::new(flow));
        kept.shift_remove(id);
        // A run can be loaded again, so it makes room before anything that was pasted does.
        if kept.len() == MAX_KEPT {
            let oldest = kept.keys().position(|id| !id.starts_with(PASTED));
            kept.shift_remove_index(oldest.unwrap_or(0));
        }
        kept.insert(id.into(), Kept { flow: flow.clone(), described });
        flow
    }

    /// Returns its id.
    pub async fn paste(&self, conversation: Conversation) -> Result<String, Problem> {
        let id = format!("{PASTED}{:08x}", getrandom::u32().map_err(Problem::failed)?);
        self.keep(&id, Flow::of_conversation(conversation), None).await;
        Ok(id)
    }
}

impl App {
    pub async fn flow(&self, id: &str) -> Result<Arc<Flow>, Problem> {
        let (store, kept) = (&self.inspector.store, self.flows.0.lock().await.get(id).cloned());
        let (run, described) = match kept {
            Some(Kept { ref flow, described: Some(described) }) if let Some(run) = &flow.run => {
                if !store.has_more_than(run).await? {
                    return Ok(flow.clone());
                }
                let mut run = run.clone();
                store.catch_up(&mut run).await?;
                (run, described)
            }
            Some(kept) => return Ok(kept.flow),
            None if id == LESSON => {
                let (run, described) = lesson::play().await.map_err(Problem::failed)?;
                let mut flow = Flow::of_run(run, &Ok(described)).map_err(Problem::failed)?;
                flow.provenance = "A scripted lesson: the model and the tools are pretended, and all between them is real.".into();
                return Ok(self.flows.keep(id, flow, None).await);
            }
            None => (store.load(id).await?, self.describe(store.setup(id).await?).await),
        };
        let flow = Flow::of_run(run, &described).map_err(Problem::failed)?;
        Ok(self.flows.keep(id, flow, Some(described)).await)
    }

    async fn describe(&self, setup: haft::Value) -> Result<Described, String> {
        match (&self.inspector.host, &self.inspector.tools) {
            (_, Some(tools)) if setup == crate::views::FROM_A_FORM => {
                let provider =
                    haft::provider::Api::Anthropic.offline().map_err(|error| error.to_string())?;
                Ok(Described { provider, system: String::new(), toolbox: tools.toolbox.clone() })
            }
            (Some(host), _) => host.describe(setup).await,
            (None, _) => Err("the application has not said what they are".into()),
        }
    }
}
