"""Explains which libraries a build lacks, and where to get them."""

from collections.abc import Sequence

from flavorman._ground.accelerators import registry
from flavorman._ground.base import words
from flavorman._ground.fit.supply import Refusal, Supply, name_of
from flavorman._ground.model.fit import Incompatibility
from flavorman._ground.model.fixes import Fix, InstallPackage, LoadFirst
from flavorman._ground.model.host import Host
from flavorman._ground.model.manifest import Runtime
from flavorman._ground.model.requirements import Need, Requirements


def missing_libraries(requirements: Requirements, supply: Supply, host: Host) -> Incompatibility:
    """Returns one incompatibility that explains all of a supply's unmet needs."""
    problems: list[str] = []
    to_install: list[Need] = []
    can_be_fixed, is_blocked_by_process = True, False
    if absent := [need for need, refusals in supply.unmet.items() if not refusals]:
        problems.append(
            f"It needs {words.join(absent)}, which is not on this machine, and which flavorman cannot download."
        )
    for need, refusals in supply.unmet.items():
        if loaded := [refusal for refusal in refusals if refusal.is_loaded]:
            problems.append(f"It needs {need}, but {already_loaded(loaded)}.")
            is_blocked_by_process = True
            continue
        if refusals:
            reasons = "; ".join(f"{name_of(refusal.copy)} {refusal.why}" for refusal in refusals[:3])
            problems.append(f"It needs {need}, but {reasons}.")
        to_install += _what_to_install(need, refusals)
        offered = [refusal for refusal in refusals if isinstance(refusal.copy, Runtime)]
        if offered and all(refusal.lacks_code for refusal in offered):
            can_be_fixed = False

    fixes = _install_fixes(to_install, requirements, host) + ([LoadFirst()] if is_blocked_by_process else [])
    return Incompatibility("missing-library", " ".join(problems), tuple(fixes) if can_be_fixed else None)


def already_loaded(refusals: Sequence[Refusal]) -> str:
    """Returns a clause that names the loaded copies that conflict with a build."""
    copies = dict.fromkeys(f"{name_of(refusal.copy)}, which {refusal.why}" for refusal in refusals)
    return f"this process has already loaded {'; and '.join(list(copies)[:3])}"


def _what_to_install(need: Need, refusals: list[Refusal]) -> Sequence[Need]:
    """Returns what the user must install to meet a need.

    If a runtime could meet it but for a missing system library, the answer is that system library.
    """
    for refusal in refusals:
        if refusal.unmet and not any(registry.is_vendor_library(each.soname) for each in refusal.unmet):
            return refusal.unmet
    return [need]


def _install_fixes(needs: list[Need], requirements: Requirements, host: Host) -> list[Fix]:
    packages: list[Fix] = []
    toolkits: list[Fix] = []
    for need in needs:
        if owner := registry.owner_of(need.soname):
            toolkits.append(owner.rules.toolkit_fix(requirements.code_for(owner.name), requirements.needs, host))
        else:
            packages.append(InstallPackage(need.soname))
    return list(dict.fromkeys(packages + toolkits))
