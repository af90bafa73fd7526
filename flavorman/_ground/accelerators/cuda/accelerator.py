"""Puts CUDA's parts together as an `Accelerator`."""

from flavorman._ground.accelerators.cuda import detector, entries, libraries, reader, rules
from flavorman._ground.accelerators.protocol import Accelerator

CUDA = Accelerator(
    name=rules.NAME,
    title="CUDA",
    libraries=libraries,
    rules=rules,
    entries=entries,
    reader=reader,
    detector=detector,
    visibility_variable="CUDA_VISIBLE_DEVICES",
    makers=("NVIDIA",),
)
