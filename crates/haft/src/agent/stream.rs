//! A run's events as a stream that owns the run.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_channel::mpsc::{UnboundedReceiver, unbounded};
use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{BoxFuture, MaybeDone, maybe_done},
};

use super::{Agent, Driver};
use crate::{NumberedEvent, Run};

/// A run's events, ending with [`Event::Stopped`](crate::Event::Stopped). It borrows nothing, so
/// a web handler can return it. The run goes on only while it is polled, and dropping it cancels
/// the run.
#[must_use = "a stream does nothing until it is polled"]
pub struct EventStream {
    events: UnboundedReceiver<NumberedEvent>,
    drive: MaybeDone<BoxFuture<'static, Run>>,
}

impl Agent {
    /// Drives a run for as long as its events are read.
    pub fn stream(&self, run: Run) -> EventStream {
        self.stream_with(run, |driver| driver)
    }

    /// The same, after `configure` has given the driver a journal or anything else.
    pub fn stream_with(
        &self,
        mut run: Run,
        configure: impl FnOnce(Driver<'_>) -> Driver<'_> + Send + 'static,
    ) -> EventStream {
        let agent = self.clone();
        let (sender, events) = unbounded();
        let drive = async move {
            let send = move |event| drop(sender.unbounded_send(event));
            configure(agent.drive(&mut run)).on_numbered_event(send).await;
            run
        };
        EventStream { events, drive: maybe_done(drive.boxed()) }
    }
}

impl EventStream {
    /// Lets the run go on until it stops, and gives it back.
    pub async fn into_run(self) -> Run {
        drop(self.events);
        match self.drive {
            MaybeDone::Future(drive) => drive.await,
            MaybeDone::Done(run) => run,
            MaybeDone::Gone => unreachable!("only this method takes the run"),
        }
    }
}

impl Stream for EventStream {
    type Item = NumberedEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<NumberedEvent>> {
        // Unread events come first, so that a slow reader slows the run and memory stays bounded.
        if let Poll::Ready(Some(event)) = self.events.poll_next_unpin(context) {
            return Poll::Ready(Some(event));
        }
        let _ = self.drive.poll_unpin(context);
        self.events.poll_next_unpin(context)
    }
}
