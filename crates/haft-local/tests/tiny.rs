//! Each family in both formats, on tiny random weights. Such a model writes noise, so whatever
//! holds here is the grammar's doing.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

use std::{collections::HashMap, fs, path::Path, sync::Arc};

use candle_core::{
    Device, Tensor,
    quantized::{
        GgmlDType, QTensor,
        gguf_file::{self, Value as Meta},
    },
};
use haft::{Agent, Effect, Outcome, OutputSchema, Run, StopReason, Tool, ToolChoice, json};
use haft_local::Local;
use haft_testkit::assert_has;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

const TURNS: &str = "{% for m in messages %}<|{{ m.role }}|>{{ m.content.strip() }}{{ m.tool_calls | default([]) | tojson }}<|end|>{% endfor %}<|assistant|>";
/// The marks by which a template is known to have each form of call.
const TEMPLATES: [&str; 3] = [
    "",
    "{{ tools | tojson }}{# <tool_call> #}",
    "{{ tools | tojson(indent=4) }}{# \"parameters\" #}",
];
const SIZE: usize = 32;

fn words() -> Vec<String> {
    let mut words: Vec<_> = ByteLevel::alphabet().into_iter().map(String::from).collect();
    words.sort();
    words.extend(["<|end|>".into(), "</tool_response>".into()]);
    words
}

/// Each tensor with its name in safetensors and in GGUF.
fn tensors(family: &str) -> Vec<(String, String, Tensor)> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut make = |own: &str, gguf: &str, shape: &[usize]| {
        let values: Vec<_> = (0..shape.iter().product())
            .map(|_| random.f32() - 0.5 + f32::from(shape.len() == 1))
            .collect();
        (
            format!("{own}.weight"),
            format!("{gguf}.weight"),
            Tensor::from_vec(values, shape, &Device::Cpu).unwrap(),
        )
    };
    let (vocabulary, square) = (words().len(), [SIZE, SIZE]);
    let mut all = vec![
        make("model.embed_tokens", "token_embd", &[vocabulary, SIZE]),
        make("model.norm", "output_norm", &[SIZE]),
        make("lm_head", "output", &[vocabulary, SIZE]),
    ];
    let head_norms = [
        ("self_attn.q_norm", "attn_q_norm", &[SIZE / 2][..]),
        ("self_attn.k_norm", "attn_k_norm", &[SIZE / 2]),
    ];
    let parts = [
        ("input_layernorm", "attn_norm", &[SIZE][..]),
        ("post_attention_layernorm", "ffn_norm", &[SIZE]),
        ("self_attn.q_proj", "attn_q", &square),
        ("self_attn.k_proj", "attn_k", &[SIZE / 2, SIZE]),
        ("self_attn.v_proj", "attn_v", &[SIZE / 2, SIZE]),
        ("self_attn.o_proj", "attn_output", &square),
        ("mlp.gate_proj", "ffn_gate", &square),
        ("mlp.up_proj", "ffn_up", &square),
        ("mlp.down_proj", "ffn_down", &square),
    ];
    for (own, gguf, shape) in
        parts.into_iter().chain(head_norms.into_iter().filter(|_| family == "qwen3"))
    {
        all.push(make(&format!("model.layers.0.{own}"), &format!("blk.0.{gguf}"), shape));
    }
    all
}

fn safetensors(folder: &Path, family: &str, template: &str) -> Local {
    let write = |name, json: haft::Value| fs::write(folder.join(name), json.to_string()).unwrap();
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    let end = json!({"id": 256, "content": "<|end|>", "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false});
    let mut plain = end.clone();
    plain["id"] = 257.into();
    plain["content"] = "</tool_response>".into();
    plain["special"] = false.into();
    let model = json!({"type": "BPE", "vocab": words().into_iter().zip(0..).collect::<HashMap<_, u32>>(), "merges": []});
    write(
        "tokenizer.json",
        json!({"added_tokens": [end, plain], "pre_tokenizer": bytes, "decoder": bytes, "model": model}),
    );
    write(
        "tokenizer_config.json",
        json!({"eos_token": "<|end|>", "chat_template": format!("{template}{TURNS}")}),
    );
    write(
        "config.json",
        json!({"model_type": family, "hidden_size": SIZE, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 2000}),
    );
    let mut tensors: HashMap<_, _> =
        tensors(family).into_iter().map(|(name, _, tensor)| (name, tensor)).collect();
    if family == "granite" {
        let scales = json!({"embedding_multiplier": 12, "attention_multiplier": 0.5, "residual_multiplier": 0.25});
        change_config(folder, scales);
        let mut take = |part| tensors.remove(&format!("model.layers.0.mlp.{part}.weight")).unwrap();
        let input = Tensor::cat(&[take("gate_proj"), take("up_proj")], 0).unwrap();
        let output = take("down_proj");
        tensors.insert("model.layers.0.shared_mlp.input_linear.weight".into(), input);
        tensors.insert("model.layers.0.shared_mlp.output_linear.weight".into(), output);
    }
    candle_core::safetensors::save(&tensors, folder.join("model.safetensors")).unwrap();
    Local::new(folder.to_str().unwrap())
}

fn change_config(folder: &Path, changes: haft::Value) {
    let path = folder.join("config.json");
    let mut config: serde_json::Map<_, _> =
        serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    config.extend(changes.as_object().unwrap().clone());
    fs::write(path, json!(config).to_string()).unwrap();
}

/// `changes` replace or add to its metadata.
fn gguf(folder: &Path, family: &str, changes: &[(&str, Meta)]) -> Local {
    let text = |text: &str| Meta::String(text.into());
    let counts = [
        ("embedding_length", SIZE as u32),
        ("block_count", 1),
        ("attention.head_count", 2),
        ("attention.head_count_kv", 1),
        ("context_length", 2000),
    ];
    let tokenizer = [
        ("ggml.model", text("gpt2")),
        ("ggml.pre", text("gpt-2")),
        ("ggml.eos_token_id", Meta::U32(256)),
        ("chat_template", text(TURNS)),
        ("ggml.merges", Meta::Array(vec![])),
        ("ggml.tokens", Meta::Array(words().iter().map(|word| text(word)).collect())),
        (
            "ggml.token_type",
            Meta::Array([1; 256].into_iter().chain([3, 4]).map(Meta::I32).collect()),
        ),
    ];
    let mut metadata = HashMap::from([("general.architecture".to_owned(), text(family))]);
    metadata.extend(counts.map(|(key, count)| (format!("{family}.{key}"), Meta::U32(count))));
    metadata.extend(tokenizer.map(|(key, value)| (format!("tokenizer.{key}"), value)));
    if family == "granite" {
        let scales =
            [("embedding_scale", 12.0), ("attention.scale", 0.5), ("residual_scale", 0.25)];
        metadata.extend(scales.map(|(key, scale)| (format!("granite.{key}"), Meta::F32(scale))));
    }
    metadata.extend(changes.iter().map(|(key, value)| (key.to_string(), value.clone())));

    let convert = |(_, name, mut tensor): (String, String, Tensor)| {
        // As llama.cpp's converter does for this family.
        if family != "qwen3" && (name.contains("attn_q.") || name.contains("attn_k.")) {
            tensor = tensor
                .reshape(((), 2, SIZE / 4, SIZE))
                .unwrap()
                .transpose(1, 2)
                .unwrap()
                .reshape(tensor.shape())
                .unwrap();
        }
        (name, QTensor::quantize(&tensor, GgmlDType::F32).unwrap())
    };
    let tensors: Vec<_> = tensors(family).into_iter().map(convert).collect();
    let (metadata, tensors): (Vec<_>, Vec<_>) = (
        metadata.iter().map(|(k, v)| (k.as_str(), v)).collect(),
        tensors.iter().map(|(k, v)| (k.as_str(), v)).collect(),
    );
    gguf_file::write(
        &mut fs::File::create(folder.join("model.gguf")).unwrap(),
        &metadata,
        &tensors,
    )
    .unwrap();
    Local::new(folder.join("model.gguf").to_str().unwrap())
}

fn schema() -> haft::Value {
    json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 3, "maximum": 99}, "to": {"enum": ["a", "b"]}}, "required": ["n", "to"]})
}

fn tools() -> [Tool; 2] {
    ["move", "turn \"left\""].map(|name| {
        Tool::new(name, "Acts.", Effect::Read, schema(), |_, _| async { Ok("<|end|>") })
    })
}

async fn ask(agent: haft::AgentBuilder, prompt: &str) -> Run {
    let mut run = Run::default();
    run.prompt(prompt);
    agent.build().unwrap().drive(&mut run).await;
    run
}

#[tokio::test]
async fn both_formats_say_the_same_and_so_does_a_warm_cache() {
    let mut texts = Vec::new();
    for family in ["llama", "qwen3", "granite"] {
        let folder = tempfile::tempdir().unwrap();
        let model = Arc::new(safetensors(folder.path(), family, ""));
        let say = async |model: Arc<Local>, prompt| {
            ask(Agent::builder(model).max_tokens(20), prompt).await
        };
        let cold = say(model.clone(), "Tell me a story.").await;
        say(model.clone(), "Tell me a joke.").await;
        let warm = say(model, "Tell me a story.").await;
        assert!(
            cold.text().len() > 5
                && cold.usage().cached_tokens == 0
                && warm.usage().cached_tokens > 10,
            "{:?}",
            cold.stop()
        );
        assert_eq!(
            (
                warm.text(),
                say(gguf(folder.path(), family, &[]).into(), "Tell me a story.").await.text()
            ),
            (cold.text(), cold.text())
        );
        texts.push(cold.text());
    }
    assert!(texts[0] != texts[1] && texts[0] != texts[2]);
}

#[tokio::test]
async fn in_every_syntax_a_call_names_a_tool_and_fits_its_schema() {
    for template in TEMPLATES {
        let folder = tempfile::tempdir().unwrap();
        let model = Arc::new(safetensors(folder.path(), "qwen3", template));
        for choice in [ToolChoice::Any, ToolChoice::Tool("turn \"left\"".into()), ToolChoice::None]
        {
            let agent = Agent::builder(model.clone())
                .tools(tools())
                .tool_choice(choice.clone())
                .parallel_calls(false)
                .max_rounds(1)
                .max_tokens(90);
            let run = ask(agent, "Go.").await;
            assert_eq!(run.calls().count(), usize::from(choice.is_forced()), "{:?}", run.stop());
            assert!(run.calls().all(|(_, call, result)| choice.permits(&call.name)
                && result.unwrap().outcome == Outcome::Succeeded));
            assert_ne!(run.stop().unwrap().reason, StopReason::ProviderError);
        }
    }
}

#[tokio::test]
async fn structured_output_fits_and_limits_and_cancellation_have_their_stops() {
    let folder = tempfile::tempdir().unwrap();
    let model = Arc::new(safetensors(folder.path(), "llama", ""));
    let (agent, mut run) = (Agent::builder(model.clone()).build().unwrap(), Run::default());
    run.prompt("Go.");
    let token = haft::CancellationToken::new();
    assert_eq!(
        agent.drive(&mut run).cancel_on(token.clone()).on_event(|_| token.cancel()).await.reason,
        StopReason::Cancelled
    );
    agent.drive(&mut run).output(OutputSchema::new(schema()).unwrap().retries(0)).await;
    assert!(run.output().unwrap()["n"].is_u64());
    assert_eq!(
        ask(Agent::builder(model), &"x".repeat(2000)).await.stop().unwrap().reason,
        StopReason::ContextFull
    );
}

#[tokio::test]
async fn what_cannot_be_loaded_says_why() {
    let folder = tempfile::tempdir().unwrap();
    assert_has!(Local::new("./nowhere").load().await.unwrap_err(), "is not a folder");
    assert_has!(
        Local::new(folder.path().to_str().unwrap()).load().await.unwrap_err(),
        "config.json"
    );
    assert_has!(
        safetensors(folder.path(), "gemma", "").load().await.unwrap_err(),
        "only granite, llama and qwen3"
    );
    assert_has!(
        Local::new(folder.path().join("config.json").to_str().unwrap()).load().await.unwrap_err(),
        "not a GGUF file"
    );
}

#[tokio::test]
async fn what_would_give_nonsense_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (change, reason) in [
        (json!({"quantization_config": {"quant_method": "fp8"}}), "quantised"),
        (json!({"layer_types": ["attention", "mamba"]}), "mamba"),
        (json!({"num_local_experts": 8}), "experts"),
        (json!({"position_embedding_type": "nope"}), "not rotary"),
        (json!({"rope_scaling": {"type": "yarn"}}), "yarn"),
    ] {
        let model = safetensors(folder.path(), "granite", "");
        change_config(folder.path(), change);
        assert_has!(model.load().await.unwrap_err(), reason);
    }
    for (key, value, reason) in [
        ("llama.rope.scaling.type", Meta::String("yarn".into()), "yarn"),
        ("llama.rope.scaling.factor", Meta::F32(4.0), "linear"),
        ("tokenizer.ggml.pre", Meta::String("tekken".into()), "tekken"),
        ("tokenizer.ggml.model", Meta::String("llama".into()), "not byte-level"),
    ] {
        assert_has!(
            gguf(folder.path(), "llama", &[(key, value)]).load().await.unwrap_err(),
            reason
        );
    }

    // After a vector's name come its rank and length, and then its type. 20 is IQ4_NL.
    let model = gguf(folder.path(), "llama", &[]);
    let path = folder.path().join("model.gguf");
    let mut bytes = fs::read(&path).unwrap();
    let name = b"output_norm.weight";
    let at = bytes.windows(name.len()).position(|window| window == name).unwrap();
    bytes[at + name.len() + 4 + 8] = 20;
    fs::write(path, bytes).unwrap();
    assert_has!(model.load().await.unwrap_err(), "such as IQ");
}

/// Each byte is a token here, so a prompt's length shows what it holds.
async fn prompt_tokens(model: Local, pieces: Vec<haft::Content>) -> u64 {
    let mut run = Run::default();
    run.prompt_with(pieces);
    Agent::builder(model).max_tokens(1).build().unwrap().drive(&mut run).step().await;
    run.usage().input_tokens
}

#[tokio::test]
async fn a_prompt_spells_no_added_token_names_an_image_and_keeps_a_templates_indent() {
    let folder = tempfile::tempdir().unwrap();
    let model = |template| safetensors(folder.path(), "llama", template);
    let base = prompt_tokens(model(""), vec!["a".into()]).await;
    for marker in ["<|end|>", "</tool_response>"] {
        for model in [model(""), gguf(folder.path(), "llama", &[])] {
            let tokens = prompt_tokens(model, vec![marker.into()]).await;
            assert_eq!(tokens - base, marker.len() as u64);
        }
    }

    let image = haft::Image::new("image/png", haft_testkit::png(1, 1));
    assert!(prompt_tokens(model(""), vec!["a".into(), image.into()]).await > base + 20);

    let indented = "{{ [1] | tojson(indent=4) }}";
    let tokens = prompt_tokens(model(indented), vec!["a".into()]).await;
    assert_eq!(tokens - base, "[\n    1\n]".len() as u64);
}
