//! A model that turns to others during an outage. It uses only the public API.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Model, ModelError, ModelErrorKind, ModelInfo, Observer, Request, Response};

const DEFAULT_COOLDOWN: Duration = Duration::from_secs(60);

/// Asks the next model when one is down, overloaded, rate-limited or out of credit, and tries that
/// one again after a while. A refused key or request is no outage, and ends the run as usual.
///
/// ```no_run
/// # fn main() -> Result<(), haft::BuildError> {
/// use haft::{Agent, Anthropic, OpenAi, model::Fallback};
///
/// let first = Anthropic::from_env("claude-sonnet-5-6")?.retries(2);
/// let agent = Agent::builder(Fallback::new(first).or(OpenAi::from_env("gpt-6.2-sol")?)).build()?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Fallback {
    first: Candidate,
    others: Vec<Candidate>,
    cooldown: Duration,
}

struct Candidate {
    model: Box<dyn Model>,
    failed_at: Mutex<Option<Instant>>,
}

impl Candidate {
    fn new(model: impl Model) -> Self {
        Self { model: Box::new(model), failed_at: Mutex::new(None) }
    }
}

impl Fallback {
    /// Begins with the model that is preferred.
    pub fn new(model: impl Model) -> Self {
        Self { first: Candidate::new(model), others: Vec::new(), cooldown: DEFAULT_COOLDOWN }
    }

    /// Adds the next model.
    pub fn or(mut self, model: impl Model) -> Self {
        self.others.push(Candidate::new(model));
        self
    }

    /// How long a model that has failed is asked only after the others. The default is a minute.
    pub fn cooldown(self, cooldown: Duration) -> Self {
        Self { cooldown, ..self }
    }

    fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        std::iter::once(&self.first).chain(&self.others)
    }
}

#[async_trait]
impl Model for Fallback {
    fn name(&self) -> &str {
        self.first.model.name()
    }

    fn provider(&self) -> &str {
        self.first.model.provider()
    }

    fn default_max_tokens(&self) -> Option<u32> {
        self.first.model.default_max_tokens()
    }

    fn models(&self) -> Vec<Arc<ModelInfo>> {
        self.candidates().flat_map(|candidate| candidate.model.models()).collect()
    }

    async fn respond(
        &self,
        request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError> {
        let mut order: Vec<_> = self.candidates().collect();
        order.sort_by_cached_key(|it| {
            it.failed_at.lock().is_some_and(|at| at.elapsed() < self.cooldown)
        });
        let mut outage = ModelError::new(ModelErrorKind::Unavailable, "");
        let mut earlier = String::new();
        for Candidate { model, failed_at } in order {
            let mut request = request.clone();
            // One model's default may be more than another allows.
            if request.options.max_tokens == self.default_max_tokens() {
                request.options.max_tokens = model.default_max_tokens();
            }
            match model.respond(request, observe).await {
                Err(error) if is_outage(&error) => {
                    *failed_at.lock() = Some(Instant::now());
                    let failure = format!("; before that, {} failed with {error}", model.name());
                    outage = error;
                    outage.message += &earlier;
                    earlier.insert_str(0, &failure);
                }
                mut outcome => {
                    *failed_at.lock() = None;
                    if let Err(error) = &mut outcome
                        && matches!(
                            error.kind,
                            ModelErrorKind::Authentication | ModelErrorKind::InvalidRequest
                        )
                        && model.name() != self.name()
                    {
                        error.message += &format!(" (from the fallback {}){earlier}", model.name());
                    }
                    return outcome;
                }
            }
        }
        Err(outage)
    }
}

fn is_outage(error: &ModelError) -> bool {
    use ModelErrorKind::{Quota, RateLimit, Unavailable};
    matches!(error.kind, Quota | RateLimit | Unavailable)
}

impl std::fmt::Debug for Fallback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.candidates().map(|it| it.model.name())).finish()
    }
}
