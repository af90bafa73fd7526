"""Embeds sentences with Xenova/all-MiniLM-L6-v2 and tokenizers<1. Give it the model's folder, then the sentences."""

import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import flavorman
from flavorman import OUT

ort = flavorman.load("onnxruntime")
folder = Path(sys.argv[1])
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
environment = ort.call("CreateEnv", ort.lib.ORT_LOGGING_LEVEL_WARNING, "embed", OUT)
session = ort.call("CreateSession", environment, folder / "onnx/model.onnx", None, OUT)
memory = ort.call("CreateCpuMemoryInfo", ort.lib.OrtArenaAllocator, ort.lib.OrtMemTypeDefault, OUT)


def embed(sentences):
    encoded = tokenizer.encode_batch(sentences)
    arrays = [
        np.array([getattr(each, key) for each in encoded], np.int64) for key in ("ids", "attention_mask", "type_ids")
    ]
    kind = ort.lib.ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64
    inputs = [ort.call("CreateTensorWithDataAsOrtValue", memory, a, a.nbytes, a.shape, 2, kind, OUT) for a in arrays]
    names = ["input_ids", "attention_mask", "token_type_ids"]
    output = ort.call("Run", session, None, names, inputs, 3, ["last_hidden_state"], 1, OUT)
    data = ort.ffi.buffer(ort.call("GetTensorMutableData", output, OUT), arrays[0].size * 384 * 4)
    sums = (np.frombuffer(data, np.float32).reshape(*arrays[0].shape, 384) * arrays[1][..., None]).sum(axis=1)
    for value in (*inputs, output):
        ort.call("ReleaseValue", value)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


print(embed(sys.argv[2:]).tolist())
