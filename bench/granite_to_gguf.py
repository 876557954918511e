"""Writes a dense Granite 4 model as GGUF at 16 bits, laid out as llama.cpp's converter does.

Usage: granite_to_gguf.py REPOSITORY OUTPUT
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (numpy needs it to read bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model.safetensors",
]


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv([config["num_key_value_heads"]] * config["num_hidden_layers"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_scaling_finetuned(True)
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = {
        number: (text, gguf.TokenType.NORMAL)
        for text, number in tokenizer["model"]["vocab"].items()
    }
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list([tokens[number][0] for number in sorted(tokens)])
    writer.add_token_types([tokens[number][1] for number in sorted(tokens)])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def pair_rotary_rows(matrix: NDArray[Any], head_size: int) -> NDArray[Any]:
    """llama.cpp rotates neighbouring values, where the original rotates a head's two halves."""
    order = np.arange(len(matrix)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1)
    return matrix[order.ravel()]


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        parts = {name.replace("shared_mlp.output_linear", "mlp.down_proj"): tensor}
        if "q_proj" in name or "k_proj" in name:
            parts = {
                name: pair_rotary_rows(
                    tensor, config["hidden_size"] // config["num_attention_heads"]
                )
            }
        elif "input_linear" in name:
            halves = zip(["mlp.gate_proj", "mlp.up_proj"], np.split(tensor, 2), strict=True)
            parts = {name.replace("shared_mlp.input_linear", plain): half for plain, half in halves}
        for plain_name, part in parts.items():
            dtype = np.float16 if part.ndim == 2 else np.float32
            writer.add_tensor(str(names.get_name(plain_name, [".weight"])), part.astype(dtype))


def main(repository: str, output: str) -> None:
    paths = [Path(hf_hub_download(repository, name)) for name in FILES]
    folder = paths[0].parent
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(output, "granite")
    add_shape(writer, config)
    add_tokenizer(writer, folder)
    add_tensors(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
