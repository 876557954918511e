//! Text to tokens and back, for the model and for its grammars.

use std::sync::Arc;

use llguidance::{
    Matcher, ParserFactory,
    api::TopLevelGrammar,
    token_bytes_from_tokenizer_json,
    toktrie::{InferenceCapabilities, TokEnv, TokRxInfo, TokTrie, TokenizerEnv},
};
use tokenizers::Tokenizer;

use crate::Error;

pub struct Vocabulary {
    tokens: Arc<Tokens>,
    /// The tokens that end a reply.
    pub ends: Vec<u32>,
    /// The text of the added tokens, which only a template may write.
    markers: Vec<String>,
    parsers: ParserFactory,
}

struct Tokens {
    tokenizer: Tokenizer,
    trie: TokTrie,
}

impl TokenizerEnv for Tokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        let encode = |text: &str| {
            self.tokenizer.encode_fast(text, false).map(|tokens| tokens.get_ids().to_vec())
        };
        self.trie.tokenize_with_greedy_fallback(bytes, |text| encode(text).unwrap_or_default())
    }
}

impl Vocabulary {
    pub fn new(tokenizer: Tokenizer, ends: Vec<u32>) -> Result<Self, Error> {
        let words = token_bytes_from_tokenizer_json(
            &serde_json::to_value(&tokenizer).map_err(Error::failed)?,
        )
        .map_err(Error::failed)?;
        let end = ends.first().filter(|end| (**end as usize) < words.len());
        let end =
            end.ok_or_else(|| Error::Unsupported("it has no token that ends a reply".into()))?;
        // Not all are marked as special: `</tool_response>` is not. Runs of spaces are plain text.
        let added = tokenizer.get_added_tokens_decoder().into_values().map(|token| token.content);
        let mut markers: Vec<_> = added.filter(|text| text.trim().chars().count() > 1).collect();
        markers.sort();
        let tokens = Arc::new(Tokens {
            trie: TokTrie::from(&TokRxInfo::new(words.len() as u32, *end), &words),
            tokenizer,
        });
        let mut parsers =
            ParserFactory::new(&(tokens.clone() as TokEnv), InferenceCapabilities::default(), &[])
                .map_err(Error::failed)?;
        parsers.quiet();
        Ok(Self { tokens, ends, markers, parsers })
    }

    pub fn encode(&self, text: &str) -> Vec<u32> {
        self.tokens.tokenize_bytes(text.as_bytes())
    }

    /// Empty for a special token, or a number that is no token.
    pub fn bytes(&self, token: u32) -> &[u8] {
        match self.tokens.trie.token(token) {
            [TokTrie::SPECIAL_TOKEN_MARKER, ..] => &[],
            bytes => bytes,
        }
    }

    /// Breaks up anything in outside text that would be read as an added token, which could
    /// end a result or a message, and begin another in the system's name.
    pub fn defuse(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for marker in &self.markers {
            if text.contains(marker) {
                let (first, rest) = marker.split_at(marker.ceil_char_boundary(1));
                text = text.replace(marker, &format!("{first} {rest}"));
            }
        }
        text
    }

    pub fn matcher(&self, lark: String) -> Result<Matcher, Error> {
        let parser =
            self.parsers.create_parser(TopLevelGrammar::from_lark(lark)).map_err(Error::failed)?;
        Ok(Matcher::new(Ok(parser)))
    }
}
