"""The facts about what an installer has resolved, of which it tells only names and versions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.model.host import Host
from flavorman._packages.facts.nvidia_wheels import declared_wheel
from flavorman._packages.facts.releases import Release, facts_of, release_named
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.inventory import Inventory


def facts_of_resolved(
    versions: Mapping[str, str],
    read: Sequence[Distribution],
    expected: Sequence[Distribution],
    releases: Sequence[Release],
    now: Inventory,
    host: Host,
) -> list[Distribution]:
    """`read` are those whose wheels are at hand. A plan has counted on those `expected`, and on `releases`."""
    known = {each.name: each for each in expected}
    for name, version in versions.items():
        planned = [
            each for each in releases if (each.distribution, str(each.version)) == (name, version.partition("+")[0])
        ]
        if release := next(iter(planned), None) or release_named(name, version, host):
            # Only the wheels that really come, or are there, can be those that it links to.
            known |= {each.name: each for each in facts_of(release, now.site, host, {*versions, *now.by_name})}
    known |= {each.name: each for each in read}
    return [_with_version(name, version, known.get(name), now, host) for name, version in versions.items()]


def _with_version(name: str, version: str, known: Distribution | None, now: Inventory, host: Host) -> Distribution:
    wheel = wheels.parse(name)
    if wheel:
        sonames = [binary.name for binary in known.binaries] if known and "cudnn" not in name else []
        found = declared_wheel(name, wheel.major, now.site, host, version, sonames)
        return replace(found, is_version_guessed=False, brought_by=known.brought_by if known else None)
    if known and (wheels.is_nvidias(name) or known.version.partition("+")[0] == version.partition("+")[0]):
        return replace(known, version=version, is_version_guessed=False)
    installed = now.by_name.get(name)
    if installed and wheels.is_nvidias(name):  # another release of it has the same libraries
        return replace(
            installed, version=version, binaries=tuple(replace(each, symbols=None) for each in installed.binaries)
        )
    return Distribution(name, version, now.site, is_declared=True)
