//! One reply from a provider: retries, workarounds and follow-up requests.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    Provider,
    assembly::Assembly,
    body::{Body, Encoder},
    dialect::{Ending, Holding},
    failure::Failure,
    reader::{Reader, check_content},
    thread::{Previous, Thread},
    transport::Outgoing,
    workaround::{self, Encoding, Workarounds},
};
use crate::{
    Definition, Message, Model, Usage,
    model::{
        Attempt, Delta, ModelError, ModelErrorKind, ModelInfo, Observer, Offer, Request, Response,
    },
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
        &self.0.target.model
    }

    fn provider(&self) -> &str {
        self.api().vendor()
    }

    fn default_max_tokens(&self) -> Option<u32> {
        self.api().dialect().default_max_tokens()
    }

    fn models(&self) -> Vec<Arc<ModelInfo>> {
        vec![self.0.info.clone()]
    }

    async fn respond(
        &self,
        request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError> {
        let workarounds = self.0.learned.added_to(self.0.chosen);
        let is_forced = request.options.tool_choice.is_forced();
        if is_forced && workarounds.contains(Workarounds::NO_FORCED_CHOICE) {
            let message = "this model has refused a forced tool_choice before";
            return Err(ModelError::new(ModelErrorKind::ForcedChoiceUnsupported, message));
        }
        let target = &self.0.target;
        let kept = request.messages.take_encoding(|kept: &Encoder| kept.is_for(target));
        let cannot_force = !is_forced && kept.as_ref().is_some_and(|it| it.refused_forced_choice);
        let earlier = kept.as_ref().map(|kept| kept.encoding.clone()).unwrap_or_default();
        let encoding = Encoding { workarounds, ..earlier };
        let mut encoder = match kept {
            Some(kept) if kept.encoding == encoding && kept.suits(&request) => kept,
            _ => Box::new(Encoder::new(target, &request, encoding.clone())),
        };

        let response = self.respond_with(&request, observe, &mut encoder).await;
        match &response {
            Ok(_) if cannot_force || encoder.encoding.workarounds != workarounds => {
                let mut learned = encoder.encoding.workarounds;
                learned.set(Workarounds::NO_FORCED_CHOICE, cannot_force);
                self.0.learned.remember(learned);
            }
            Ok(_) => {}
            Err(error) => {
                // What was tried did not help, and is forgotten.
                *encoder = Encoder::new(target, &request, encoding);
                encoder.refused_forced_choice =
                    error.kind == ModelErrorKind::ForcedChoiceUnsupported;
            }
        }
        request.messages.keep_encoding(encoder);
        response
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
        let mut request = Request::new(messages);
        request.system = system.map(Arc::from);
        request.tools = Offer::new(tools.to_vec()).into();
        request.options.max_tokens = self.default_max_tokens();
        let encoding = Encoding { workarounds: self.0.chosen, ..Encoding::default() };
        self.0.target.body(&request, encoding)
    }

    /// Reads the body of a recorded reply, whether it is a stream or a document.
    pub fn read_reply<'a>(
        &self,
        chunks: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Response, ModelError> {
        let mut decoder = self.api().dialect().decoder(false);
        let aliases = Default::default();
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
                Ok(assembly.into_response(native, (self.0.target.origin.clone(), 0), finish))
            }
            _ => Err(Failure::ended_early().error),
        }
    }

    async fn respond_with(
        &self,
        request: &Request,
        observe: Observer<'_>,
        encoder: &mut Encoder,
    ) -> Result<Response, ModelError> {
        if let Some(previous) = encoder.thread.take().and_then(|it| it.continue_with(request))
            && let Some(response) =
                Box::pin(self.continue_thread(previous, request, observe, encoder)).await
        {
            return Ok(response);
        }
        let mut retries = 0;
        let mut first_refusal: Option<String> = None;
        loop {
            let body = encoder.body(request)?;
            let failure = match self.attempt(request, observe, encoder, &body).await {
                Ok(response) => return Ok(response),
                Err(failure) => *failure,
            };
            let usual =
                if failure.is_overload() { DEFAULT_RETRIES_IF_OVERLOADED } else { DEFAULT_RETRIES };
            let Failure { mut error, retry, wait } = failure;
            self.0.key.mask_in_place(&mut error.message);

            let wait = wait.unwrap_or_else(|| backoff(retries));
            if !retry
                && let Some(other) = self.find_workaround(&mut error, &body, request, encoder)?
            {
                observe(Delta::Failed { error: &error, retry_in: Some(Duration::ZERO) });
                first_refusal.get_or_insert(error.message);
                *encoder = other;
            } else if retry && wait <= MAX_WAIT && retries < self.0.retries.unwrap_or(usual) {
                retries += 1;
                observe(Delta::Failed { error: &error, retry_in: Some(wait) });
                Box::pin(tokio::time::sleep(wait)).await;
            } else {
                observe(Delta::Failed { error: &error, retry_in: None });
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

    /// Each id continues once, so after any failure the whole history is sent again.
    async fn continue_thread(
        &self,
        previous: Previous,
        request: &Request,
        observe: Observer<'_>,
        whole: &mut Encoder,
    ) -> Option<Response> {
        let encoding = Encoding { previous: Some(previous), ..whole.encoding.clone() };
        let mut encoder = Encoder::new(&self.0.target, request, encoding);
        let body = encoder.body(request).ok()?;
        match self.attempt(request, observe, &mut encoder, &body).await {
            Ok(response) => {
                whole.thread = encoder.thread;
                Some(response)
            }
            Err(mut failure) => {
                self.0.key.mask_in_place(&mut failure.error.message);
                let wait = failure.wait.filter(|wait| *wait <= MAX_WAIT).unwrap_or_default();
                observe(Delta::Failed { error: &failure.error, retry_in: Some(wait) });
                tokio::time::sleep(wait).await;
                None
            }
        }
    }

    async fn attempt(
        &self,
        request: &Request,
        observe: Observer<'_>,
        encoder: &mut Encoder,
        body: &Body,
    ) -> Result<Response, Box<Failure>> {
        let report = |continuation: Option<(String, String)>| {
            let mut attempt = Attempt::new(self.0.info.clone(), request.clone());
            attempt.continues = continuation.is_some();
            let encoding = Encoding { continuation, ..encoder.encoding.clone() };
            if encoding != Encoding::default() {
                attempt.encoding = Some(serde_json::json!(encoding));
            }
            observe(Delta::Sent(&attempt));
        };
        let stream = request.options.stream;
        let mut assembly = Assembly::new(observe, &encoder.tools.aliases, stream);
        assembly.id = (encoder.holding() != Holding::Client).then(String::new);
        let mut failure = match self.send(body, stream, &mut assembly, report).await {
            Ok(Ending::Done { native, finish }) => {
                match self.find_cut_prompt(request, body, assembly.usage) {
                    Some(error) => Box::new(Failure { error, retry: false, wait: None }),
                    None => {
                        let origin = (self.0.target.origin.clone(), encoder.prefix);
                        let id = assembly.id.take();
                        let response = assembly.into_response(native, origin, finish);
                        encoder.thread =
                            id.and_then(|id| Thread::after(request, &response, id)).map(Box::new);
                        return Ok(response);
                    }
                }
            }
            Ok(_) => Failure::lasting("the provider never finished its reply").into(),
            Err(failure) => failure,
        };
        failure.error.usage = assembly.total_usage();
        Err(failure)
    }

    /// Notices that a server has dropped much of the history, and said nothing.
    fn find_cut_prompt(&self, request: &Request, body: &Body, usage: Usage) -> Option<ModelError> {
        let advice = self.api().advice_on_cut_prompts()?;
        let bytes = body.len() as u64;
        let tokens = usage.input_tokens;
        let was_cut = tokens >= MIN_CUT_PROMPT
            && bytes / tokens >= MAX_BYTES_PER_TOKEN
            && !request.messages.iter().any(Message::has_attachments);
        let message = format!("the server read only {tokens} tokens of {bytes} bytes; {advice}");
        was_cut.then(|| ModelError::new(ModelErrorKind::ContextFull, message))
    }

    /// Sends the request, and follows it up for as long as the provider asks.
    async fn send(
        &self,
        body: &Body,
        stream: bool,
        assembly: &mut Assembly<'_>,
        report: impl Fn(Option<(String, String)>),
    ) -> Result<Ending, Box<Failure>> {
        let stores = self.0.target.fields.get("store").is_some_and(|store| store != false);
        let mut decoder = self.api().dialect().decoder(stores);
        let is_thread = assembly.id.is_some();
        let mut outgoing = Outgoing::Post(body.clone(), is_thread);
        let mut continuations = 0;
        let mut polls = 0;
        report(None);
        loop {
            self.0.exchange(outgoing, stream, &mut *decoder, assembly).await?;
            outgoing = match decoder.finish(assembly)? {
                Ending::Continue { field, token } if continuations < MAX_CONTINUATIONS => {
                    continuations += 1;
                    assembly.begin_follow_up();
                    report(Some((field.into(), token.clone())));
                    Outgoing::Post(body.with_field(field, &token), is_thread)
                }
                Ending::Poll { id } if polls < MAX_POLLS => {
                    polls += 1;
                    Box::pin(tokio::time::sleep(POLL_INTERVAL)).await;
                    Outgoing::Get(id)
                }
                Ending::Done { native, finish } => {
                    check_content(assembly.text_so_far(), native.as_deref())?;
                    return Ok(Ending::Done { native, finish });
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
        let tried = &encoder.encoding;
        let says = |words| mentions(&error.message, words);
        let mut candidates = Vec::new();
        let mut may_be_attachments = error.status == Some(413);
        if error.kind == ModelErrorKind::InvalidRequest {
            if request.options.tool_choice.is_forced() && says(quirks::FORCED_CHOICE) {
                error.kind = ModelErrorKind::ForcedChoiceUnsupported;
                return Ok(None);
            }
            may_be_attachments =
                says(quirks::ATTACHMENTS) && request.messages.iter().any(Message::has_attachments);
            if request.options.format.is_some() && says(quirks::FORMAT) && !may_be_attachments {
                error.kind = ModelErrorKind::FormatUnsupported;
                return Ok(None);
            }
            for workaround in workaround::suggested_by(&error.message) {
                let workarounds = tried.workarounds | workaround;
                candidates.push(Encoding { workarounds, ..tried.clone() });
            }
        }
        let end = request.messages.len();
        if may_be_attachments
            && let Some(latest) = request.messages.iter().rposition(Message::has_attachments)
        {
            let stripped = &tried.strip_attachments;
            let start = if stripped.is_empty() { latest } else { stripped.start };
            for strip_attachments in [start..end, 0..end] {
                candidates.push(Encoding { strip_attachments, ..tried.clone() });
            }
        }
        if error.kind == ModelErrorKind::InvalidRequest && says(quirks::OWN_BLOCKS) {
            candidates.push(Encoding { strip_native_before: end, ..tried.clone() });
        }
        for encoding in candidates {
            let mut candidate = Encoder::new(&self.0.target, request, encoding);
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
