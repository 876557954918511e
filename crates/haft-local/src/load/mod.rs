//! Reads either kind of weights into one transformer.

mod gguf;
mod gguf_tokenizer;
mod safetensors;

use candle_core::{
    DType, Device, Tensor,
    quantized::{GgmlDType, QMatMul, QTensor, ggml_file::qtensor_from_ggml},
};

use crate::{Error, generate::Engine, source::Source};

/// Rows that are widened to 32 bits at a time, so that loading needs little memory of its own.
const ROWS_AT_ONCE: usize = 256;

pub fn load(source: Source) -> Result<Engine, Error> {
    match source {
        Source::Gguf(path) => gguf::load(&path),
        Source::Safetensors(files) => safetensors::load(*files),
    }
}

/// Rounds a matrix to eight bits. Each token reads every weight, so memory's speed is the limit.
fn quantize(data: &[u8], dtype: DType, columns: usize) -> candle_core::Result<QMatMul> {
    let row_size = columns * dtype.size_in_bytes();
    if row_size == 0 {
        candle_core::bail!("a matrix has no columns");
    }
    let widen = |rows: &[u8]| {
        Tensor::from_raw_buffer(rows, dtype, &[rows.len() / row_size, columns], &Device::Cpu)?
            .to_dtype(DType::F32)
    };
    if !columns.is_multiple_of(GgmlDType::Q8_0.block_size()) {
        return Ok(QMatMul::Tensor(widen(data)?));
    }
    let mut blocks = Vec::new();
    for rows in data.chunks(ROWS_AT_ONCE * row_size) {
        blocks.extend_from_slice(&QTensor::quantize(&widen(rows)?, GgmlDType::Q8_0)?.data()?);
    }
    let shape = vec![data.len() / row_size, columns];
    QMatMul::from_qtensor(qtensor_from_ggml(GgmlDType::Q8_0, &blocks, shape, &Device::Cpu)?)
}
