"""Reads and writes CUDA's keys in manifests and profiles, and names its flavors."""

import re
from collections.abc import Callable
from typing import Any

from flavorman._ground.accelerators.cuda import targets
from flavorman._ground.accelerators.cuda.rules import NAME
from flavorman._ground.base import documents
from flavorman._ground.base.documents import Table
from flavorman._ground.base.versions import major
from flavorman._ground.model.requirements import GpuCode

KEYS = ("cuda", "sass", "ptx", "min_driver")


def read_build(table: Table, flavor: str) -> GpuCode | None:
    code = _read(table)
    if not code.toolkit and (code.targets or re.match("cu[0-9]", flavor)):
        table.refuse("cuda", 'a GPU build must say which toolkit it was built with, as in cuda = "11.2"')
    return code if code.toolkit else None


def read_runtime(table: Table) -> GpuCode | None:
    code = _read(table)
    return None if code == GpuCode(NAME) else code


def _read(table: Table) -> GpuCode:
    return GpuCode(
        NAME,
        toolkit=table.get("cuda", cuda_version),
        machine_code=tuple(table.each("sass", target("sm"))),
        portable_code=tuple(table.each("ptx", target("compute"))),
        min_driver=table.get("min_driver", documents.dotted),
    )


def keys_of(code: GpuCode | None) -> dict[str, Any]:
    code = code or GpuCode(NAME)
    return {"cuda": code.toolkit, "sass": list(code.machine_code), "ptx": list(code.portable_code)}


def in_brief(code: GpuCode) -> str:
    kinds = (("sm", code.machine_code), ("PTX", code.portable_code))
    return "; ".join(f"{kind} {' '.join(name.partition('_')[2] for name in names)}" for kind, names in kinds if names)


def flavor_name(code: GpuCode) -> str:
    return "cu" + (code.toolkit or "").replace(".", "")


def flavor_family(code: GpuCode) -> str:
    return f"cu{major(code.toolkit)}" if code.toolkit else NAME


def cuda_version(value: object) -> str:
    """Reads a CUDA version, and keeps its major and minor. An update's number does not affect compatibility."""
    numbers = [int(part) for part in documents.dotted(value).split(".")[:2]]
    if not 1 <= numbers[0] < 50:
        raise ValueError(f"'{value}' is not a CUDA version such as 11.2")
    return ".".join(map(str, numbers))


def capability(value: object) -> str:
    """Reads a GPU's compute capability. A suffix is dropped, since the GPU that runs sm_90a code is sm_90."""
    return f"sm_{targets.parse(target('sm')(value)).capability}"


def target(prefix: str) -> Callable[[Any], str]:
    """Returns a reader of GPU targets, which it spells with this prefix."""

    def read(value: object) -> str:
        text = documents.version_text(value)
        if text.lower().startswith("compute") and prefix == "sm":
            raise ValueError(f"'{text}' names PTX; a GPU or its machine code is written like sm_61")
        return targets.parse(text).name(prefix)

    return read
