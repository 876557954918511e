//! Every recorded conversation, replayed over a socket in pieces of several sizes.

use std::sync::{Arc, Mutex};

use haft::{
    Agent, Limits, Model, Provider, async_trait, json,
    model::{Finish, ModelError, Request, Response},
};
use haft_testkit::{Answer, Recorded, Says, Server, Verdict, Wire};

use crate::support::*;

/// Has the server give the next recorded reply to each request, and checks both directions.
struct Replay {
    wire: Wire,
    place: String,
    server: Arc<Server>,
    provider: Provider,
    answer: Arc<Mutex<Answer>>,
    largest_piece: usize,
    remaining: Mutex<std::vec::IntoIter<Recorded>>,
    /// The replies that are now part of the history.
    kept: Mutex<Vec<Recorded>>,
}

#[async_trait]
impl Model for Replay {
    fn name(&self) -> &str {
        "replay"
    }

    async fn respond(
        &self,
        request: Request,
        observe: haft::model::Observer<'_>,
    ) -> Result<Response, ModelError> {
        let recorded = self.remaining.lock().unwrap().next();
        let mut random = fastrand::Rng::with_seed(7);
        *self.answer.lock().unwrap() = match &recorded {
            Some(recorded) => Answer::new(recorded.status, &recorded.body)
                .split(|| random.usize(1..=self.largest_piece)),
            None => self.wire.answer(&Says::text("The end."), false),
        };
        let response = self.provider.respond(request, observe).await;
        self.check_request();
        if let Some(recorded) = recorded {
            self.check_response(recorded, &response);
        }
        response
    }
}

impl Replay {
    fn check_request(&self) {
        let (place, kept) = (&self.place, self.kept.lock().unwrap());
        let sent = self.server.take_requests().remove(0);
        let history = self.wire.history(&sent.body).unwrap_or_else(|why| panic!("{place}: {why}"));
        let replayed: Vec<_> =
            history.into_iter().map(|call| (call.name, call.arguments)).collect();
        assert_eq!(
            replayed,
            kept.iter().flat_map(|reply| reply.calls.clone()).collect::<Vec<_>>(),
            "{place}"
        );
        for signature in kept.iter().flat_map(|reply| &reply.signatures) {
            assert!(
                sent.body.to_string().contains(&json!(signature).to_string()),
                "{place}: lost {signature:.40}"
            );
        }
    }

    fn check_response(&self, recorded: Recorded, response: &Result<Response, ModelError>) {
        let place = &self.place;
        let verdict = match response.as_ref().map(|response| &response.finish) {
            Ok(Finish::Complete) => Verdict::Complete,
            Ok(Finish::Paused) => Verdict::Paused,
            Ok(Finish::CutOff { .. }) => Verdict::CutOff,
            Ok(Finish::Refused(_)) => Verdict::Refused,
            Ok(_) => Verdict::Unusable,
            Err(_) => Verdict::Error,
        };
        assert_eq!(verdict, recorded.verdict, "{place}: {:.400}", format!("{response:?}"));
        match response {
            Ok(Response { reply, .. })
                if matches!(verdict, Verdict::Complete | Verdict::Paused) =>
            {
                let calls: Vec<_> = reply
                    .calls
                    .iter()
                    .map(|call| (call.name.clone(), call.arguments.clone()))
                    .collect();
                assert_eq!(
                    (&calls, reply.text.trim()),
                    (&recorded.calls, recorded.text.trim()),
                    "{place}"
                );
                if !calls.is_empty() || !reply.text.trim().is_empty() {
                    self.kept.lock().unwrap().push(recorded);
                }
            }
            Ok(_) => {}
            Err(error) => {
                let words = error.message.split([' ', ':']).next().unwrap();
                assert!(
                    recorded.body.contains(words) && !error.message.starts_with('{'),
                    "{place}: {error}"
                );
                assert!(
                    recorded.status == 200 || error.status == Some(recorded.status),
                    "{place}: {error}"
                );
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn every_recording_decodes_and_every_loop_replays() {
    let (mut files, mut calls, mut signatures) = (0, 0, 0);
    for wire in Wire::ALL {
        let answer = Arc::new(Mutex::new(Answer::new(500, "")));
        let next = answer.clone();
        let server = Arc::new(Server::new(move |request| match request.method.as_str() {
            "POST" => next.lock().unwrap().clone(),
            _ => wire.answer(&Says::text(Recorded::POLLED), false),
        }));
        let provider = provider(wire, &server).retries(0);
        for (path, exchanges) in wire.recordings() {
            files += 1;
            let mut names: Vec<_> =
                exchanges.iter().flat_map(|e| &e.calls).map(|(name, _)| name.as_str()).collect();
            names.sort_unstable();
            names.dedup();
            for largest_piece in [1 << 30, 300, 7, 1] {
                let replay = Arc::new(Replay {
                    wire,
                    place: format!("{} in pieces of up to {largest_piece}", path.display()),
                    server: server.clone(),
                    provider: provider.clone(),
                    answer: answer.clone(),
                    largest_piece,
                    remaining: Mutex::new(exchanges.clone().into_iter()),
                    kept: Mutex::default(),
                });
                let tools =
                    names.iter().map(|name| echo(name, json!({"additionalProperties": true})));
                let limits = Limits { max_repeats: 100, ..Limits::default() };
                let agent =
                    Agent::builder(replay.clone()).tools(tools).limits(limits).build().unwrap();
                let mut run = haft::Run::default();
                loop {
                    let last = replay.remaining.lock().unwrap().len() == 0;
                    run.prompt("Go on.");
                    agent.drive(&mut run).await;
                    if last {
                        break;
                    }
                }
                if largest_piece == 1 {
                    calls += run.calls().count();
                    signatures += replay
                        .kept
                        .lock()
                        .unwrap()
                        .iter()
                        .map(|reply| reply.signatures.len())
                        .sum::<usize>();
                }
            }
        }
    }
    println!("{files} files, {calls} calls, {signatures} signatures");
    assert!(files >= 485 && calls > 400 && signatures > 100);
}
