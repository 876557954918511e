//! Where a client or a server reports what only the operator may see.

use std::{fmt, sync::Arc};

#[derive(Clone)]
pub struct Log(pub Arc<dyn Fn(&str) + Send + Sync>);

impl Log {
    pub fn write(&self, text: &str) {
        (self.0)(text);
    }
}

impl Default for Log {
    fn default() -> Self {
        Self(Arc::new(|text| tracing::warn!("{text}")))
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Log")
    }
}
