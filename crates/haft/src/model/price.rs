//! What a model costs and how much it can read, from the genai-prices table or from the user.

use std::time::{Duration, SystemTime};

use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};
use serde::{Deserialize, Serialize};

use super::{ModelInfo, Usage};

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Of input.
    pub input: f64,
    /// Of output, thinking included.
    pub output: f64,
    /// Of input that was read from the prompt cache. By default it costs as other input does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached: Option<f64>,
    /// Of input that was written to that cache. By default it costs as other input does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
}

// An agent refuses a price that is not a number.
impl Eq for Price {}

impl Price {
    /// A price with no other rate for the prompt cache.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached: None, cache_write: None }
    }

    /// Whether each rate is a number, and none is negative.
    pub fn is_valid(&self) -> bool {
        let rates =
            [self.input, self.output].into_iter().chain(self.cached).chain(self.cache_write);
        rates.into_iter().all(|rate| rate.is_finite() && rate >= 0.0)
    }

    pub(crate) fn of(&self, usage: Usage) -> f64 {
        let Usage { input_tokens, output_tokens, cached_tokens, cache_write_tokens } = usage;
        let plain = input_tokens.saturating_sub(cached_tokens).saturating_sub(cache_write_tokens);
        let millionths = plain as f64 * self.input
            + cached_tokens as f64 * self.cached.unwrap_or(self.input)
            + cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input)
            + output_tokens as f64 * self.output;
        millionths / 1e6
    }
}

impl ModelInfo {
    /// In dollars, for one request at this time, in microseconds since 1970. The first look at the
    /// table takes some tens of milliseconds.
    pub fn cost(&self, usage: Usage, at: u64) -> Option<f64> {
        match &self.price {
            Some(price) => Some(price.of(usage)),
            None => Some(self.look_up(usage, at)?.total_price),
        }
    }

    /// Its context window in tokens, as it was given or as the table has it.
    pub fn context_window(&self, at: u64) -> Option<u64> {
        self.window.or_else(|| {
            let found = self.look_up(Usage::default(), at)?;
            let mut providers = Calculator::bundled().providers();
            let provider = providers.find(|provider| provider.id() == found.provider_id)?;
            provider.models().find(|model| model.id() == found.model_id)?.context_window()
        })
    }

    /// By the server's address if the table knows that. Any other is taken for the vendor's proxy.
    fn look_up(&self, usage: Usage, at: u64) -> Option<PriceCalculation> {
        let cache_tokens = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
        let usage = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, usage.input_tokens.max(cache_tokens) as f64),
            (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
            (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens as f64),
            (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens as f64),
        ]);
        let table = Calculator::bundled();
        let host = self.settings["origin"].as_str().and_then(|origin| origin.split_once('@'));
        let url = host.map(|(_, host)| format!("https://{host}/"));
        let mut request = PriceRequest::new(&self.name, &usage)
            .with_timestamp(SystemTime::UNIX_EPOCH + Duration::from_micros(at));
        if let Ok(Some(provider)) = table.find_provider(None, url.as_deref()) {
            request = request.with_provider_id(provider.id());
        }
        table.calculate(&request).ok()
    }
}
