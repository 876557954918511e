//! The tokenizer in a GGUF file.
//!
//! This is candle's reader, with what it gets wrong put right: it lacks some of llama.cpp's names
//! for ways of splitting text, takes any that it does not know for GPT-2's, adds a space before
//! the text, and takes plain added tokens such as `<tool_call>` for special ones.

use candle_core::quantized::{
    gguf_file::{Content, Value},
    tokenizer::TokenizerFromGguf,
};
use tokenizers::{
    AddedToken, Tokenizer,
    pre_tokenizers::{byte_level::ByteLevel, digits::Digits, sequence::Sequence},
};

use crate::Error;

const SPLITTING: &str = "tokenizer.ggml.pre";
const NORMAL: i32 = 1;
const USER_DEFINED: i32 = 4;

pub fn read(content: &mut Content) -> Result<Tokenizer, Error> {
    if text(content, "tokenizer.ggml.model")? != "gpt2" {
        return Err(Error::Unsupported("its tokenizer is not byte-level".into()));
    }
    let words = ByteLevel::default().add_prefix_space(false);
    let splitting = match text(content, SPLITTING)? {
        "qwen2" => None,
        "llama3" | "llama-v3" | "llama-bpe" | "dbrx" | "smaug-bpe" => {
            content.metadata.insert(SPLITTING.into(), Value::String("llama3".into()));
            None
        }
        "gpt-2" => Some(vec![words.into()]),
        "smollm" | "refact" | "starcoder" => Some(vec![Digits::new(true).into(), words.into()]),
        other => return Err(Error::Unsupported(format!("it splits text as `{other}` does"))),
    };

    let mut added = Vec::new();
    if let Some(Value::Array(kinds)) = content.metadata.get_mut("tokenizer.ggml.token_type") {
        for (kind, id) in kinds.iter_mut().zip(0..) {
            if matches!(kind, Value::I32(USER_DEFINED)) {
                *kind = Value::I32(NORMAL);
                added.push(id);
            }
        }
    }
    let mut tokenizer = Tokenizer::from_gguf(content)?;
    if let Some(steps) = splitting {
        tokenizer.with_pre_tokenizer(Some(Sequence::new(steps)));
    }
    let added: Vec<_> = added.into_iter().filter_map(|id| tokenizer.id_to_token(id)).collect();
    tokenizer
        .add_tokens(added.into_iter().map(|text| AddedToken::from(text, false)))
        .map_err(Error::failed)?;
    Ok(tokenizer)
}

pub fn text<'a>(content: &'a Content, key: &str) -> Result<&'a str, Error> {
    match content.metadata.get(key) {
        Some(Value::String(text)) => Ok(text),
        _ => Err(Error::lacks(key)),
    }
}
