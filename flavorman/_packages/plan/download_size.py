"""Estimates what a plan downloads, from manifests/packages/sizes.toml."""

from flavorman._ground.accelerators.cuda import wheels
from flavorman._packages.facts.release import Release
from flavorman._packages.facts.releases import release_named
from flavorman._packages.families import torch
from flavorman._packages.families.indexes import indexes
from flavorman._packages.families.rules import matches, project_of, read_data
from flavorman._packages.model.change import name_in
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.outcome import Outcome

_MEGABYTE = 10**6


def download_size(outcome: Outcome, before: Inventory) -> int | None:
    """Returns the estimate in bytes, or None if the size of a part is not known.

    A release is counted with its dependencies, whether or not they are already installed.
    """
    host, proposal = outcome.targets[0].host, outcome.proposal
    sizes = read_data("sizes").get(f"{host.os}-{host.arch}", {})
    coming = {*(each.distribution.name for each in proposal.arriving), *map(name_in, proposal.change.requirements)}
    reinstalled = set(map(name_in, proposal.change.reinstall + proposal.change.rebuild))
    total = 0
    for name in coming & outcome.inventory.by_name.keys():
        distribution, installed = outcome.inventory.by_name[name], before.by_name.get(name)
        if installed and installed.version == distribution.version and name not in reinstalled:
            continue
        planned = next((each for each in proposal.releases if each.distribution == name), None)
        if release := planned or release_named(name, distribution.version, host):
            size = _megabytes_of(release, sizes, host.os)
        elif name in torch.COMPANIONS or matches(name, project_of(name).parts) or name == "numpy":
            size = 0  # It is small, or is counted with its release.
        elif wheels.is_nvidia_wheel(name):
            size = sizes.get(name)
        else:
            size = None
        if size is None:
            return None
        total += size
    return total * _MEGABYTE


def _megabytes_of(release: Release, sizes: dict[str, int], os: str) -> int | None:
    """Returns a release's download size, if it is known.

    PyTorch's own builds for CUDA on Linux are packed like the ordinary index's. Its other builds have not been
    measured.
    """
    if release.has_a_wheel_for_each_gpu:
        return (indexes()[release.index].megabytes_for_a_target or 0) * len(release.extras)
    return sizes.get(release.series) if not release.index or (os == "linux" and release.cuda_major) else None
