//! The tools that a model is shown.

use std::{
    any::Any,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Definition, tool::Need};

/// The tools on offer in a request. A toolbox makes each distinct set once and shares it among
/// runs, so that a model can encode it once.
#[derive(Debug, Default)]
pub struct Offer {
    tools: Vec<Arc<Definition>>,
    /// State that a run must bring, each with a tool that takes it.
    pub(crate) needs: Vec<(Need, String)>,
    /// The name of the first tool that a stranger described.
    pub(crate) first_untrusted: Option<String>,
    size: OnceLock<u64>,
    prepared: Mutex<Vec<(u64, Arc<dyn Any + Send + Sync>)>>,
}

impl Offer {
    /// An offer of these tools.
    pub fn new(tools: impl IntoIterator<Item = Arc<Definition>>) -> Self {
        let tools = Vec::from_iter(tools);
        let untrusted = tools.iter().find(|tool| tool.untrusted_definition);
        let first_untrusted = untrusted.map(|tool| tool.name.clone());
        Self { tools, first_untrusted, ..Self::default() }
    }

    /// The tools, in the order in which they were added.
    pub fn definitions(&self) -> &[Arc<Definition>] {
        &self.tools
    }

    /// A value derived from these tools, made once for each type and key.
    pub fn prepared<T: Any + Send + Sync>(&self, key: u64, make: impl FnOnce() -> T) -> Arc<T> {
        let mut prepared = self.prepared.lock();
        let mut candidates = prepared.iter().filter(|(candidate, _)| *candidate == key);
        candidates.find_map(|(_, value)| Arc::clone(value).downcast().ok()).unwrap_or_else(|| {
            let value = Arc::new(make());
            prepared.push((key, value.clone()));
            value
        })
    }

    pub(crate) fn size(&self) -> u64 {
        *self.size.get_or_init(|| self.tools.iter().map(|tool| super::size::of_tool(tool)).sum())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }
}

impl PartialEq for Offer {
    fn eq(&self, other: &Self) -> bool {
        self.tools == other.tools
    }
}

impl Eq for Offer {}

impl Serialize for Offer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.tools.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Offer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::new)
    }
}
