"""Lists the accelerators that flavorman knows, and answers lookups across all of them.

`ACCELERATORS` is in order of preference. `__init__.py` has the steps for adding one.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from flavorman._ground.accelerators import cards
from flavorman._ground.accelerators.cuda.accelerator import CUDA
from flavorman._ground.accelerators.metal.accelerator import METAL
from flavorman._ground.accelerators.protocol import Accelerator, LibraryKind
from flavorman._ground.accelerators.rocm.accelerator import ROCM
from flavorman._ground.accelerators.vulkan.accelerator import VULKAN
from flavorman._ground.accelerators.xpu.accelerator import XPU
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.host import Device, Host
from flavorman._ground.model.requirements import GpuCode, Requirements

ACCELERATORS = [CUDA, ROCM, METAL, XPU, VULKAN]


def accelerator_of(code: GpuCode) -> Accelerator:
    return next(accelerator for accelerator in ACCELERATORS if accelerator.name == code.accelerator)


@lru_cache(maxsize=4096)
def owner_of(soname: str) -> Accelerator | None:
    """Returns the accelerator that a library belongs to; None for any other library."""
    return next((accelerator for accelerator in ACCELERATORS if accelerator.libraries.kind_of(soname)), None)


def kind_of(soname: str) -> LibraryKind | None:
    owner = owner_of(soname)
    return owner.libraries.kind_of(soname) if owner else None


def is_vendor_library(soname: str) -> bool:
    """Returns whether this is an accelerator's library that a toolkit or a runtime can supply, unlike a driver's."""
    return kind_of(soname) not in (None, "driver")


def installation(soname: str, path: str) -> str:
    """Returns the toolkit, prefix or set of wheels that a vendor's library belongs to; for any other, its own path."""
    owner = owner_of(soname)
    return owner.libraries.installation(path) if owner else path


def code_size(library: Library) -> int:
    return sum(accelerator.reader.code_size(library) for accelerator in ACCELERATORS)


def devices(
    host: Host, accelerators: Iterable[Accelerator] = ACCELERATORS, with_integrated: bool = False
) -> list[Device]:
    """Lists the cards that are worth using, each once, as the first of these accelerators shows it."""
    shown = [device for accelerator in accelerators for device in accelerator.rules.devices(host)]
    return cards.once_each(cards.worth_using(shown, host, with_integrated), host)


def flavor_families(gpu_code: Iterable[GpuCode]) -> list[str]:
    """Lists the broader flavor names that match this code, such as `cu12` and `cuda`."""
    return [name for code in gpu_code for name in (accelerator_of(code).entries.flavor_family(code), code.accelerator)]


def keys_of(requirements: Requirements) -> dict[str, Any]:
    """Returns every accelerator's keys whose values are read from binaries, as manifests and JSON spell them."""
    keys: dict[str, Any] = {}
    for accelerator in ACCELERATORS:
        keys |= accelerator.entries.keys_of(requirements.code_for(accelerator.name))
    return keys
