"""Explains how to get a GPU build where flavorman cannot install one, from manifests/packages/advice.toml."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from types import MappingProxyType
from typing import NamedTuple

from flavorman._ground.accelerators.cuda import drivers, targets
from flavorman._ground.base import words
from flavorman._ground.base.versions import major, newest, older
from flavorman._ground.model.host import devices_of
from flavorman._packages.families.rules import matches, read_data
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.target import Target

_USUAL_CUDA = 12
_DROPPED_BY_ROCM = ("gfx803", "gfx900", "gfx906")
_TOOLKITS = {"rocm": "ROCm", "vulkan": "the Vulkan SDK", "metal": "Xcode's command line tools"}


class BuildRecipe(NamedTuple):
    """Instructions for building one kind of package from source, for each GPU API."""

    distributions: Sequence[str] = ()  # shell patterns for the distributions' names
    files: Sequence[str] = ()  # shell patterns for a library that every package of this kind has
    variables: Mapping[str, Mapping[str, str]] = MappingProxyType({})  # by API, the environment variables to set
    systems: Sequence[str] = ("linux", "macos", "windows")  # the operating systems on which the recipe works
    options: str = ""  # extra options for pip
    downloads_a_wheel: bool = False  # its build downloads a prebuilt wheel unless the variables are set


@cache
def _recipes() -> dict[str, BuildRecipe]:
    return {name: BuildRecipe(**keys) for name, keys in read_data("advice")["recipes"].items()}


@lru_cache(maxsize=4096)  # The answer is the same for every machine and every plan.
def recipe_for(distribution: Distribution, is_a_torch_extension: bool = False) -> BuildRecipe | None:
    """Returns the recipe that matches a distribution's name, or else its files, or else torch's extensions."""
    recipes = _recipes().values()
    by_name = (each for each in recipes if matches(distribution.name, each.distributions))
    by_file = (each for each in recipes if any(matches(binary.name, each.files) for binary in distribution.binaries))
    return next(by_name, None) or next(by_file, None) or (_recipes()["torch"] if is_a_torch_extension else None)


def other_build_of(project: str, target: Target) -> str:
    """Returns sentences on what is published for this machine's GPU, or on why nothing is; empty if unknown."""
    return _look_up("limits", project, target) or _look_up("builds", project, target)


def has_another_build(project: str, target: Target) -> bool:
    """Returns whether advice.toml names a published build for this machine's GPU."""
    return bool(_look_up("builds", project, target)) and not _look_up("limits", project, target)


def _look_up(table: str, project: str, target: Target) -> str:
    known, os = read_data("advice")[table].get(project, {}), target.host.os
    cards = [card for card in target.cards if card.target not in _DROPPED_BY_ROCM]
    keys = [key for card in cards for key in (f"{os}/{card.api}", os, card.api)]
    return next((str(known[key]).format(**_values_for(target)) for key in keys if key in known), "")


def how_to_build(recipe: BuildRecipe, distribution: Distribution, target: Target, cuda: str | None = None) -> str:
    """Returns a sentence, valid for any shell, on building the package; empty if the recipe does not apply.

    `cuda` is the CUDA release that the package must be built with.
    """
    machine_apis = [*(card.api for card in target.cards), *("vulkan" for _ in devices_of(target.host, "vulkan"))]
    api = next((api for api in machine_apis if api in recipe.variables), None)
    if not api or target.host.os not in recipe.systems:
        return ""
    values = _values_for(target)
    settings = [f'{variable} to "{value.format(**values)}"' for variable, value in recipe.variables[api].items()]
    if api == "cuda":
        toolkit = f"the CUDA toolkit {cuda or _toolkit_for(target, str(values['cuda_major']))}"
    else:
        toolkit = _TOOLKITS[api]
    options = " ".join(filter(None, ["--force-reinstall --no-deps --no-cache-dir", recipe.options]))
    name, version = distribution.name, distribution.version.partition("+")[0]
    command = f"`pip install {options} .` in its source folder"
    if distribution.is_from_an_index and (recipe.distributions or recipe.files):  # The index then has its source too.
        command = f"`pip install {options} --no-binary {name} {name}=={version}`"
    return f"To build it for this machine's GPU, install {toolkit}, set {words.join(settings)}, and run {command}."


def _toolkit_for(target: Target, cuda_major: str) -> str:
    first = newest(*(drivers.first_toolkit_for(targets.parse(gpu.sm).capability) for gpu in target.host.gpus))
    return f"{first} or later" if first and not older(first, cuda_major) else cuda_major


def _values_for(target: Target) -> dict[str, object]:
    """Returns the values for the placeholders in advice.toml."""
    host = target.host
    capabilities = sorted({targets.parse(gpu.sm).capability for gpu in host.gpus})
    supporting_cudas = [
        cuda for cuda, lowest in targets.COMPILED_FOR.items() if min(capabilities, default=999) >= lowest[0]
    ]
    driver_major = major(host.driver.cuda) if host.driver and host.driver.cuda else _USUAL_CUDA
    return {
        "cuda_major": min(driver_major, major(supporting_cudas[-1])) if supporting_cudas else driver_major,
        "architectures": ";".join(map(str, capabilities)),
        "dotted_architectures": ";".join(f"{each // 10}.{each % 10}" for each in capabilities),
        "gfx": ";".join(dict.fromkeys(card.target for card in target.cards if card.api == "rocm")),
    }
