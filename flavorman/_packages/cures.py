"""Works out the one change that cures a package's faults."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.model.releases import as_version
from flavorman._packages import replacement, torch_family
from flavorman._packages.audit import Audit, Auditor
from flavorman._packages.change import Change, Effect, name_in
from flavorman._packages.choose import Choice, Chooser
from flavorman._packages.package import Package
from flavorman._packages.releases import has_releases, releases_of


class Cure(NamedTuple):
    change: Change = Change()
    choice: Choice | None = None  # the release that takes the package's place
    advice: str = ""  # sentences on what no command does


class Curer:
    def __init__(self, auditor: Auditor, python: str, everything: Callable[[], list[Audit]]) -> None:
        """`everything` audits the whole environment, so that a cure spares what else works there."""
        self._auditor, self._everything, self._chooser = auditor, everything, Chooser(auditor.machine, python)

    def cure(self, audit: Audit) -> Cure:
        package = audit.package
        repairs = Change()
        for fault in audit.faults:
            repairs |= fault.cure
        wants_another = any(fault.wants_another_release for fault in audit.faults)
        torch = self._auditor.torch_in(package.inventory) if torch_family.works_through_torch(package) else None
        if torch and audit.verdict != "gpu":
            of_torch, is_companion = self.cure(torch), package.name in torch_family.COMPANIONS
            is_sound = audit.idle_through_torch and not wants_another and not audit.has(Effect.DAMAGED)
            if (of_torch.change and is_sound) or (of_torch.choice and (is_companion or package.project.chosen_by)):
                return of_torch
            if is_companion and wants_another:
                return self._to_match(package, torch) if torch.devices or audit.has(Effect.DAMAGED) else Cure(repairs)
        if not has_releases(package.project.name):
            return Cure(
                self._sparing_others(repairs, audit),
                advice=_for_the_unknown(audit) if wants_another and audit.verdict != "cpu" else "",
            )
        if package.name in repairs.uninstall:  # it is the intruder, and the other variant decides
            rival = next((each for each in self._all if each.package.distribution.pin in repairs.reinstall), None)
            return self.cure(rival) if rival and rival.package.name not in _leaving(rival) else Cure(repairs)
        if wants_another or self._would_overwrite(repairs, audit):
            better = self._replacement(audit)
            if better.choice:
                in_use = [name for name in repairs.reinstall if wheels.is_nvidias(name_in(name))]
                stays = [name for name in in_use if name_in(name) not in better.change.uninstall]
                is_same = package.distribution.pin in map(_without_extras, better.change.install)
                if audit.has(Effect.DAMAGED) and is_same and package.name not in better.change.uninstall:
                    stays += [name for name in repairs.reinstall if name not in in_use]
                return better._replace(change=better.change | Change(reinstall=tuple(stays)))
            return Cure(self._sparing_others(repairs, audit), advice=better.advice)
        return Cure(self._sparing_others(repairs, audit))

    @cached_property
    def _all(self) -> list[Audit]:
        return self._everything()

    def _claims(self, audit: Audit) -> dict[str, tuple[int, str]]:
        """A torch that is to be replaced claims what its replacement will use."""
        claims = replacement.claims_of(self._all, but_for=[audit.package.project.name])
        torch = self._auditor.torch_in(audit.package.inventory) if audit.package.name != "torch" else None
        coming = self.cure(torch).choice if torch else None
        return claims | dict(replacement.claims_by(coming) if coming else {})

    def _wheels_coming(self, repairs: Change, audit: Audit) -> list[str]:
        return audit.needs.wheels_wanted if audit.needs and repairs.install else []

    def _would_overwrite(self, repairs: Change, audit: Audit) -> bool:
        colliding = replacement.colliding(self._wheels_coming(repairs, audit), audit.package.inventory)
        return any(wheel and wheel.family in self._claims(audit) for wheel in map(wheels.parse, colliding))

    def _sparing_others(self, repairs: Change, audit: Audit) -> Change:
        if self._would_overwrite(repairs, audit):
            return replace(repairs, install=(), preload=(audit.package.name,))
        coming, inventory = self._wheels_coming(repairs, audit), audit.package.inventory
        collisions = Change(uninstall=tuple(replacement.colliding(coming, inventory)))
        return repairs | replacement.with_sharers(collisions, inventory, coming)

    def _replacement(self, audit: Audit) -> Cure:
        """Keeps the version, or one that its dependants accept, where such a release serves the GPUs as well."""
        package, devices = audit.package, self._auditor.devices
        project, is_damaged = package.project.name, audit.has(Effect.DAMAGED)
        if (not devices or (audit.devices and audit.code and audit.code.accelerator != "cuda")) and not is_damaged:
            return Cure()
        ranked = self._chooser.ranked(project, SpecifierSet(), self._claims(audit))
        if not ranked or (devices and not is_damaged and len(ranked[0].devices) <= len(audit.devices)):
            is_in_part = bool(ranked and audit.devices)
            why = self._chooser.why_none(project, SpecifierSet()).partition(" The nearest is")
            is_itself = why[2].startswith(f" {package} ")
            advice = why[0] if is_itself else "".join(why)
            return Cure(advice="No one release serves more of these GPUs." if is_in_part else advice)
        best = ranked[0]
        as_good = [each for each in ranked if (each.devices, bool(each.takes)) == (best.devices, bool(best.takes))]
        limits = replacement.limits_on(package)
        installed = as_version(package.version)

        def merit(choice: Choice) -> tuple[bool, bool, bool]:
            version = choice.release.version
            is_accepted = all(version in specifier for specifier in limits.values())
            return is_accepted, choice.compiled == best.compiled, bool(installed and version.public == installed.public)

        choice = max(as_good, key=merit)
        unmet = [
            f"{name} asks for {package.name}{each}"
            for name, each in limits.items()
            if choice.release.version not in each
        ]
        advice = f"{'; '.join(unmet)}, so that needs another release too." if unmet else ""
        return Cure(replacement.change_for(choice, package.inventory), choice, advice)

    def _to_match(self, companion: Package, torch: Audit) -> Cure:
        """Returns the companion's release for the torch that is installed, from the same variant."""
        variant, installed = torch_family.variant_of(torch.package.distribution), as_version(torch.package.version)
        flavor = f"cu{variant.cuda.replace('.', '')}" if variant.cuda else variant.local or "cpu"
        like = [
            release
            for release in releases_of("torch")
            if installed and release.version.public == installed.public and release.flavor == flavor
            if is_for_this_platform(release.requirements, self._auditor.host)
        ]
        if not like:
            return Cure(advice=f"Install it from where {torch.package} came from, in the release that goes with that.")
        pins = replacement.companions_for(like[0], companion.inventory)
        wanted = [pin for pin in pins if name_in(pin) == companion.name]
        if companion.distribution.pin in wanted:  # the release is right, and its variant is not
            return Cure(Change(reinstall=tuple(wanted)))
        return Cure(Change(install=(*wanted, torch.package.distribution.pin)))


def _leaving(audit: Audit) -> list[str]:
    return [name for fault in audit.faults for name in fault.cure.uninstall]


def _without_extras(requirement: str) -> str:
    name, _, rest = requirement.partition("[")
    return name + rest.partition("]")[2]


def _for_the_unknown(audit: Audit) -> str:
    return (
        f"flavorman knows no other release of {audit.package.name}. `flavorman check FILE.whl` tells whether one fits "
        "before it is installed."
    )
