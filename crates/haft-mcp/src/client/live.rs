//! Follows a server whose tools change.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use haft::{Tool, ToolList, ToolSet, async_trait};
use tokio::sync::Mutex;

use super::{import, link::Link};

/// A server's tools, which are listed again when it says that they have changed. Clones share them.
#[derive(Clone)]
pub struct LiveTools {
    link: Arc<Link>,
    list: ToolList,
    /// Held while they are listed, so that other runs wait for the new ones too.
    listing: Arc<Mutex<()>>,
}

impl LiveTools {
    pub(super) fn new(link: Arc<Link>, tools: &[Tool]) -> Self {
        Self { link, list: ToolList::new(tools.to_vec()), listing: Arc::default() }
    }

    async fn list_again(&self) {
        let client = &self.link.client;
        match self.link.list().await {
            Ok(listed) => {
                let connected = import::tools(&self.link, listed);
                for tool in connected.set_aside {
                    client.log.write(&tool.to_string());
                }
                self.list.replace(connected.tools);
            }
            Err(why) => {
                let why = client.secrets.mask(&why);
                client
                    .log
                    .write(&format!("the MCP server `{}` keeps its tools: {why}", client.name));
            }
        }
    }
}

#[async_trait]
impl ToolSet for LiveTools {
    fn tools(&self) -> Arc<[Tool]> {
        self.list.tools()
    }

    async fn refresh(&self) {
        let listing = self.listing.clone().lock_owned().await;
        if self.link.client.is_stale.swap(false, Relaxed) {
            // Apart from the run, whose cancellation would lose the change.
            let this = self.clone();
            let task = tokio::spawn(async move {
                this.list_again().await;
                drop(listing);
            });
            let _ = task.await;
        }
    }
}

impl fmt::Debug for LiveTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveTools").field(&self.link.client.name).finish()
    }
}
