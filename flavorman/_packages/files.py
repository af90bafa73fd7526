"""Files that two distributions own, and files that have gone or are damaged."""

import base64
import os
from collections.abc import Iterable

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import words
from flavorman._ground.store.transfer import sha256_of_file
from flavorman._packages.change import Change, Effect, Fault
from flavorman._packages.distribution import Binary, Distribution
from flavorman._packages.inventory import Inventory
from flavorman._packages.package import Package
from flavorman._packages.rules import matches, project_of

_CPU_VARIANTS = ("*-cpu", "onnxruntime")


def own_faults(package: Package) -> list[Fault]:
    faults = []
    for owner in (package.distribution, *package.parts):
        binaries = [binary for binary in owner.binaries if binary in package.binaries]
        needed = [binary for binary in binaries if not matches(binary.inner, package.project.optional)]
        damaged = [binary for binary in needed if binary.path in package.unreadable and _size(binary) != binary.size]
        contests = _contests(owner, binaries, package.inventory, "its")
        faults += contests or _gone(owner, [binary for binary in damaged if binary.size is not None], "Its")
    return faults


def faults_in_use(paths: Iterable[str], unreadable: set[str], toolkit: int | None, inventory: Inventory) -> list[Fault]:
    """Looks at the files of other distributions that a package uses."""
    used: dict[Distribution, list[Binary]] = {}
    for path in paths:
        owners = inventory.owners_of(path)
        suited = [each for each in owners if wheels.major_of(each[0].name, path) in (None, toolkit)]
        for owner, binary in suited[:1]:
            used.setdefault(owner, []).append(binary)
    faults = []
    for owner, binaries in used.items():
        damaged = [each for each in binaries if _size(each) is None or each.path in unreadable]
        contests = _contests(owner, binaries, inventory, f"{owner.name}'s", keep=owner)
        faults += contests or _gone(owner, damaged, f"It uses {owner.name}, whose")
    return faults


def sharers(names: Iterable[str], inventory: Inventory) -> list[Distribution]:
    """Lists the other distributions that lose a library when these are uninstalled."""
    leaving = [inventory.by_name[name] for name in names]
    owners = (owner for each in leaving for binary in each.binaries for owner, _ in inventory.owners_of(binary.path))
    return [owner for owner in dict.fromkeys(owners) if owner not in leaving]


def _contests(
    owner: Distribution, binaries: list[Binary], inventory: Inventory, whose: str, keep: Distribution | None = None
) -> list[Fault]:
    rivals: dict[Distribution, list[tuple[Binary, Binary]]] = {}
    for binary in binaries:
        for other, theirs in inventory.owners_of(binary.path):
            if other is not owner and "" not in (binary.digest, theirs.digest) and binary.digest != theirs.digest:
                rivals.setdefault(other, []).append((binary, theirs))
    faults = []
    for rival, pairs in rivals.items():
        lost = [ours for ours, theirs in pairs if not _is_on_disk(ours, theirs)]
        example = (lost or pairs[0])[0].inner
        if lost:
            problem = f"{rival} has overwritten {whose} {example}{_and_more(len(lost))}, as both own that file."
        else:
            problem = f"{rival} also owns {whose} {example}, which goes if that is uninstalled or reinstalled."
        wanted = keep or max(owner, rival, key=_preference)
        intruder = rival if wanted is owner else owner
        again = [wanted, *sharers([intruder.name], inventory)]
        cure = Change(uninstall=(intruder.name,), reinstall=tuple(dict.fromkeys(each.pin for each in again)))
        faults.append(Fault("files-contested", problem, Effect.DAMAGED if lost else Effect.NONE, cure))
    return faults


def _preference(distribution: Distribution) -> tuple[bool, bool, str]:
    """Of two variants, a GPU build serves the CPU's users too."""
    is_known = matches(distribution.name, project_of(distribution.name).distributions[1:])
    return not matches(distribution.name, _CPU_VARIANTS), is_known, distribution.name


def _is_on_disk(ours: Binary, theirs: Binary) -> bool:
    """The size tells whose file it is; only a tie takes a hash."""
    if ours.size != theirs.size or _size(ours) is None:
        return _size(ours) == ours.size
    try:
        digest = base64.urlsafe_b64encode(bytes.fromhex(sha256_of_file(ours.path))).rstrip(b"=")
    except OSError:
        return False
    return ours.digest == f"sha256={digest.decode()}"


def _gone(owner: Distribution, binaries: list[Binary], whose: str) -> list[Fault]:
    if not binaries:
        return []
    is_gone = _size(binaries[0]) is None
    state = "has gone, as happens when a package that shared it is uninstalled" if is_gone else "is damaged"
    problem = f"{whose} {binaries[0].inner}{_and_more(len(binaries))} {state}."
    return [Fault("files-missing", problem, Effect.DAMAGED, Change(reinstall=(owner.pin,)))]


def _and_more(count: int) -> str:
    return f" (and {words.count(count - 1, 'more library', 'more libraries')})" if count > 1 else ""


def _size(binary: Binary) -> int | None:
    try:
        return os.path.getsize(binary.path)
    except OSError:
        return None
