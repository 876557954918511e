//! A model as llama.cpp saves it.

use std::{fs::File, io::BufReader, path::Path};

use candle_core::{
    DType, Device, Tensor,
    quantized::{
        GgmlDType, QMatMul,
        gguf_file::{Content, Value},
    },
};

use super::{
    gguf_tokenizer::{self, text},
    quantize,
};
use crate::{
    Error,
    generate::Engine,
    template::Template,
    transformer::{Scales, Shape, Transformer, Weights, frequencies},
    vocabulary::Vocabulary,
};

pub fn load(path: &Path) -> Result<Engine, Error> {
    let mut file = BufReader::new(File::open(path).map_err(Error::file(path))?);
    let mut content = Content::read(&mut file).map_err(|error| unreadable(path, &error))?;
    let mut shape = shape(&content)?;
    let tokenizer = gguf_tokenizer::read(&mut content)?;

    let id = |name: &str| {
        content.metadata.get(&format!("tokenizer.ggml.{name}_token_id"))?.to_u32().ok()
    };
    let token = |name: &str| id(name).and_then(|id| tokenizer.id_to_token(id)).unwrap_or_default();
    let template = text(&content, "tokenizer.chat_template")?.to_owned();
    let template = Template::new(template, &token("bos"), &token("eos"))?;
    let ends = ["eos", "eot", "eom"].into_iter().filter_map(id).collect();
    let vocabulary = Vocabulary::new(tokenizer, ends)?;

    let mut weights = Gguf { content, file };
    if weights.has("rope_freqs.weight") {
        let divisors = weights.vector("rope_freqs.weight")?.to_vec1::<f32>()?;
        for (frequency, divisor) in shape.frequencies.iter_mut().zip(divisors) {
            *frequency /= f64::from(divisor);
        }
    }
    Ok(Engine::new(Transformer::new(shape, &mut weights)?, vocabulary, template))
}

/// candle's errors have no kinds, so its words decide.
fn unreadable(path: &Path, error: &candle_core::Error) -> Error {
    let error = error.to_string();
    let reason = error.lines().next().unwrap_or_default();
    if reason.contains("unknown dtype") {
        Error::Unsupported(
            "its tensors are quantised in a newer way, such as IQ; use a Q4_K_M or Q8_0 file"
                .into(),
        )
    } else if reason.contains("unknown magic") {
        Error::file(path)("it is not a GGUF file")
    } else {
        Error::file(path)(reason)
    }
}

/// A count may be given once for each layer.
fn to_count(value: &Value) -> Option<usize> {
    match value {
        Value::Array(each) => {
            let first = to_count(each.first()?)?;
            each.iter().all(|count| to_count(count) == Some(first)).then_some(first)
        }
        Value::I32(count) => usize::try_from(*count).ok(),
        count => usize::try_from(count.to_u64().ok()?).ok(),
    }
}

fn shape(content: &Content) -> Result<Shape, Error> {
    let family = text(content, "general.architecture")?;
    if !["granite", "llama", "qwen3"].contains(&family) {
        return Err(Error::unknown_family(family));
    }
    let own = |key: &str| content.metadata.get(&format!("{family}.{key}"));
    let count =
        |key: &str| own(key).and_then(to_count).filter(|n| *n > 0).ok_or_else(|| Error::lacks(key));
    let number = |key: &str| own(key).and_then(|number| number.to_f32().ok()).map(f64::from);

    if count("expert_count").is_ok() {
        return Err(Error::Unsupported("it is a mixture of experts".into()));
    }
    // With a factor and no kind, llama.cpp scales linearly.
    let factor = number("rope.scaling.factor").or(number("rope.scale_linear"));
    let is_scaled = factor.is_some_and(|factor| factor != 0.0 && factor != 1.0);
    match text(content, &format!("{family}.rope.scaling.type")).unwrap_or("linear") {
        "none" => {}
        "linear" if !is_scaled => {}
        kind => return Err(Error::unknown_scaling(kind)),
    }

    let heads = count("attention.head_count")?;
    let head_size = count("attention.key_length")
        .or_else(|_| count("embedding_length").map(|size| size / heads))?;
    Ok(Shape {
        layers: count("block_count")?,
        heads,
        kv_heads: count("attention.head_count_kv").unwrap_or(heads),
        head_size,
        context: count("context_length")?,
        epsilon: number("attention.layer_norm_rms_epsilon").unwrap_or(1e-5) as f32,
        frequencies: frequencies(number("rope.freq_base").unwrap_or(1e4), head_size),
        // llama.cpp's converter reorders the rows of the other families.
        interleaved: family != "qwen3",
        scales: Scales {
            embedding: number("embedding_scale"),
            attention: number("attention.scale"),
            residual: number("residual_scale"),
        },
    })
}

struct Gguf {
    content: Content,
    file: BufReader<File>,
}

impl Weights for Gguf {
    fn has(&self, name: &str) -> bool {
        self.content.tensor_infos.contains_key(name)
    }

    fn vector(&mut self, name: &str) -> candle_core::Result<Tensor> {
        self.content.tensor(&mut self.file, name, &Device::Cpu)?.dequantize(&Device::Cpu)
    }

    fn matrix(&mut self, name: &str) -> candle_core::Result<QMatMul> {
        let matrix = self.content.tensor(&mut self.file, name, &Device::Cpu)?;
        let dtype = match matrix.dtype() {
            GgmlDType::F32 => DType::F32,
            GgmlDType::F16 => DType::F16,
            GgmlDType::BF16 => DType::BF16,
            _ => return QMatMul::from_qtensor(matrix),
        };
        quantize(&matrix.data()?, dtype, matrix.shape().dims2()?.1)
    }
}
