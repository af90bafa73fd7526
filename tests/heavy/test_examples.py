"""The examples that need a real model, or a GPU build."""

import json
import sys

from support.machine import ROOT

SENTENCES = ["The cat sat on the mat.", "A kitten rests on a rug.", "Prices rose in März."]

WITH_THE_PACKAGE = """if True:
    import json, sys, numpy as np, onnxruntime
    from tokenizers import Tokenizer
    encoded = Tokenizer.from_file(sys.argv[1] + "/tokenizer.json").encode_batch(sys.argv[2:])
    keys = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    feed = {name: np.array([getattr(each, key) for each in encoded]) for name, key in keys.items()}
    states = onnxruntime.InferenceSession(sys.argv[1] + "/onnx/model.onnx").run(None, feed)[0]
    sums = np.einsum("btd,bt->bd", states, feed["attention_mask"])
    print(json.dumps((sums / np.linalg.norm(sums, axis=1, keepdims=True)).tolist()))"""


def test_the_embedder_agrees_with_the_onnxruntime_package(stocked, venv, work):
    import numpy as np

    python = venv("embed", ROOT, "huggingface_hub", "tokenizers<1", "onnxruntime") / "python"
    fetch = """if True:
        import huggingface_hub, sys
        files = ["tokenizer.json", "onnx/model.onnx"]
        huggingface_hub.snapshot_download("Xenova/all-MiniLM-L6-v2", local_dir=sys.argv[1], allow_patterns=files)"""
    stocked.execute(python, "-c", fetch, work / "minilm")
    ours, theirs = (
        np.array(
            json.loads(stocked.execute(python, *program, work / "minilm", *SENTENCES, ORT_DISABLE_TELEMETRY=1).stdout)
        )
        for program in ([ROOT / "examples/onnxruntime_embed.py"], ["-c", WITH_THE_PACKAGE])
    )
    assert ours.shape == (3, 384) and abs(ours - theirs).max() < 1e-5
    assert ours[0] @ ours[1] > ours[0] @ ours[2] + 0.3


def test_the_example_frameworks_own_tests(stocked):
    folder = ROOT / "examples/framework"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "-c",
        folder / "pyproject.toml",
        folder / "tests",
    ]
    assert "2 passed" in stocked.execute(*command, PYTHONPATH=folder).stdout
