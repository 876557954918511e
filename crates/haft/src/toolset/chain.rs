//! Several sets as one.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use futures_util::future::join_all;

use super::{Candidate, Derived, ToolSet};
use crate::{Definition, Tool, ToolCall};

pub(crate) struct Chain {
    sets: Vec<Box<dyn ToolSet>>,
    derived: Derived,
}

impl Chain {
    pub fn new(sets: Vec<Box<dyn ToolSet>>) -> Self {
        Self { sets, derived: Derived::default() }
    }
}

#[async_trait]
impl ToolSet for Chain {
    fn tools(&self) -> Arc<[Tool]> {
        self.derived.get(self.sets.iter().map(|set| set.tools()), |lists| lists.concat().into())
    }

    async fn refresh(&self) {
        join_all(self.sets.iter().map(|set| set.refresh())).await;
    }

    fn offer(&self, tools: &[Candidate<'_>]) -> Vec<Arc<Definition>> {
        let mut unclaimed: HashMap<&str, Candidate> =
            tools.iter().map(|it| (it.tool.definition.name.as_str(), *it)).collect();
        let mut offered = Vec::new();
        for set in &self.sets {
            let own = set.tools();
            let claim = |tool: &Tool| unclaimed.remove(tool.definition.name.as_str());
            offered.extend(set.offer(&own.iter().filter_map(claim).collect::<Vec<_>>()));
        }
        offered
    }

    fn resolve(&self, call: &ToolCall) -> Option<ToolCall> {
        self.sets.iter().find_map(|set| set.resolve(call))
    }
}
