"""Writes models in llama.cpp's format."""

import json

import gguf
import numpy


def _begin(path, width, layers, inner, heads, key_heads, theta):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(512)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(theta)
    writer.add_rope_dimension_count(width // heads)
    return writer


def _end(writer, tensors):
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor.astype("float16" if tensor.ndim == 2 else "float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tiny_model(path):
    """Two layers of random weights, and no tokenizer."""
    width, inner, words, random = 64, 128, 256, numpy.random.default_rng(7)
    writer = _begin(path, width, 2, inner, 1, 1, 1e4)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(words)
    square = dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], (width, width))
    layer = square | {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    tensors = {f"blk.{n}.{name}": random.normal(0, 0.12, shape) for n in (0, 1) for name, shape in layer.items()}
    tensors |= {name: random.normal(0, 1, (words, width)) for name in ("token_embd", "output")}
    norms = ["output_norm", *(f"blk.{n}.{name}_norm" for n in (0, 1) for name in ("attn", "ffn"))]
    _end(
        writer,
        {f"{name}.weight": tensor for name, tensor in (tensors | dict.fromkeys(norms, numpy.ones(width))).items()},
    )
    return path


def smol_model(folder, path):
    """Converts SmolLM2, as its makers publish it."""
    config, tokenizer = (json.loads((folder / name).read_text()) for name in ("config.json", "tokenizer.json"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    shape = config["hidden_size"], config["num_hidden_layers"], config["intermediate_size"]
    writer = _begin(path, *shape, *heads.values(), config["rope_theta"])
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(len(vocabulary))]
    )
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    data = (folder / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    names, tensors = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape[1]), {}
    for name, entry in json.loads(data[8:start]).items():
        if "data_offsets" in entry:
            halves = numpy.frombuffer(
                data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]], "uint16"
            )
            tensor = (halves.astype("uint32") << 16).view("float32").reshape(entry["shape"])  # from bfloat16
            if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring pairs
                tensor = tensor.reshape(count, 2, -1, shape[0]).transpose(0, 2, 1, 3).reshape(tensor.shape)
            tensors[names.get_name(name, try_suffixes=[".weight"])] = tensor
    _end(writer, tensors)
    return path
