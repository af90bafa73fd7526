"""What `install` means to do, before it makes any request."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from flavorman._ground.accelerators import registry
from flavorman._ground.base import settings, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.model.host import problems_of
from flavorman._ground.model.releases import as_version
from flavorman._packages import replacement, torch_family
from flavorman._packages.audit import Audit
from flavorman._packages.change import Change, Effect, name_in
from flavorman._packages.check import Checker
from flavorman._packages.choose import Choice, Chooser
from flavorman._packages.releases import INSTALLABLE, Release
from flavorman._packages.rules import project_of


@dataclass
class Wanted:
    """By project, and by companion of torch's: the versions that were asked for."""

    projects: dict[str, SpecifierSet] = field(default_factory=dict)
    companions: dict[str, SpecifierSet] = field(default_factory=dict)


@dataclass
class Plan:
    choices: dict[str, Choice] = field(default_factory=dict)  # by project
    kept: dict[str, Audit] = field(default_factory=dict)  # those that are already as good as they can be
    change: Change = field(default_factory=Change)
    warnings: list[FallbackWarning] = field(default_factory=list)


def wanted_from(texts: Sequence[str]) -> Wanted:
    wanted = Wanted()
    for text in texts:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            message = f"'{text}' is not a package with a specifier, such as torch or 'torch<2.8'."
            raise FlavormanError("bad-setting", message) from None
        name, known = canonicalize_name(requirement.name), [*INSTALLABLE, *torch_family.COMPANIONS]
        if name not in known:
            project = project_of(name).name
            hint = (
                f" Ask for '{project}'; flavorman picks the variant."
                if project in known
                else words.suggestion(name, known)
            )
            raise FlavormanError("unknown-package", f"flavorman installs {words.join(known)}, but not '{name}'.{hint}")
        if requirement.extras or requirement.url or requirement.marker or "+" in str(requirement.specifier):
            raise FlavormanError(
                "bad-setting", f"In '{text}', give only a name and versions; flavorman picks the variant."
            )
        group = wanted.companions if name in torch_family.COMPANIONS else wanted.projects
        group[name] = group.get(name, SpecifierSet()) & requirement.specifier
    return wanted


class Planner:
    def __init__(self, wanted: Wanted, checker: Checker) -> None:
        self._wanted, self._checker, self._inventory = wanted, checker, checker.inventory
        self._chooser = Chooser(checker.auditor.machine, checker.inventory.environment.version)
        self._devices = checker.auditor.devices
        self.passed_over: set[Release] = set()
        self.may_use_pytorchs_index = not settings.offline() or "://" not in (settings.torch_index() or "://")

    def plan(self) -> Plan:
        asked = dict(self._wanted.projects)
        if self._wanted.companions:
            asked.setdefault("torch", self._as_installed_if_sound())
        claims, plan = replacement.claims_of(self._checker.everything, but_for=asked), Plan()
        for project in sorted(
            asked, key=lambda name: (project_of(name).does_without_wheels, name == "torch")
        ):  # those with more variants last
            choice = self._best(project, asked[project], claims)
            claims |= replacement.claims_by(choice)
            installed = next((each for each in self._checker.everything if each.package.project.name == project), None)
            if installed and self._is_good_enough(installed, choice, asked[project]):
                plan.kept[project] = installed
                continue
            plan.choices[project] = choice
            plan.change |= replacement.change_for(choice, self._inventory, self._wanted.companions)
            plan.change |= _repairs(installed, choice, plan.change) if installed else Change()
            plan.warnings += self._warnings(choice, asked[project])
            for name, limit in replacement.limits_on(installed.package).items() if installed else ():
                if choice.release.version not in limit:
                    message = f"{name} asks for {project}{limit}, and may not work with {choice.release}."
                    plan.warnings.append(FallbackWarning("package-mismatch", message))
        return plan

    def _best(self, project: str, specifier: SpecifierSet, claims: dict[str, tuple[int, str]]) -> Choice:
        ranked = [each for each in self._chooser.ranked(project, specifier, claims) if self._has_the_companions(each)]
        if not ranked and project == "torch" and self._chooser.ranked(project, specifier, claims):
            asked = words.join(
                f"{name}{each}" for name, each in ({"torch": specifier} | self._wanted.companions).items()
            )
            raise FlavormanError("no-build", f"No releases that flavorman knows go together as {asked}.")
        if not ranked:
            raise FlavormanError("no-build", f"Cannot install {project}. {self._chooser.why_none(project, specifier)}")
        allowed = [each for each in ranked if self.may_use_pytorchs_index or not each.release.is_from_pytorch]
        left = [each for each in allowed if each.release not in self.passed_over]
        # A release that cannot be had is no reason to take a GPU user to the CPU.
        if not left or (ranked[0].devices and not left[0].devices):
            where = "" if self.passed_over else " PyTorch's own index has one, but FLAVORMAN_OFFLINE is set."
            raise FlavormanError(
                "unavailable", f"No release of {project} that fits can be had.{where} Nothing was changed."
            )
        if settings.require_gpu() and not left[0].devices:
            why = self._chooser.why_none(project, specifier) if self._devices else "This machine shows none."
            raise FlavormanError("gpu-required", f"FLAVORMAN_REQUIRE_GPU requires a GPU for {project}. {why}")
        return left[0]

    def _has_the_companions(self, choice: Choice) -> bool:
        versions = torch_family.companion_versions(str(choice.release.version))
        asked = self._wanted.companions if choice.release.project == "torch" else {}
        return all(name in versions and specifier.contains(versions[name]) for name, specifier in asked.items())

    def _as_installed_if_sound(self) -> SpecifierSet:
        """A companion alone is no reason to move torch."""
        torch = self._checker.auditor.torch_in(self._inventory)
        version = as_version(torch.package.version) if torch else None
        is_sound = torch and not torch.has(Effect.DAMAGED) and len(torch.devices) == len(self._devices)
        is_free = not any(self._wanted.companions.values())
        is_known = version and torch_family.companion_versions(version.public)
        return SpecifierSet(f"=={version.public}" if version and is_sound and is_free and is_known else "")

    def _is_good_enough(self, installed: Audit, choice: Choice, specifier: SpecifierSet) -> bool:
        version = as_version(installed.package.version)
        if not version or not specifier.contains(version.public, prereleases=True) or version < choice.release.version:
            return False
        family = [installed]
        if choice.release.project == "torch":
            family += [each for each in self._checker.everything if each.package.name in torch_family.COMPANIONS]
            if not self._wanted.companions.keys() <= self._inventory.by_name.keys():
                return False
        needs_nothing = all(
            fault.cure == Change(preload=fault.cure.preload) for each in family for fault in each.faults
        )
        return needs_nothing and all(
            each.verdict != "broken" and len(each.devices) >= len(choice.devices) for each in family
        )

    def _warnings(self, choice: Choice, specifier: SpecifierSet) -> list[FallbackWarning]:
        release, host, found = choice.release, self._checker.host, []
        idle = [device for device in self._devices if device not in choice.devices]
        if idle and not choice.devices:
            why = self._chooser.why_none(release.project, specifier)
            found.append(FallbackWarning("cpu-fallback", f"{release} will run on the CPU. {why}"))
        elif idle:
            message = f"{release} cannot use {words.join(idle)}, and no one release serves more of these GPUs."
            found.append(FallbackWarning("gpu-left-out", message))
        elif not self._devices and problems_of(host, "cuda"):
            why = " ".join(problem.message for problem in problems_of(host, "cuda"))
            found.append(FallbackWarning("cpu-fallback", f"{release} is chosen for the CPU. {why}"))
        if choice.compiled:
            rules = registry.accelerator_of(release.requirements.gpu_code[0]).rules
            found.append(FallbackWarning("ptx-jit", f"{release} {rules.compile_warning(choice.compiled)}"))
        if choice.takes and release.project == "torch":
            others = words.join(dict.fromkeys(user for _, user in choice.takes.values()))
            message = (
                f"{release} replaces {words.join(choice.takes)}, which {others} uses, with those for another CUDA."
            )
            found.append(FallbackWarning("files-contested", f"{message} Give each an environment of its own."))
        return found


def _repairs(installed: Audit, choice: Choice, change: Change) -> Change:
    """An installer leaves alone what it takes to be there already, however damaged."""
    package, release = installed.package, choice.release
    is_same = package.distribution.pin.partition("+")[0] == f"{release.distribution}=={release.version}"
    pins = [pin for fault in installed.faults for pin in fault.cure.reinstall if name_in(pin) not in change.uninstall]
    intruders = [name for fault in installed.faults for name in fault.cure.uninstall if name != release.distribution]
    if not is_same:
        # What it needs may change with its version, so the damaged ones go, and come back if they are wanted.
        return Change(uninstall=tuple(name for name in [*intruders, *map(name_in, pins)] if name != package.name))
    return Change(uninstall=tuple(intruders), reinstall=tuple(pins))
