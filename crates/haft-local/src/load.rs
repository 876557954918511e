//! Reads either kind of weights into one transformer.

use std::{f64::consts::TAU, fs::File, path::Path, path::PathBuf};

use candle_core::{
    DType, Device, Tensor,
    quantized::{
        GgmlDType, QMatMul, QTensor,
        gguf_file::{Content, Value as Meta},
        tokenizer::TokenizerFromGguf,
    },
    safetensors::MmapedSafetensors,
};
use serde_json::Value;
use tokenizers::{AddedToken, Tokenizer, pre_tokenizers::byte_level::ByteLevel};

use crate::{
    Error,
    generate::Engine,
    source::Source,
    template::Template,
    transformer::{Shape, Transformer, Weights},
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

pub fn check_family(family: &str) -> Result<(), Error> {
    match family {
        "llama" | "qwen3" => Ok(()),
        _ => Err(Error::Unsupported(format!(
            "its family is `{family}`, and only llama and qwen3 run here"
        ))),
    }
}

pub fn load(source: Source) -> Result<Engine, Error> {
    match source {
        Source::Gguf(path) => from_gguf(&path),
        Source::Safetensors { config, tokenizer, tokenizer_config, template, weights } => {
            let tokenizer = Tokenizer::from_file(&tokenizer).map_err(Error::file(&tokenizer))?;
            let token = |key: &str| {
                tokenizer_config[key]
                    .as_str()
                    .or(tokenizer_config[key]["content"].as_str())
                    .unwrap_or_default()
            };
            let listed = config["eos_token_id"]
                .as_array()
                .map_or(std::slice::from_ref(&config["eos_token_id"]), Vec::as_slice);
            let ends = tokenizer
                .token_to_id(token("eos_token"))
                .into_iter()
                .chain(listed.iter().filter_map(|id| Some(id.as_u64()? as u32)));
            let (ends, template) =
                (ends.collect(), Template::new(template, token("bos_token"), token("eos_token"))?);
            let transformer =
                Transformer::new(shape_from_config(&config)?, &mut Safetensors::open(&weights)?)?;
            Ok(Engine::new(transformer, Vocabulary::new(tokenizer, ends)?, template))
        }
    }
}

fn lacks(what: &str) -> Error {
    Error::Unsupported(format!("it does not state its {what}"))
}

fn frequencies(base: f64, head_size: usize) -> Vec<f64> {
    (0..head_size).step_by(2).map(|index| base.powf(-(index as f64) / head_size as f64)).collect()
}

fn shape_from_config(config: &Value) -> Result<Shape, Error> {
    let count = |key: &str| {
        config[key].as_u64().filter(|n| *n > 0).map(|n| n as usize).ok_or_else(|| lacks(key))
    };
    let heads = count("num_attention_heads")?;
    let head_size = count("head_dim").or_else(|_| count("hidden_size").map(|size| size / heads))?;
    let rope = config.get("rope_parameters").unwrap_or(&config["rope_scaling"]);
    let mut frequencies = frequencies(
        config["rope_theta"].as_f64().or(rope["rope_theta"].as_f64()).unwrap_or(1e4),
        head_size,
    );
    match rope["rope_type"].as_str().or(rope["type"].as_str()) {
        None | Some("default") => {}
        // Llama 3.1 slows its long waves, and blends those of middle length.
        Some("llama3") => {
            let number = |key: &str| rope[key].as_f64().ok_or_else(|| lacks(key));
            let (factor, low, high) =
                (number("factor")?, number("low_freq_factor")?, number("high_freq_factor")?);
            let context = number("original_max_position_embeddings")?;
            for frequency in &mut frequencies {
                let kept = ((context * *frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                *frequency *= kept + (1.0 - kept) / factor;
            }
        }
        Some(other) => {
            return Err(Error::Unsupported(format!("it scales positions with `{other}`")));
        }
    }
    Ok(Shape {
        layers: count("num_hidden_layers")?,
        heads,
        kv_heads: count("num_key_value_heads").unwrap_or(heads),
        head_size,
        context: count("max_position_embeddings")?,
        epsilon: config["rms_norm_eps"].as_f64().unwrap_or(1e-5) as f32,
        frequencies,
        interleaved: false,
    })
}

struct Safetensors(MmapedSafetensors);

impl Safetensors {
    fn open(files: &[PathBuf]) -> Result<Self, Error> {
        // SAFETY: the files must not change while they are read, which ends with loading.
        #[expect(unsafe_code)]
        Ok(Self(unsafe { MmapedSafetensors::multi(files) }?))
    }

    fn name(name: &str) -> String {
        NAMES.iter().fold(name.to_owned(), |name, (gguf, own)| name.replace(gguf, own))
    }
}

impl Weights for Safetensors {
    fn has(&self, name: &str) -> bool {
        self.0.get(&Self::name(name)).is_ok()
    }

    fn vector(&mut self, name: &str) -> candle_core::Result<Tensor> {
        self.0.load(&Self::name(name), &Device::Cpu)?.to_dtype(DType::F32)
    }

    fn matrix(&mut self, name: &str) -> candle_core::Result<QMatMul> {
        compact(self.vector(name)?)
    }
}

/// Rounds to eight bits. Each token reads every weight, so memory's speed is the limit.
fn compact(matrix: Tensor) -> candle_core::Result<QMatMul> {
    match matrix.dim(1)? % GgmlDType::Q8_0.block_size() {
        0 => QMatMul::from_qtensor(QTensor::quantize(&matrix, GgmlDType::Q8_0)?),
        _ => Ok(QMatMul::Tensor(matrix)),
    }
}

struct Gguf(Content, File);

impl Weights for Gguf {
    fn has(&self, name: &str) -> bool {
        self.0.tensor_infos.contains_key(name)
    }

    fn vector(&mut self, name: &str) -> candle_core::Result<Tensor> {
        self.0.tensor(&mut self.1, name, &Device::Cpu)?.dequantize(&Device::Cpu)
    }

    fn matrix(&mut self, name: &str) -> candle_core::Result<QMatMul> {
        let matrix = self.0.tensor(&mut self.1, name, &Device::Cpu)?;
        match matrix.dtype() {
            GgmlDType::F32 | GgmlDType::F16 | GgmlDType::BF16 => {
                compact(matrix.dequantize(&Device::Cpu)?)
            }
            _ => QMatMul::from_qtensor(matrix),
        }
    }
}

/// candle's reader, with what it gets wrong put right: it does not know llama.cpp's name for
/// Llama 3's splitting, adds a space before the text by default, and takes plain added tokens
/// such as `<tool_call>` for special ones.
fn gguf_tokenizer(content: &mut Content) -> Result<Tokenizer, Error> {
    const NORMAL: i32 = 1;
    const USER_DEFINED: i32 = 4;
    let mut added = Vec::new();
    if let Some(Meta::Array(kinds)) = content.metadata.get_mut("tokenizer.ggml.token_type") {
        for (kind, id) in
            kinds.iter_mut().zip(0..).filter(|(kind, _)| matches!(kind, Meta::I32(USER_DEFINED)))
        {
            *kind = Meta::I32(NORMAL);
            added.push(id);
        }
    }
    let splits_by_itself = match content.metadata.get_mut("tokenizer.ggml.pre") {
        Some(Meta::String(name)) => {
            *name = name.replace("llama-bpe", "llama3");
            ["llama3", "qwen2", "smaug-bpe"].contains(&name.as_str())
        }
        _ => false,
    };
    let mut tokenizer = Tokenizer::from_gguf(content)?;
    if !splits_by_itself {
        tokenizer.with_pre_tokenizer(Some(ByteLevel::default().add_prefix_space(false)));
    }
    let added: Vec<_> = added.into_iter().filter_map(|id| tokenizer.id_to_token(id)).collect();
    tokenizer
        .add_tokens(added.into_iter().map(|text| AddedToken::from(text, false)))
        .map_err(Error::failed)?;
    Ok(tokenizer)
}

fn from_gguf(path: &Path) -> Result<Engine, Error> {
    let mut file = File::open(path).map_err(Error::file(path))?;
    let mut content =
        Content::read(&mut file).map_err(|_| Error::file(path)("it is not a GGUF file"))?;
    let tokenizer = gguf_tokenizer(&mut content);
    let text = |key: &str| {
        content
            .metadata
            .get(key)
            .and_then(|value| value.to_string().ok())
            .cloned()
            .ok_or_else(|| lacks(key))
    };
    let family = text("general.architecture")?;
    check_family(&family)?;
    let tokenizer = tokenizer?;

    let id = |name: &str| {
        content.metadata.get(&format!("tokenizer.ggml.{name}_token_id"))?.to_u32().ok()
    };
    let token = |name: &str| id(name).and_then(|id| tokenizer.id_to_token(id)).unwrap_or_default();
    let template = Template::new(text("tokenizer.chat_template")?, &token("bos"), &token("eos"))?;
    let vocabulary =
        Vocabulary::new(tokenizer, ["eos", "eot", "eom"].into_iter().filter_map(id).collect())?;

    let own = |key: &str| content.metadata.get(&format!("{family}.{key}"));
    let count = |key: &str| {
        own(key)
            .and_then(|n| n.to_u64().ok())
            .filter(|n| *n > 0)
            .map(|n| n as usize)
            .ok_or_else(|| lacks(key))
    };
    let number = |key: &str| own(key).and_then(|number| number.to_f32().ok());
    let heads = count("attention.head_count")?;
    let head_size = count("attention.key_length")
        .or_else(|_| count("embedding_length").map(|size| size / heads))?;
    let mut shape = Shape {
        layers: count("block_count")?,
        heads,
        kv_heads: count("attention.head_count_kv").unwrap_or(heads),
        head_size,
        context: count("context_length")?,
        epsilon: number("attention.layer_norm_rms_epsilon").unwrap_or(1e-5),
        frequencies: frequencies(number("rope.freq_base").map_or(1e4, f64::from), head_size),
        // llama.cpp's converter reorders this family's rows.
        interleaved: family == "llama",
    };
    let mut weights = Gguf(content, file);
    if weights.has("rope_freqs.weight") {
        let divisors = weights.vector("rope_freqs.weight")?.to_vec1::<f32>()?;
        shape
            .frequencies
            .iter_mut()
            .zip(divisors)
            .for_each(|(frequency, divisor)| *frequency /= f64::from(divisor));
    }
    Ok(Engine::new(Transformer::new(shape, &mut weights)?, vocabulary, template))
}
