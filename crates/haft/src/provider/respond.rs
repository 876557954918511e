//! One reply from a provider: retries, workarounds and follow-up requests.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    Provider,
    assembly::Assembly,
    body::{Body, Encoder},
    dialect::Ending,
    failure::Failure,
    reader::Reader,
    transport::Outgoing,
    workaround::{self, Refused, Workaround},
};
use crate::{
    Definition, Message, Model, ToolChoice, Usage,
    model::{Delta, Memo, ModelError, ModelErrorKind, Offer, Request, Response},
    quirks::{self, mentions},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A server that asks for a longer wait gets no retry.
const MAX_WAIT: Duration = Duration::from_secs(120);
const DEFAULT_RETRIES: u32 = 2;
/// About half a minute, since an overload seldom passes in a second.
const DEFAULT_RETRIES_IF_OVERLOADED: u32 = 7;
/// Prose and code take three or four.
const MAX_BYTES_PER_TOKEN: u64 = 7;
/// No server's window is less than twice this.
const MIN_CUT_PROMPT: u64 = 1024;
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
        let workarounds = self.0.learned.added_to(self.0.chosen);
        if request.tool_choice.is_forced() && workarounds.has(Workaround::NoForcedChoice) {
            let message = "this model has refused a forced tool_choice before";
            return Err(ModelError::new(ModelErrorKind::ForcedChoiceUnsupported, message));
        }
        let mut encoder = match request.memo.take::<Encoder>() {
            Some(encoder) if encoder.suits(&self.0, &request, workarounds) => encoder,
            old => {
                let refused = old.map(|old| old.refused).unwrap_or_default();
                Box::new(Encoder::new(&self.0, &request, workarounds, refused))
            }
        };
        let refused = encoder.refused.clone();
        match self.respond_with(&request, &mut encoder).await {
            Ok(response) => {
                let cannot_force = refused.forced_choice && !request.tool_choice.is_forced();
                if cannot_force || encoder.workarounds != workarounds {
                    self.0.learned.remember(
                        encoder.workarounds.set(Workaround::NoForcedChoice, cannot_force),
                    );
                }
                request.memo.put(encoder);
                Ok(response)
            }
            // What was tried did not help, and is forgotten.
            Err(error) => {
                let forced_choice = error.kind == ModelErrorKind::ForcedChoiceUnsupported;
                let refused = Refused { forced_choice, ..refused };
                request.memo.put(Box::new(Encoder::new(&self.0, &request, workarounds, refused)));
                Err(error)
            }
        }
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
        let body =
            Encoder::new(&self.0, &request, self.0.chosen, Refused::default()).body(&request)?;
        Ok(String::from_utf8_lossy(&body.0.concat()).into_owned())
    }

    /// Reads the body of a recorded reply, whether it is a stream or a document.
    pub fn read_reply<'a>(
        &self,
        chunks: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Response, ModelError> {
        let (mut decoder, aliases) = (self.0.api.dialect().decoder(false), Default::default());
        let mut assembly = Assembly::new(&|_| {}, &aliases, true);
        let read = || {
            let mut reader = Reader::default();
            for chunk in chunks {
                reader.push(chunk, &mut *decoder, &mut assembly)?;
            }
            reader.finish(&mut *decoder, &mut assembly)?;
            decoder.finish(&mut assembly)
        };
        match read().map_err(|failure| failure.error)? {
            Ending::Done { native, finish } => {
                Ok(assembly.into_response(native, (self.0.origin.clone(), 0), finish))
            }
            _ => Err(Failure::ended_early().error),
        }
    }

    async fn respond_with(
        &self,
        request: &Request<'_>,
        encoder: &mut Encoder,
    ) -> Result<Response, ModelError> {
        let (mut retries, mut usage) = (0, Usage::default());
        let mut first_refusal: Option<String> = None;
        loop {
            let body = encoder.body(request)?;
            let mut assembly =
                Assembly::new(request.progress, &encoder.tools.aliases, request.stream);
            let outcome = self.attempt(&body, request.stream, &mut assembly).await;
            usage += assembly.total_usage();
            let failure = match outcome {
                Ok(Ending::Done { native, finish }) => {
                    if let Some(error) = self.find_cut_prompt(request, &body, assembly.usage) {
                        return Err(ModelError { usage, ..error });
                    }
                    let origin = (self.0.origin.clone(), encoder.prefix);
                    return Ok(Response {
                        usage,
                        ..assembly.into_response(native, origin, finish)
                    });
                }
                Ok(_) => Failure::lasting("the provider never finished its reply"),
                Err(failure) => *failure,
            };
            let usual =
                if failure.is_overload() { DEFAULT_RETRIES_IF_OVERLOADED } else { DEFAULT_RETRIES };
            let Failure { mut error, retry, wait } = failure;
            error.message = self.0.key.mask(&error.message).into_owned();
            error.usage = usage;

            let wait = wait.unwrap_or_else(|| backoff(retries));
            if !retry
                && let Some(other) = self.find_workaround(&mut error, &body, request, encoder)?
            {
                (request.progress)(Delta::Restart {
                    reason: &error.to_string(),
                    wait: Duration::ZERO,
                });
                first_refusal.get_or_insert(error.message);
                *encoder = other;
            } else if retry && wait <= MAX_WAIT && retries < self.0.retries.unwrap_or(usual) {
                retries += 1;
                (request.progress)(Delta::Restart { reason: &error.to_string(), wait });
                Box::pin(tokio::time::sleep(wait)).await;
            } else {
                if retry && wait > MAX_WAIT {
                    let wait = humantime::format_duration(Duration::from_secs(wait.as_secs()));
                    error.message += &format!(" (try again in {wait})");
                }
                if let Some(first) = first_refusal.filter(|first| *first != error.message) {
                    error.message = format!("{first} (and, asked another way: {})", error.message);
                }
                return Err(error);
            }
        }
    }

    /// Notices that a server has dropped much of the history, and said nothing.
    fn find_cut_prompt(&self, request: &Request, body: &Body, usage: Usage) -> Option<ModelError> {
        let advice = self.0.api.advice_on_cut_prompts()?;
        let (bytes, tokens) = (body.len() as u64, usage.input_tokens);
        let was_cut = tokens >= MIN_CUT_PROMPT
            && bytes / tokens >= MAX_BYTES_PER_TOKEN
            && !request.messages.iter().any(Message::has_images);
        let message = format!("the server read only {tokens} tokens of {bytes} bytes; {advice}");
        was_cut.then(|| ModelError::new(ModelErrorKind::ContextFull, message))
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

    /// Finds another way to put a refused request. Where only the loop can find one, because that
    /// changes the history or the tools, it changes the error's kind to say so.
    fn find_workaround(
        &self,
        error: &mut ModelError,
        body: &Body,
        request: &Request,
        encoder: &Encoder,
    ) -> Result<Option<Encoder>, ModelError> {
        let (workarounds, refused) = (encoder.workarounds, &encoder.refused);
        let says = |words| mentions(&error.message, words);
        let mut candidates = Vec::new();
        let mut may_be_images = error.status == Some(413);
        if error.kind == ModelErrorKind::InvalidRequest {
            if request.tool_choice.is_forced() && says(quirks::FORCED_CHOICE) {
                error.kind = ModelErrorKind::ForcedChoiceUnsupported;
                return Ok(None);
            }
            may_be_images =
                says(quirks::IMAGES) && request.messages.iter().any(Message::has_images);
            if request.format.is_some() && says(quirks::FORMAT) && !may_be_images {
                error.kind = ModelErrorKind::FormatUnsupported;
                return Ok(None);
            }
            let suggested = workaround::suggested_by(&error.message);
            candidates.extend(suggested.map(|one| (workarounds.set(one, true), refused.clone())));
        }
        let end = request.messages.len();
        if may_be_images
            && let Some(latest) = request.messages.iter().rposition(Message::has_images)
        {
            let start = if refused.images.is_empty() { latest } else { refused.images.start };
            for images in [start..end, 0..end] {
                candidates.push((workarounds, Refused { images, ..refused.clone() }));
            }
        }
        if error.kind == ModelErrorKind::InvalidRequest && says(quirks::OWN_BLOCKS) {
            candidates.push((workarounds, Refused { native_before: end, ..refused.clone() }));
        }
        for (workarounds, refused) in candidates {
            let mut candidate = Encoder::new(&self.0, request, workarounds, refused);
            // If the body is the same, the request did not have the part that was named.
            if candidate.body(request)? != *body {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }
}

fn backoff(retries: u32) -> Duration {
    let full = MAX_BACKOFF.min(FIRST_BACKOFF * (1 << retries.min(8)));
    full.mul_f64(1.0 - fastrand::f64() / 4.0)
}
