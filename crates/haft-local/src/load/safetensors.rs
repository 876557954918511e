//! A model as the `transformers` library saves it.

use std::path::PathBuf;

use candle_core::{DType, Device, Tensor, quantized::QMatMul, safetensors::MmapedSafetensors};
use serde_json::Value;
use tokenizers::Tokenizer;

use super::quantize;
use crate::{
    Error,
    config::shape_from_config,
    generate::Engine,
    source::Files,
    template::Template,
    transformer::{Transformer, Weights},
    vocabulary::Vocabulary,
};

/// GGUF's names for tensors, and the same in safetensors.
const NAMES: [(&str, &str); 15] = [
    ("blk.", "model.layers."),
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("attn_output", "self_attn.o_proj"),
    ("output.", "lm_head."),
    ("attn_norm", "input_layernorm"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_q.", "self_attn.q_proj."),
    ("attn_k.", "self_attn.k_proj."),
    ("attn_v.", "self_attn.v_proj."),
    ("ffn_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

/// Where Granite 4 keeps a matrix instead: the tensor, which part of it, and how many it has.
const FUSED: [(&str, &str, usize, usize); 3] = [
    ("mlp.gate_proj", "shared_mlp.input_linear", 0, 2),
    ("mlp.up_proj", "shared_mlp.input_linear", 1, 2),
    ("mlp.down_proj", "shared_mlp.output_linear", 0, 1),
];

pub fn load(files: Files) -> Result<Engine, Error> {
    let Files { config, tokenizer, tokenizer_config, template, weights } = files;
    let tokenizer = Tokenizer::from_file(&tokenizer).map_err(Error::file(&tokenizer))?;
    let token = |key: &str| {
        let token = &tokenizer_config[key];
        token.as_str().or(token["content"].as_str()).unwrap_or_default()
    };
    let listed = match &config["eos_token_id"] {
        Value::Array(ids) => ids,
        id => std::slice::from_ref(id),
    };
    let mut ends = Vec::from_iter(tokenizer.token_to_id(token("eos_token")));
    ends.extend(listed.iter().filter_map(|id| Some(id.as_u64()? as u32)));
    let template = Template::new(template, token("bos_token"), token("eos_token"))?;
    let vocabulary = Vocabulary::new(tokenizer, ends)?;

    let mut weights = Safetensors(weights);
    // A damaged file is named here, and not taken for a missing tensor.
    weights.map()?;
    let transformer = Transformer::new(shape_from_config(&config)?, &mut weights)?;
    Ok(Engine::new(transformer, vocabulary, template))
}

struct Safetensors(Vec<PathBuf>);

impl Safetensors {
    /// A mapping lasts for one tensor, or every page that was read would stay in memory.
    fn map(&self) -> candle_core::Result<MmapedSafetensors> {
        // SAFETY: the files must not change while they are read, which ends with loading.
        #[expect(unsafe_code)]
        unsafe {
            MmapedSafetensors::multi(&self.0)
        }
    }
}

fn own_name(name: &str) -> String {
    NAMES.iter().fold(name.to_owned(), |name, (gguf, own)| name.replace(gguf, own))
}

impl Weights for Safetensors {
    fn has(&self, name: &str) -> bool {
        self.map().is_ok_and(|tensors| tensors.get(&own_name(name)).is_ok())
    }

    fn vector(&mut self, name: &str) -> candle_core::Result<Tensor> {
        self.map()?.load(&own_name(name), &Device::Cpu)?.to_dtype(DType::F32)
    }

    fn matrix(&mut self, name: &str) -> candle_core::Result<QMatMul> {
        let tensors = self.map()?;
        let name = own_name(name);
        let (view, part, parts) = match tensors.get(&name) {
            Ok(view) => (view, 0, 1),
            Err(missing) => FUSED
                .iter()
                .find_map(|&(plain, fused, part, parts)| {
                    Some((tensors.get(&name.replace(plain, fused)).ok()?, part, parts))
                })
                .ok_or(missing)?,
        };
        let size = view.data().len() / parts;
        let columns = view.shape().last().copied().unwrap_or_default();
        quantize(&view.data()[part * size..][..size], view.dtype().try_into()?, columns)
    }
}
