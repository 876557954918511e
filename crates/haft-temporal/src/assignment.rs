//! Which pool a stored run belongs to, and which tools it began with.

use std::collections::BTreeMap;

use haft::{Caller, Toolbox, Value, json, text::quoted};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const KEY: &str = "temporal";

/// Stored beside the application's own setup of a run, under the key `temporal`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assignment {
    /// The server that it was submitted to.
    pub address: String,
    /// Its task queue there.
    pub task_queue: String,
    /// A hash of each of the caller's tools.
    tools: BTreeMap<String, String>,
}

impl Assignment {
    /// The assignment in a run's [setup](haft_journal::Store::setup), if it was submitted to a pool.
    pub fn of(setup: &Value) -> Option<Self> {
        Self::deserialize(setup.get(KEY)?).ok()
    }

    pub(crate) fn new(address: &str, task_queue: &str, toolbox: &Toolbox, caller: &Caller) -> Self {
        Self {
            address: address.into(),
            task_queue: task_queue.into(),
            tools: hashes(toolbox, caller),
        }
    }

    pub(crate) fn added_to(self, setup: Value) -> Value {
        let mut setup =
            if setup.is_object() || setup.is_null() { setup } else { json!({"setup": setup}) };
        setup[KEY] = json!(self);
        setup
    }

    /// How these tools differ from the run's, if they do.
    pub(crate) fn difference(&self, toolbox: &Toolbox, caller: &Caller) -> Option<String> {
        let own = hashes(toolbox, caller);
        let lacking = self.tools.keys().filter(|name| !own.contains_key(*name)).collect();
        let added = own.keys().filter(|name| !self.tools.contains_key(*name)).collect();
        let changed = own
            .iter()
            .filter(|(name, hash)| self.tools.get(*name).is_some_and(|run| run != *hash))
            .map(|(name, _)| name)
            .collect();
        let kinds: [(_, Vec<_>); 3] =
            [("it lacks", lacking), ("it also has", added), ("it has another", changed)];
        let found = kinds.iter().filter(|(_, names)| !names.is_empty());
        let found: Vec<_> = found
            .map(|(kind, names)| format!("{kind} {}", quoted(names.iter().take(10))))
            .collect();
        (!found.is_empty())
            .then(|| format!("the worker's tools differ from the run's: {}", found.join("; ")))
    }
}

/// Of what the model and the gate go by. The code behind a tool may be mended while runs go on.
fn hashes(toolbox: &Toolbox, caller: &Caller) -> BTreeMap<String, String> {
    let own = toolbox.definitions().filter(|tool| tool.is_for(caller));
    own.map(|tool| {
        let json =
            json!([tool.description, tool.parameters, tool.effect, tool.untrusted, tool.outbound]);
        (tool.name.clone(), format!("{:016x}", xxh3_64(json.to_string().as_bytes())))
    })
    .collect()
}
