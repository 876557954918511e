//! One reply from a provider: retries, concessions and follow-up requests.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    Provider,
    assembly::Assembly,
    body::{Body, Encoder},
    concession::{self, Concession, Concessions, mentions},
    dialect::Ending,
    failure::Failure,
    transport::Outgoing,
};
use crate::{
    Definition, Message, Model, ToolChoice, Usage,
    model::{Delta, Memo, ModelError, ModelErrorKind, Offer, Request, Response},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A server that asks for a longer wait gets no retry.
const MAX_WAIT: Duration = Duration::from_secs(120);
const MAX_CONTINUATIONS: u32 = 32;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_POLLS: u32 = 3600;

#[async_trait]
impl Model for Provider {
    fn name(&self) -> &str {
        &self.0.model
    }

    fn provider(&self) -> &str {
        self.0.api.vendor()
    }

    fn default_max_tokens(&self) -> Option<u32> {
        self.0.api.dialect().default_max_tokens()
    }

    async fn respond(&self, request: Request<'_>) -> Result<Response, ModelError> {
        let concessions = self.0.learned.added_to(self.0.chosen);
        if request.tool_choice.is_forced() && concessions.has(Concession::NoForcedChoice) {
            let message = "this model has refused a forced tool_choice before";
            return Err(ModelError::new(ModelErrorKind::ForcedChoiceUnsupported, message));
        }
        let mut encoder = match request.memo.take::<Encoder>() {
            Some(encoder) if encoder.suits(&self.0, &request, concessions) => encoder,
            old => {
                let neutral_before = old.map_or(0, |old| old.neutral_before);
                Box::new(Encoder::new(&self.0, &request, concessions, neutral_before))
            }
        };
        // After an error the encoder goes, and with it any concession that did not help.
        let response = self.respond_with(&request, &mut encoder).await?;
        if encoder.concessions != concessions {
            self.0.learned.remember(encoder.concessions);
        }
        request.memo.put(encoder);
        Ok(response)
    }
}

impl Provider {
    /// The body of the request that would continue `messages`, without streaming.
    pub fn request_body(
        &self,
        system: Option<&str>,
        tools: &[Arc<Definition>],
        messages: &[Message],
    ) -> Result<String, ModelError> {
        let system = system.map(Arc::from);
        let request = Request {
            system: system.as_ref(),
            messages,
            tools: &Arc::new(Offer::new(tools.to_vec(), Vec::new())),
            tool_choice: &ToolChoice::Auto,
            parallel_calls: true,
            max_tokens: self.default_max_tokens(),
            format: None,
            stream: false,
            memo: &mut Memo::default(),
            progress: &|_| {},
        };
        let body = Encoder::new(&self.0, &request, self.0.chosen, 0).body(&request)?;
        Ok(String::from_utf8_lossy(&body.0.concat()).into_owned())
    }

    async fn respond_with(
        &self,
        request: &Request<'_>,
        encoder: &mut Encoder,
    ) -> Result<Response, ModelError> {
        let (mut retries, mut usage) = (0, Usage::default());
        loop {
            let body = encoder.body(request)?;
            let mut assembly = Assembly::new(request, &encoder.tools.aliases);
            let outcome = self.attempt(&body, request.stream, &mut assembly).await;
            usage += assembly.total_usage();
            let Failure { mut error, retry, wait } = match outcome {
                Ok(Ending::Done { native, finish }) => {
                    let origin = (self.0.origin.clone(), encoder.prefix);
                    return Ok(Response {
                        usage,
                        ..assembly.into_response(native, origin, finish)
                    });
                }
                Ok(_) => Failure::lasting("the provider never finished its reply"),
                Err(failure) => *failure,
            };
            error.message = self.0.key.mask(&error.message).into_owned();
            error.usage = usage;

            let wait = wait.unwrap_or_else(|| backoff(retries));
            if error.kind == ModelErrorKind::InvalidRequest && !retry {
                *encoder = self.concede(error, &body, request, encoder)?;
            } else if retry && wait > MAX_WAIT {
                let wait = humantime::format_duration(Duration::from_secs(wait.as_secs()));
                return Err(ModelError {
                    message: format!("{} (try again in {wait})", error.message),
                    ..error
                });
            } else if retry && retries < self.0.retries {
                retries += 1;
                (request.progress)(Delta::Restart { reason: &error.to_string(), wait });
                Box::pin(tokio::time::sleep(wait)).await;
            } else {
                return Err(error);
            }
        }
    }

    /// Sends the request, and follows it up for as long as the provider asks.
    async fn attempt(
        &self,
        body: &Body,
        stream: bool,
        assembly: &mut Assembly<'_>,
    ) -> Result<Ending, Box<Failure>> {
        let stores = self.0.fields.get("store").is_some_and(|store| store != false);
        let mut decoder = self.0.api.dialect().decoder(stores);
        let mut outgoing = Outgoing::Post(body.clone());
        let (mut continuations, mut polls) = (0, 0);
        loop {
            self.0.exchange(outgoing, stream, &mut *decoder, assembly).await?;
            outgoing = match decoder.finish(assembly)? {
                Ending::Continue { field, token } if continuations < MAX_CONTINUATIONS => {
                    continuations += 1;
                    assembly.begin_follow_up();
                    Outgoing::Post(body.with_field(field, &token))
                }
                Ending::Poll { id } if polls < MAX_POLLS => {
                    polls += 1;
                    Box::pin(tokio::time::sleep(POLL_INTERVAL)).await;
                    Outgoing::Get(id)
                }
                ending => return Ok(ending),
            };
        }
    }

    /// Finds another way to put a refused request, or returns the error.
    fn concede(
        &self,
        error: ModelError,
        refused: &Body,
        request: &Request,
        encoder: &Encoder,
    ) -> Result<Encoder, ModelError> {
        let message = &error.message;
        // The loop works around these two, because doing so changes the history or the tools.
        if request.tool_choice.is_forced() && mentions(message, concession::FORCED_CHOICE_CLUES) {
            self.0.learned.remember(Concessions::default().set(Concession::NoForcedChoice, true));
            return Err(ModelError { kind: ModelErrorKind::ForcedChoiceUnsupported, ..error });
        }
        if request.format.is_some() && mentions(message, concession::FORMAT_CLUES) {
            return Err(ModelError { kind: ModelErrorKind::FormatUnsupported, ..error });
        }

        let (concessions, neutral_before) = (encoder.concessions, encoder.neutral_before);
        let conceded = concession::suggested_by(message)
            .map(|one| (concessions.set(one, true), neutral_before));
        let neutral = mentions(message, concession::STALE_BLOCK_CLUES)
            .then_some((concessions, request.messages.len()));
        for (concessions, neutral_before) in conceded.chain(neutral) {
            let mut candidate = Encoder::new(&self.0, request, concessions, neutral_before);
            // If the body is the same, the request did not have the part that was named.
            if candidate.body(request)? != *refused {
                (request.progress)(Delta::Restart {
                    reason: &error.to_string(),
                    wait: Duration::ZERO,
                });
                return Ok(candidate);
            }
        }
        Err(error)
    }
}

fn backoff(retries: u32) -> Duration {
    let full = MAX_BACKOFF.min(FIRST_BACKOFF * (1 << retries.min(8)));
    full.mul_f64(1.0 - fastrand::f64() / 4.0)
}
