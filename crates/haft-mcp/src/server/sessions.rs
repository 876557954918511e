//! One caller's sessions. An open one takes some 150 KB, so those that lie idle are put to sleep,
//! and rmcp restores each at its next request.

use std::{collections::HashMap, sync::Arc, time::Duration};

use haft::async_trait;
use moka::{future::Cache, policy::EvictionPolicy};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::{
    SessionState, SessionStore, SessionStoreError, local::LocalSessionManager,
};

const MAX_AWAKE: usize = 256;
/// Past this, the longest unused are forgotten, and their clients are told to begin anew.
const MAX_BYTES: u64 = 16 << 20;
const MIN_BYTES_EACH: u32 = 1024;

pub struct Sessions {
    pub awake: Arc<LocalSessionManager>,
    known: Cache<String, SessionState>,
    /// How many requests each has open.
    busy: Mutex<HashMap<String, usize>>,
}

/// Keeps a session awake until it is dropped.
pub struct InUse(Arc<Sessions>, String);

impl Sessions {
    pub fn new() -> Arc<Self> {
        let mut awake = LocalSessionManager::default();
        // Each request would search all the answers that are kept.
        awake.session_config.completed_cache_ttl = Duration::ZERO;
        let weigh = |_: &String, state: &SessionState| {
            let bytes = serde_json::to_string(state).unwrap_or_default().len();
            MIN_BYTES_EACH.max(bytes as u32)
        };
        let known = Cache::builder().max_capacity(MAX_BYTES).weigher(weigh);
        let known = known.eviction_policy(EvictionPolicy::lru()).build();
        Arc::new(Self { awake: awake.into(), known, busy: Mutex::default() })
    }

    pub fn in_use(self: &Arc<Self>, id: &str) -> InUse {
        *self.busy.lock().entry(id.to_owned()).or_default() += 1;
        InUse(self.clone(), id.to_owned())
    }

    pub async fn make_room(&self) {
        if self.awake.sessions.read().await.len() < MAX_AWAKE + self.busy.lock().len() {
            return;
        }
        let mut awake = self.awake.sessions.write().await;
        let is_idle = |id: &str| !self.busy.lock().contains_key(id);
        let idle: Vec<_> = awake.extract_if(|id, _| is_idle(id)).collect();
        drop(awake);
        for (_, session) in idle {
            let _ = session.close().await;
        }
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let mut busy = self.0.busy.lock();
        if let Some(requests) = busy.get_mut(&self.1) {
            *requests -= 1;
            if *requests == 0 {
                busy.remove(&self.1);
            }
        }
    }
}

#[async_trait]
impl SessionStore for Sessions {
    async fn load(&self, id: &str) -> Result<Option<SessionState>, SessionStoreError> {
        Ok(self.known.get(id).await)
    }

    async fn store(&self, id: &str, state: &SessionState) -> Result<(), SessionStoreError> {
        self.known.insert(id.to_owned(), state.clone()).await;
        Ok(())
    }

    async fn delete(&self, id: &str) -> Result<(), SessionStoreError> {
        self.known.invalidate(id).await;
        Ok(())
    }
}
