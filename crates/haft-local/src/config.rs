//! A model's shape, from the `config.json` of the `transformers` library.

use std::f64::consts::TAU;

use serde_json::Value;

use crate::{
    Error,
    transformer::{Scales, Shape, frequencies},
};

/// Refuses what would run here and give nonsense.
fn check(config: &Value) -> Result<(), Error> {
    let refuse = |reason: &str| Err(Error::Unsupported(reason.into()));
    let family = config["model_type"].as_str().unwrap_or_default();
    let mut layers = config["layer_types"].as_array().into_iter().flatten();
    if !["granite", "granitemoehybrid", "llama", "qwen3"].contains(&family) {
        Err(Error::unknown_family(family))
    } else if !config["quantization_config"].is_null() {
        refuse("its safetensors are quantised; use the unquantised ones, or a GGUF file")
    } else if config["num_local_experts"].as_u64().is_some_and(|experts| experts > 0) {
        refuse("it is a mixture of experts")
    } else if let Some(kind) = layers.find(|kind| *kind != "attention" && *kind != "full_attention")
    {
        refuse(&format!("it has layers of the kind {kind}"))
    } else if config["position_embedding_type"].as_str().is_some_and(|kind| kind != "rope") {
        refuse("its positions are not rotary")
    } else {
        Ok(())
    }
}

pub fn shape_from_config(config: &Value) -> Result<Shape, Error> {
    check(config)?;
    let count = |key: &str| {
        config[key].as_u64().filter(|n| *n > 0).map(|n| n as usize).ok_or_else(|| Error::lacks(key))
    };
    let heads = count("num_attention_heads")?;
    let head_size = count("head_dim").or_else(|_| count("hidden_size").map(|size| size / heads))?;
    Ok(Shape {
        layers: count("num_hidden_layers")?,
        heads,
        kv_heads: count("num_key_value_heads").unwrap_or(heads),
        head_size,
        context: count("max_position_embeddings")?,
        epsilon: config["rms_norm_eps"].as_f64().unwrap_or(1e-5) as f32,
        frequencies: scaled_frequencies(config, head_size)?,
        interleaved: false,
        scales: Scales {
            embedding: config["embedding_multiplier"].as_f64(),
            attention: config["attention_multiplier"].as_f64(),
            residual: config["residual_multiplier"].as_f64(),
        },
    })
}

fn scaled_frequencies(config: &Value, head_size: usize) -> Result<Vec<f64>, Error> {
    let rope = config.get("rope_parameters").unwrap_or(&config["rope_scaling"]);
    let base = config["rope_theta"].as_f64().or(rope["rope_theta"].as_f64()).unwrap_or(1e4);
    let mut frequencies = frequencies(base, head_size);
    match rope["rope_type"].as_str().or(rope["type"].as_str()) {
        None | Some("default") => {}
        // Llama 3.1 slows its long waves, and blends those of middle length.
        Some("llama3") => {
            let number = |key: &str| rope[key].as_f64().ok_or_else(|| Error::lacks(key));
            let factor = number("factor")?;
            let low = number("low_freq_factor")?;
            let high = number("high_freq_factor")?;
            let context = number("original_max_position_embeddings")?;
            for frequency in &mut frequencies {
                let kept = ((context * *frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                *frequency *= kept + (1.0 - kept) / factor;
            }
        }
        Some(other) => return Err(Error::unknown_scaling(other)),
    }
    Ok(frequencies)
}
