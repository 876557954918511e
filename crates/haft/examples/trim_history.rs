//! A model that sends only the first prompt and the latest messages.

use haft::{
    Agent, Model, Run, async_trait,
    model::{ModelError, Observer, Request, Response, Scripted},
};

struct Trimmed<M> {
    inner: M,
    latest: usize,
}

#[async_trait]
impl<M: Model> Model for Trimmed<M> {
    fn name(&self) -> &str {
        self.inner.name()
    }

    async fn respond(
        &self,
        mut request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError> {
        // A reply and its results are one message, so no cut can part them.
        let start = request.messages.len().saturating_sub(self.latest);
        if start > 1 {
            let kept = request.messages[..1].iter().chain(&request.messages[start..]);
            request.messages = kept.cloned().collect();
        }
        self.inner.respond(request, observe).await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), haft::BuildError> {
    let counter = Scripted::from_fn(|seen| Ok(Response::text(seen.messages.len().to_string())));
    let agent = Agent::builder(Trimmed { inner: counter, latest: 3 }).build()?;
    let mut run = Run::default();
    for _ in 0..5 {
        run.prompt("How many messages do you see?");
        agent.drive(&mut run).await;
    }
    println!("The model saw {} of {} messages.", run.text(), run.messages().len() - 1);
    assert_eq!(run.text(), "4");
    Ok(())
}

#[test]
fn it_runs() -> Result<(), haft::BuildError> {
    main()
}
