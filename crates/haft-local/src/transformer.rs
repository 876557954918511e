//! The network of the Llama family. Qwen3 adds two norms to it, and Granite three scale factors.

use candle_core::{
    Device, Module, Result, Tensor,
    quantized::{QMatMul, QTensor},
};
use candle_nn::{
    ops::rms_norm,
    rotary_emb::{rope, rope_i},
};

use crate::attention::Cache;

const LONG_BATCH: usize = 64;
const KERNEL_WIDTH: usize = 256;

pub struct Shape {
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    pub context: usize,
    pub epsilon: f32,
    pub frequencies: Vec<f64>,
    /// Whether positions rotate neighbouring values, and not the two halves.
    pub interleaved: bool,
    pub scales: Scales,
}

/// How fast each pair of a head's values rotates with the position.
pub fn frequencies(base: f64, head_size: usize) -> Vec<f64> {
    (0..head_size).step_by(2).map(|index| base.powf(-(index as f64) / head_size as f64)).collect()
}

/// Granite also scales its logits, which cannot change the likeliest token.
pub struct Scales {
    pub embedding: Option<f64>,
    pub attention: Option<f64>,
    pub residual: Option<f64>,
}

/// Tensors by their names in GGUF.
pub trait Weights {
    fn has(&self, name: &str) -> bool;
    fn vector(&mut self, name: &str) -> Result<Tensor>;
    fn matrix(&mut self, name: &str) -> Result<QMatMul>;
}

pub struct Transformer {
    pub shape: Shape,
    /// The tokens whose keys and values are cached.
    pub tokens: Vec<u32>,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: Tensor,
    output: QMatMul,
}

struct Layer {
    attention_norm: Tensor,
    query: Projection,
    key: Projection,
    value: QMatMul,
    output: QMatMul,
    cache: Cache,
    mlp_norm: Tensor,
    gate: QMatMul,
    up: QMatMul,
    down: QMatMul,
}

/// Makes queries or keys.
struct Projection {
    matrix: QMatMul,
    norm: Option<Tensor>,
}

/// Where some tokens stand.
struct Positions {
    start: usize,
    cos: Tensor,
    sin: Tensor,
}

impl Transformer {
    pub fn new(shape: Shape, weights: &mut impl Weights) -> Result<Self> {
        let embedding = weights.matrix("token_embd.weight")?;
        Ok(Self {
            layers: (0..shape.layers)
                .map(|index| Layer::new(index, &shape, weights))
                .collect::<Result<_>>()?,
            norm: weights.vector("output_norm.weight")?,
            output: if weights.has("output.weight") {
                weights.matrix("output.weight")?
            } else {
                embedding.clone()
            },
            tokens: Vec::new(),
            embedding,
            shape,
        })
    }

    /// Reads more tokens, and returns the state after the last.
    pub fn read(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let positions = self.positions(tokens.len())?;
        let embedded = self.embedding.embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        let mut states = scaled(embedded, self.shape.scales.embedding)?;
        for layer in &mut self.layers {
            states = layer.forward(&states, &self.shape, &positions)?;
        }
        self.tokens.extend(tokens);
        states.narrow(0, tokens.len() - 1, 1)?.force_contiguous()
    }

    /// The scores of the token that follows a state.
    pub fn logits(&self, state: &Tensor) -> Result<Vec<f32>> {
        let state = rms_norm(state, &self.norm, self.shape.epsilon)?;
        multiply(&self.output, &state)?.squeeze(0)?.to_vec1()
    }

    fn positions(&self, count: usize) -> Result<Positions> {
        let start = self.tokens.len();
        let frequencies = &self.shape.frequencies;
        let angles = (start..start + count)
            .flat_map(|at| frequencies.iter().map(move |frequency| at as f64 * frequency));
        let table = |wave: fn(f64) -> f64| {
            Tensor::from_iter(angles.clone().map(|angle| wave(angle) as f32), &Device::Cpu)?
                .reshape((count, ()))
        };
        Ok(Positions { start, cos: table(f64::cos)?, sin: table(f64::sin)? })
    }
}

impl Layer {
    fn new(index: usize, shape: &Shape, weights: &mut impl Weights) -> Result<Self> {
        let name = |part: &str| format!("blk.{index}.{part}.weight");
        if weights.has(&format!("blk.{index}.attn_q.bias")) {
            candle_core::bail!("its attention has biases, which are not supported");
        }
        let mut projection = |part: &str| -> Result<_> {
            let norm = name(&format!("{part}_norm"));
            let norm = weights.has(&norm).then(|| weights.vector(&norm)).transpose()?;
            Ok(Projection { matrix: weights.matrix(&name(part))?, norm })
        };
        Ok(Self {
            query: projection("attn_q")?,
            key: projection("attn_k")?,
            value: weights.matrix(&name("attn_v"))?,
            output: weights.matrix(&name("attn_output"))?,
            attention_norm: weights.vector(&name("attn_norm"))?,
            cache: Cache::new(shape.kv_heads, shape.head_size),
            mlp_norm: weights.vector(&name("ffn_norm"))?,
            gate: weights.matrix(&name("ffn_gate"))?,
            up: weights.matrix(&name("ffn_up"))?,
            down: weights.matrix(&name("ffn_down"))?,
        })
    }

    fn forward(&mut self, states: &Tensor, shape: &Shape, positions: &Positions) -> Result<Tensor> {
        let input = rms_norm(states, &self.attention_norm, shape.epsilon)?;
        let attended = self.attend(&input, shape, positions)?;
        let states = (states + scaled(attended, shape.scales.residual)?)?;

        let input = rms_norm(&states, &self.mlp_norm, shape.epsilon)?;
        let [gate, up] = multiply_each([&self.gate, &self.up], &input)?;
        let hidden = (gate.silu()? * up)?;
        states + scaled(multiply(&self.down, &hidden)?, shape.scales.residual)?
    }

    fn attend(&mut self, input: &Tensor, shape: &Shape, positions: &Positions) -> Result<Tensor> {
        let count = input.dim(0)?;
        let [queries, keys, values] =
            multiply_each([&self.query.matrix, &self.key.matrix, &self.value], input)?;
        let queries = self.query.finish(&queries, shape.heads, shape, positions)?;
        let keys = self.key.finish(&keys, shape.kv_heads, shape, positions)?;
        let values = values.reshape(keys.len())?.to_vec1()?;
        self.cache.write(positions.start, &keys, &values);

        let scale = shape.scales.attention.unwrap_or((shape.head_size as f64).sqrt().recip());
        let mixed = self.cache.attend(positions.start, &queries, shape.heads, scale as f32);
        multiply(&self.output, &Tensor::from_vec(mixed, (count, ()), &Device::Cpu)?)
    }
}

impl Projection {
    /// Each token's heads, rotated by its position.
    fn finish(
        &self,
        product: &Tensor,
        heads: usize,
        shape: &Shape,
        positions: &Positions,
    ) -> Result<Vec<f32>> {
        // Each token is a batch of its own, which spares two transpositions.
        let mut projected = product.reshape((product.dim(0)?, heads, 1, shape.head_size))?;
        if let Some(norm) = &self.norm {
            projected = rms_norm(&projected, norm, shape.epsilon)?;
        }
        let rotate = if shape.interleaved { rope_i } else { rope };
        rotate(&projected, &positions.cos.unsqueeze(1)?, &positions.sin.unsqueeze(1)?)?
            .flatten_all()?
            .to_vec1()
    }
}

/// Where candle can, it quantises the input once for all the matrices.
fn multiply_each<const N: usize>(matrices: [&QMatMul; N], input: &Tensor) -> Result<[Tensor; N]> {
    let quantized = matrices.iter().map(|matrix| match matrix {
        QMatMul::QTensor(weights) => Some(&**weights),
        _ => None,
    });
    let together = match quantized.collect::<Option<Vec<_>>>() {
        Some(weights) => QTensor::gemv_fused_shared_lhs(&weights, input)?,
        None => None,
    };
    let products = match together {
        Some(products) => products,
        None => matrices.iter().map(|matrix| multiply(matrix, input)).collect::<Result<_>>()?,
    };
    products.try_into().map_err(|_| candle_core::Error::msg("a product is missing"))
}

/// candle has fast quantised kernels only for some widths. For a long batch of another, it is
/// quicker to expand the weights for the moment.
fn multiply(matrix: &QMatMul, input: &Tensor) -> Result<Tensor> {
    match (matrix, input.dims2()?) {
        (QMatMul::QTensor(weights), (LONG_BATCH.., width)) if width % KERNEL_WIDTH != 0 => {
            input.matmul(&weights.dequantize(&Device::Cpu)?.t()?)
        }
        _ => matrix.forward(input),
    }
}

fn scaled(tensor: Tensor, factor: Option<f64>) -> Result<Tensor> {
    match factor {
        Some(factor) => tensor * factor,
        None => Ok(tensor),
    }
}
