//! The network of the Llama and Qwen3 families, which differ only in two norms.

use candle_core::{DType, Device, Module, Result, Tensor, quantized::QMatMul};
use candle_nn::{
    ops::{rms_norm, softmax_last_dim},
    rotary_emb::{rope, rope_i},
};

/// The cache grows by this many tokens at a time.
const CACHE_STEP: usize = 512;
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
    /// Query, key, value and output.
    attention: [QMatMul; 4],
    head_norms: Option<[Tensor; 2]>,
    mlp_norm: Tensor,
    /// Gate, up and down.
    mlp: [QMatMul; 3],
    /// Keys and values, as (heads, capacity, size).
    cache: [Tensor; 2],
}

/// What all layers need to know about where some tokens stand.
struct Positions {
    start: usize,
    cos: Tensor,
    sin: Tensor,
    mask: Option<Tensor>,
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

    /// Reads more tokens, and returns the state after each.
    pub fn read(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let positions = self.positions(tokens.len())?;
        let mut states = self.embedding.embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        for layer in &mut self.layers {
            states = layer.forward(&states, &self.shape, &positions)?;
        }
        self.tokens.extend(tokens);
        Ok(states)
    }

    /// For each of these states, the scores of the token that follows it.
    pub fn logits(&self, states: &Tensor) -> Result<Vec<Vec<f32>>> {
        multiply(&self.output, &rms_norm(&states.contiguous()?, &self.norm, self.shape.epsilon)?)?
            .to_vec2()
    }

    fn positions(&self, count: usize) -> Result<Positions> {
        let (start, frequencies) = (self.tokens.len(), &self.shape.frequencies);
        let angles = (start..start + count)
            .flat_map(|at| frequencies.iter().map(move |frequency| at as f64 * frequency));
        let table = |wave: fn(f64) -> f64| {
            Tensor::from_iter(angles.clone().map(|angle| wave(angle) as f32), &Device::Cpu)?
                .reshape((count, ()))
        };
        let hidden = (0..count).flat_map(|row| {
            (0..start + count).map(move |at| if at > start + row { f32::NEG_INFINITY } else { 0.0 })
        });
        let mask = (count > 1)
            .then(|| Tensor::from_iter(hidden, &Device::Cpu)?.reshape((count, ())))
            .transpose()?;
        Ok(Positions { start, cos: table(f64::cos)?, sin: table(f64::sin)?, mask })
    }
}

impl Layer {
    fn new(index: usize, shape: &Shape, weights: &mut impl Weights) -> Result<Self> {
        let name = |part: &str| format!("blk.{index}.{part}.weight");
        if weights.has(&format!("blk.{index}.attn_q.bias")) {
            candle_core::bail!("its attention has biases, which are not supported");
        }
        let empty =
            || Tensor::zeros((shape.kv_heads, 0, shape.head_size), DType::F32, &Device::Cpu);
        let mut matrix = |part| weights.matrix(&name(part));
        Ok(Self {
            attention: [
                matrix("attn_q")?,
                matrix("attn_k")?,
                matrix("attn_v")?,
                matrix("attn_output")?,
            ],
            mlp: [matrix("ffn_gate")?, matrix("ffn_up")?, matrix("ffn_down")?],
            attention_norm: weights.vector(&name("attn_norm"))?,
            mlp_norm: weights.vector(&name("ffn_norm"))?,
            head_norms: match weights.has(&name("attn_q_norm")) {
                true => Some([
                    weights.vector(&name("attn_q_norm"))?,
                    weights.vector(&name("attn_k_norm"))?,
                ]),
                false => None,
            },
            cache: [empty()?, empty()?],
        })
    }

    fn forward(&mut self, states: &Tensor, shape: &Shape, positions: &Positions) -> Result<Tensor> {
        let states = (states
            + self.attend(
                &rms_norm(states, &self.attention_norm, shape.epsilon)?,
                shape,
                positions,
            )?)?;
        let (input, [gate, up, down]) =
            (rms_norm(&states, &self.mlp_norm, shape.epsilon)?, &self.mlp);
        states + multiply(down, &(multiply(gate, &input)?.silu()? * multiply(up, &input)?)?)?
    }

    fn attend(&mut self, input: &Tensor, shape: &Shape, positions: &Positions) -> Result<Tensor> {
        let (count, &Shape { heads, kv_heads, head_size, .. }) = (input.dim(0)?, shape);
        let project = |which: usize| {
            let mut heads =
                multiply(&self.attention[which], input)?.reshape((count, (), head_size))?;
            if let Some(norm) = self.head_norms.as_ref().and_then(|norms| norms.get(which)) {
                heads = rms_norm(&heads, norm, shape.epsilon)?;
            }
            heads.transpose(0, 1)?.contiguous()
        };
        let turn = if shape.interleaved { rope_i } else { rope };
        let rotated = |which| {
            turn(&project(which)?.unsqueeze(0)?, &positions.cos, &positions.sin)?.squeeze(0)
        };
        let (queries, keys, values) = (rotated(0)?, rotated(1)?, project(2)?);
        let (keys, values) = (
            remember(&mut self.cache[0], &keys, positions.start)?,
            remember(&mut self.cache[1], &values, positions.start)?,
        );

        // The heads that share keys are stacked, so that the keys need no copy for each.
        let queries = (queries.reshape((kv_heads, (), head_size))? / (head_size as f64).sqrt())?;
        let mut scores = queries.matmul(&keys.t()?)?;
        if let Some(mask) = &positions.mask {
            scores =
                scores.reshape((heads, count, ()))?.broadcast_add(mask)?.reshape(scores.shape())?;
        }
        let mixed =
            softmax_last_dim(&scores)?.matmul(&values)?.reshape((heads, count, head_size))?;
        multiply(&self.attention[3], &mixed.transpose(0, 1)?.reshape((count, ()))?)
    }
}

/// Writes at `start`, and returns all up to the end of what was written.
fn remember(cache: &mut Tensor, new: &Tensor, start: usize) -> Result<Tensor> {
    let (end, capacity) = (start + new.dim(1)?, cache.dim(1)?);
    if end > capacity {
        let larger = Tensor::zeros(
            (cache.dim(0)?, end.next_multiple_of(CACHE_STEP), cache.dim(2)?),
            DType::F32,
            &Device::Cpu,
        )?;
        if capacity > 0 {
            larger.slice_set(cache, 1, 0)?;
        }
        *cache = larger;
    }
    cache.slice_set(new, 1, start)?;
    cache.narrow(1, 0, end)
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
