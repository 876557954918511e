//! Sets that are made from others.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::ToolSet;
use crate::Tool;

type Tools = Arc<[Tool]>;

/// A list that is made again only when those that it comes from have changed.
#[derive(Default)]
pub struct Derived(Mutex<Option<(Vec<Tools>, Tools)>>);

impl Derived {
    pub fn get(
        &self,
        sources: impl Iterator<Item = Tools> + Clone,
        make: impl FnOnce(&[Tools]) -> Tools,
    ) -> Tools {
        let mut latest = self.0.lock();
        if let Some((known, tools)) = &*latest
            && known.iter().zip(sources.clone()).all(|(known, source)| Arc::ptr_eq(known, &source))
        {
            return tools.clone();
        }
        let sources: Vec<_> = sources.collect();
        let tools = make(&sources);
        *latest = Some((sources, tools.clone()));
        tools
    }
}

pub struct Mapped<S, F> {
    pub inner: S,
    pub change: F,
    pub derived: Derived,
}

#[async_trait]
impl<S: ToolSet, F: Fn(Tool) -> Option<Tool> + Send + Sync + 'static> ToolSet for Mapped<S, F> {
    fn tools(&self) -> Tools {
        self.derived.get(std::iter::once(self.inner.tools()), |inner| {
            inner[0].iter().cloned().filter_map(&self.change).collect()
        })
    }

    async fn refresh(&self) {
        self.inner.refresh().await;
    }
}
