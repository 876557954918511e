//! A sequence of tokens that the model reads only when a choice depends on it, and only from
//! where its cache differs. So the cache also carries over from one round to the next.

use candle_core::Tensor;
use tokio::sync::mpsc::UnboundedSender;

use crate::{Error, generate::Piece, transformer::Transformer};

/// Tokens read at once. Cancellation is noticed between batches.
const BATCH: usize = 256;
/// A stretch that is this long and one pattern three times over is taken for a loop.
const MIN_LOOP: usize = 24;
const MAX_PERIOD: usize = 48;

pub enum Interrupt {
    OutOfTokens,
    OutOfContext,
    Cancelled,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Interrupt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub struct Cursor<'a> {
    transformer: &'a mut Transformer,
    listener: &'a UnboundedSender<Piece>,
    tokens: Vec<u32>,
    prompt_length: usize,
    max_tokens: usize,
    /// The scores of the next token, once they are known.
    logits: Option<Vec<f32>>,
    /// How much of the prompt was in the cache.
    pub cached: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(
        transformer: &'a mut Transformer,
        tokens: Vec<u32>,
        max_tokens: usize,
        listener: &'a UnboundedSender<Piece>,
    ) -> Result<Self, Error> {
        let context = transformer.shape.context;
        if tokens.is_empty() || tokens.len() >= context {
            return Err(Error::ContextFull { tokens: tokens.len(), context });
        }
        let cached = shared_length(&transformer.tokens, &tokens);
        Ok(Self {
            transformer,
            listener,
            prompt_length: tokens.len(),
            tokens,
            max_tokens,
            logits: None,
            cached,
        })
    }

    pub fn written(&self) -> &[u32] {
        &self.tokens[self.prompt_length..]
    }

    pub fn push(&mut self, tokens: &[u32]) -> Result<(), Interrupt> {
        if self.written().len() + tokens.len() > self.max_tokens {
            return Err(Interrupt::OutOfTokens);
        }
        if self.tokens.len() + tokens.len() > self.transformer.shape.context {
            return Err(Interrupt::OutOfContext);
        }
        self.tokens.extend(tokens);
        self.logits.take_if(|_| !tokens.is_empty());
        Ok(())
    }

    /// Keeps only this many of the written tokens.
    pub fn rewind(&mut self, written: usize) {
        self.tokens.truncate(self.prompt_length + written);
        self.logits = None;
    }

    /// The likeliest of the allowed tokens, unless it would only go on with a loop.
    pub fn best(&mut self, allowed: impl Fn(u32) -> bool) -> Result<u32, Interrupt> {
        let looping = self.looping_token();
        let candidates = self.logits()?.iter().zip(0..).filter(|(_, token)| allowed(*token));
        let rank = |(score, token): &(&f32, u32)| (Some(*token) != looping, **score);
        let best = candidates
            .max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
        Ok(best.ok_or_else(|| Error::failed("no token is allowed"))?.1)
    }

    /// How likely the model finds these tokens next. They are not written.
    pub fn log_probability(&mut self, tokens: &[u32]) -> Result<f32, Interrupt> {
        let mut rows = vec![self.logits()?.clone()];
        if let [fed @ .., _] = tokens
            && !fed.is_empty()
        {
            self.transformer.tokens.truncate(self.tokens.len());
            let states = self.transformer.read(fed)?;
            rows.extend(self.transformer.logits(&states)?);
        }
        let log_softmax = |(row, token): (&Vec<f32>, &u32)| {
            let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            row.get(*token as usize).map_or(f32::NEG_INFINITY, |score| score - top)
                - row.iter().map(|score| (score - top).exp()).sum::<f32>().ln()
        };
        Ok(rows.iter().zip(tokens).map(log_softmax).sum())
    }

    fn logits(&mut self) -> Result<&Vec<f32>, Interrupt> {
        let logits = match self.logits.take() {
            Some(logits) => logits,
            None => {
                let last = self.catch_up()?;
                self.transformer.logits(&last)?.remove(0)
            }
        };
        Ok(self.logits.insert(logits))
    }

    /// Reads what the cache lacks, and returns the state after the last token.
    fn catch_up(&mut self) -> Result<Tensor, Interrupt> {
        let known =
            shared_length(&self.transformer.tokens, &self.tokens).min(self.tokens.len() - 1);
        self.transformer.tokens.truncate(known);
        let mut last = None;
        for batch in self.tokens[known..].chunks(BATCH) {
            if self.listener.is_closed() {
                return Err(Interrupt::Cancelled);
            }
            last = Some(self.transformer.read(batch)?.narrow(0, batch.len() - 1, 1)?);
        }
        last.ok_or(Interrupt::Cancelled)
    }

    fn looping_token(&self) -> Option<u32> {
        let written = self.written();
        let loops = |period: &usize| {
            let tail =
                written.len().checked_sub(MIN_LOOP.max(3 * period)).map(|start| &written[start..]);
            tail.is_some_and(|tail| tail[*period..] == tail[..tail.len() - period])
        };
        (1..=MAX_PERIOD).find(loops).map(|period| written[written.len() - period])
    }
}

fn shared_length(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
