//! Reuses the results of reads.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use serde_json::Value;

use super::Toolbox;
use crate::{Caller, Content, Output, Scope, ToolError};

/// The cache's own bound on a time to live is a thousand years.
const MAX_TIME_TO_LIVE: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
/// Roughly what an entry costs besides its text.
const ENTRY_OVERHEAD: usize = 256;

/// One tool's results.
pub(super) struct ResultCache(moka::future::Cache<Key, Output>);

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    generation: u64,
    caller: Arc<Caller>,
    /// Set for a caller without an id, whose entries last one run.
    run: Option<Arc<str>>,
    /// Tells one run's own state, such as a tenant, from another's.
    states: u64,
    /// Canonical JSON.
    arguments: String,
}

/// Counts the starts and ends of writes. It is part of each key, so a read that overlaps a
/// write stores its result where no later call looks.
#[derive(Default)]
pub(super) struct Generation {
    own: AtomicU64,
    /// The count of writes elsewhere that was last reported.
    elsewhere: AtomicU64,
}

impl ResultCache {
    pub fn new(time_to_live: Duration, max_bytes: u64) -> Self {
        let weigh = |key: &Key, output: &Output| {
            let sizes = output.content.iter().map(Content::size);
            let payload = output.payload.iter().flat_map(serde_json::to_vec).map(|json| json.len());
            let bytes = ENTRY_OVERHEAD + key.arguments.len() + sizes.chain(payload).sum::<usize>();
            u32::try_from(bytes).unwrap_or(u32::MAX)
        };
        let builder = moka::future::Cache::builder().weigher(weigh).max_capacity(max_bytes);
        Self(builder.time_to_live(time_to_live.min(MAX_TIME_TO_LIVE)).build())
    }

    /// The stored result, or that of an identical call in flight, or else that of `call`. The
    /// flag says that `call` did not run. Errors are not stored.
    pub async fn get_or_call(
        &self,
        key: Key,
        call: impl Future<Output = Result<Output, ToolError>>,
    ) -> (Result<Output, ToolError>, bool) {
        match self.0.entry(key).or_try_insert_with(call).await {
            Ok(entry) => {
                let reused = !entry.is_fresh();
                (Ok(entry.into_value()), reused)
            }
            Err(error) => (Err(Arc::unwrap_or_clone(error)), false),
        }
    }
}

impl Toolbox {
    pub(super) fn cache_key(&self, scope: &Scope, arguments: &Value) -> Key {
        let mut arguments = arguments.clone();
        arguments.sort_all_objects();
        Key {
            generation: self.0.generation.own.load(Ordering::SeqCst),
            caller: scope.caller.clone(),
            run: scope.caller.id.is_none().then(|| scope.run.clone()),
            states: scope.states.identity,
            arguments: arguments.to_string(),
        }
    }

    /// Forgets every cached result, as a write does. Use it when something else has written.
    pub fn clear_cache(&self) {
        self.0.generation.own.fetch_add(1, Ordering::SeqCst);
        // Old entries are out of reach already. This frees their room.
        for cache in self.0.tools.inventory().all().filter_map(|it| it.cache.as_ref()) {
            cache.0.invalidate_all();
        }
    }

    /// For processes that share a count of their writes: clears the cache if that has changed.
    pub fn clear_cache_if_changed(&self, writes: u64) {
        let seen = &self.0.generation.elsewhere;
        if seen.load(Ordering::SeqCst) != writes {
            self.clear_cache();
            seen.store(writes, Ordering::SeqCst);
        }
    }

    /// Clears the cache now, and again when the returned value is dropped.
    pub(super) fn begin_write(&self) -> Writing<'_> {
        self.0.generation.own.fetch_add(1, Ordering::SeqCst);
        Writing(self)
    }
}

pub(super) struct Writing<'a>(&'a Toolbox);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.clear_cache();
    }
}
