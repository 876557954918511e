//! Keeps the flows that were last looked at, so that a step costs no loading.

use std::sync::Arc;

use haft_diagnose::check::Conversation;
use indexmap::IndexMap;
use tokio::sync::Mutex;

use super::Flow;
use crate::{App, lesson, problem::Problem};

pub const LESSON: &str = "lesson";
const PASTED: &str = "pasted-";
const MAX_KEPT: usize = 16;

#[derive(Default)]
pub struct Cache(Mutex<IndexMap<String, Arc<Flow>>>);

impl Cache {
    async fn keep(&self, id: &str, flow: Flow) -> Arc<Flow> {
        let flow = Arc::new(flow);
        let mut kept = self.0.lock().await;
        kept.shift_remove(id);
        // A run can be loaded again, so it makes room before anything that was pasted does.
        if kept.len() == MAX_KEPT {
            let oldest = kept.keys().position(|id| !id.starts_with(PASTED));
            kept.shift_remove_index(oldest.unwrap_or(0));
        }
        kept.insert(id.into(), flow.clone());
        flow
    }

    /// Returns its id.
    pub async fn paste(&self, conversation: Conversation) -> Result<String, Problem> {
        let id = format!("{PASTED}{:08x}", getrandom::u32().map_err(Problem::failed)?);
        self.keep(&id, Flow::of_conversation(conversation)).await;
        Ok(id)
    }
}

impl App {
    pub async fn flow(&self, id: &str) -> Result<Arc<Flow>, Problem> {
        let store = &self.inspector.store;
        let kept = self.flows.0.lock().await.get(id).cloned();
        let run = match kept {
            Some(flow) => {
                let Some(run) = flow.run.as_ref().filter(|_| id != LESSON) else { return Ok(flow) };
                if !store.has_more_than(run).await? {
                    return Ok(flow);
                }
                let mut run = run.clone();
                store.catch_up(&mut run).await?;
                run
            }
            None if id == LESSON => lesson::play().await.map_err(Problem::failed)?,
            None => store.load(id).await?,
        };
        // A call from the form had no request, to record its tools.
        let form_tools = match &self.inspector.tools {
            Some(tools) if id != LESSON && store.setup(id).await? == super::FROM_A_FORM => {
                tools.toolbox.definitions().collect()
            }
            _ => Vec::new(),
        };
        let mut flow = Flow::of_run(run, form_tools).map_err(Problem::failed)?;
        if id == LESSON {
            flow.provenance = "A scripted lesson: the model and the tools are pretended, and all between them is real.".into();
        }
        Ok(self.flows.keep(id, flow).await)
    }
}
