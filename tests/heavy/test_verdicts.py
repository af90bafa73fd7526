"""Verdicts on real wheels, most of which flavorman has no rule for.

The answers are model-labelled, from the wheels' bytes, their loaders and their docs. No kernel has run.
"""

import json
import shutil

import pytest
from support.real_site import RealSite
from support.site import told, words_of

ADA, PASCAL, WINDOWS = "cu130/sm_89", "cu130/sm_61", "windows/cu130/sm_86"
MAC = {
    "os": "macos",
    "arch": "aarch64",
    "os_version": "15.5",
    "devices": [{"api": "metal", "index": 0, "kind": "integrated"}],
}

# The first pin is the package that is asked about. A case is a machine, a verdict, and words of its reasons or its fix.
CASES = [
    ("lightgbm==4.7.0", [(ADA, "unknown", "OpenCL")]),
    ("ncnn==1.0.20261020", [(ADA, "unknown", "Vulkan")]),
    ("taichi==1.7.4", [(ADA, "unknown", "CUDA and Vulkan")]),
    ("faiss-cpu==1.16.1", [(ADA, "cpu", "faiss-gpu")]),
    ("spconv==2.3.8", [(ADA, "cpu", "spconv-cu")]),
    ("gpt4all==2.8.2", [(ADA, "unknown", "back end for Vulkan")]),
    ("implicit==0.7.3", [(ADA, "unknown", "implicit[gpu]")]),
    ("ctranslate2==4.4.0", [(ADA, "broken", "nvidia-cudnn-cu12==8.*")]),
    ("ctranslate2==4.5.0", [(ADA, "broken", "nvidia-cudnn-cu12==9.*"), (PASCAL, "broken", "nvidia-cudnn-cu12<9.11")]),
    (
        "open3d==0.20.0",
        [
            (ADA, "gpu", ""),
            (PASCAL, "broken", "none of which runs"),
            ("cu122/sm_75", "broken", "only portable code (PTX)"),
        ],
    ),
    ("nvidia-dali-cuda120==2.4.0", [(ADA, "gpu", "")]),
    ("onnxruntime-migraphx==1.27.1", [("gfx1100", "broken", "libmigraphx_c.so.3")]),
    ("onnxruntime-directml==1.24.4", [(WINDOWS, "unknown", "DirectML")]),
    ("torchvision==0.24.1 torch==2.10.0", [(WINDOWS, "broken", "torch==2.9.1")]),
    ("torch==2.16.0", [(MAC, "gpu", ""), (MAC | {"os_version": "14.7"}, "broken", "torch==2.14.1")]),
]


@pytest.mark.parametrize(("pins", "cases"), CASES, ids=[pins for pins, _ in CASES])
def test_a_real_wheel(machine, work, pins, cases):
    site, name, first = RealSite(machine, work), pins.partition("=")[0], cases[0][0]
    platform = "aarch64-apple-darwin" if first is MAC else "windows" if first == WINDOWS else "x86_64-manylinux_2_36"
    machine.set(MACOSX_DEPLOYMENT_TARGET="14.0")
    site.uv("install", "--no-deps", "--no-build", f"--python-platform={platform}", *pins.split())
    for host, verdict, said in cases:
        if isinstance(host, dict):
            (machine.folder / "mac.json").write_text(json.dumps(host))
            host = machine.folder / "mac.json"
        report = site.check(host, name, status=int(verdict == "broken"))[name]
        assert told(report)[0] == verdict and said in f"{words_of(report)} {report['fix']}", report
    shutil.rmtree(site.prefix)
