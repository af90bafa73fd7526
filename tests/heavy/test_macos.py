"""The real macOS wheels: resolved, fetched and inspected from Linux. Nothing is run."""

import json

import pytest


@pytest.mark.parametrize(
    ("engine", "arch", "needs"),
    [
        ("xgboost", "aarch64", ["libomp.dylib"]),
        ("xgboost", "x86_64", ["libomp.dylib"]),
        ("mxnet", "x86_64", []),
        ("onnxruntime", "aarch64", []),
        ("onnxruntime", "x86_64", []),
        ("tensorflow", "aarch64", []),
        ("tensorflow", "x86_64", []),
    ],
)
def test_resolve_fetch_and_inspect(machine, tmp_path, engine, arch, needs):
    (tmp_path / "mac.json").write_text(json.dumps({"os": "macos", "arch": arch, "os_version": "15.1"}))
    fetched = machine.json("fetch", engine, "--host", tmp_path / "mac.json")
    found = machine.json("inspect", fetched["builds"][0]["path"])
    assert (found["os"], found["arch"], found["needs"], found["sass"], fetched["warnings"]) == (
        "macos",
        arch,
        needs,
        [],
        [],
    )
