//! Tells a client how far its call has got.

#![expect(deprecated, reason = "clients of the older revisions still use logging")]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::StreamExt;
use haft::{Event, Progress};
use rmcp::{
    RoleServer,
    model::{LoggingLevel, LoggingMessageNotificationParam, ProgressNotificationParam},
    service::RequestContext,
};

/// Sends progress to a client that asks for it, or as a log to an older one that asks for that.
#[derive(Default)]
pub struct Reporter {
    wants_log: AtomicBool,
}

impl Reporter {
    pub fn set_level(&self, level: LoggingLevel) {
        self.wants_log.store(matches!(level, LoggingLevel::Debug | LoggingLevel::Info), Relaxed);
    }

    /// A listener for the run, and the work of passing on what it hears until it is dropped.
    pub fn channel(
        &self,
        request: &RequestContext<RoleServer>,
    ) -> Option<(impl Fn(Event) + use<>, impl Future<Output = ()>)> {
        let token = request.meta.get_progress_token();
        let logs = self.wants_log.load(Relaxed) && !super::is_stateless(request);
        if token.is_none() && !logs {
            return None;
        }
        let (sender, mut reports) = futures_channel::mpsc::unbounded();
        let listen = move |event| {
            if let Event::Progress { progress, .. } = event {
                let _ = sender.unbounded_send(progress);
            }
        };
        let forward = async move {
            let mut furthest = f64::NEG_INFINITY;
            while let Some(Progress { done, total, message }) = reports.next().await {
                if let Some(token) = &token {
                    // The protocol requires each report to be further on than the last.
                    if done <= furthest {
                        continue;
                    }
                    furthest = done;
                    let mut report = ProgressNotificationParam::new(token.clone(), done);
                    (report.total, report.message) = (total, message);
                    let _ = request.peer.notify_progress(report).await;
                } else if let Some(message) = message {
                    let entry =
                        LoggingMessageNotificationParam::new(LoggingLevel::Info, message.into());
                    let _ = request.peer.notify_logging_message(entry).await;
                }
            }
        };
        Some((listen, forward))
    }
}
