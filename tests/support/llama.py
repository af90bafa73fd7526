"""Generates text with the real llama.cpp, and reports what flavorman said beside what ggml did."""

from typing import NamedTuple

from support.machine import ROOT
from support.models import tiny_model

GENERATE = """
import sys; sys.path.append({examples!r})
import llama_generate
llama, logged = flavorman.load("llama"), []
log = llama.ffi.callback("ggml_log_callback", lambda level, text, data: logged.append(llama.ffi.string(text).decode()))
llama.lib.llama_log_set(log, llama.ffi.NULL)
tokens = llama_generate.generate(llama, llama_generate.open_model(llama, {model!r}), [1, 2, 3], 8)
devices = map(llama.lib.ggml_backend_dev_get, range(llama.lib.ggml_backend_dev_count()))
names = [llama.ffi.string(llama.lib.ggml_backend_dev_name(device)).decode() for device in devices]
cards = [name for name in names if name.startswith("Vulkan")]
in_use = [card for card in cards if any(f"{{card}} model buffer" in line for line in logged)]
warnings = {{each.code: str(each) for each in llama.warnings if each.code != "slow-cpu-build"}}
show([llama.accelerator, llama.devices, warnings, len(cards), len(in_use), tokens])
"""


class Generated(NamedTuple):
    accelerator: str
    devices: list[int]
    warnings: dict[str, str]
    listed: int  # Vulkan devices, by ggml
    in_use: int  # those of them that hold a part of the model
    tokens: list[int]


def generate(machine, first="", **variables):
    """`first` is code that runs before `load`."""
    model = machine.folder / "tiny.gguf"
    if not model.exists():
        tiny_model(model)
    script = GENERATE.format(examples=str(ROOT / "examples"), model=str(model))
    return Generated(*machine.value(first + script, **variables))
