"""Checks what is not installed yet: a lock, some requirements, or an environment with more packages in it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.fit.platform_rules import platform_name
from flavorman._ground.model.reasons import Reason
from flavorman._ground.store.transports import uv_settings
from flavorman._packages.apply.obtaining import exclude_index
from flavorman._packages.check import CheckResult, in_order, names_to_report, with_fix
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import read_environment
from flavorman._packages.facts.targets import Machines, targets_for
from flavorman._packages.families.indexes import indexes
from flavorman._packages.families.interest import INSTALLABLE, distributions_named
from flavorman._packages.families.rules import project_of
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.model.target import Target
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner
from flavorman._packages.plan.proposal import Proposal
from flavorman._packages.projects.changes import ProjectChange
from flavorman._packages.projects.forecast import Forecast, forecast_of
from flavorman._packages.projects.given import (
    ProjectInput,
    UnresolvedRequirements,
    open_input,
    projects_among,
    requirements_in,
)
from flavorman._packages.projects.locked import LockedPackage
from flavorman._packages.projects.pylock import StandardLock
from flavorman._packages.projects.pythons import python_for, versions_in, with_version
from flavorman._packages.projects.reading import WheelReader
from flavorman._packages.projects.resolving import Resolver
from flavorman._packages.projects.uv_lock import UvLock
from flavorman._packages.public import PackageFix, PackageReport
from flavorman._packages.report import report_of
from flavorman._packages.scopes import CheckScope

_MOST_PYTHONS = 6  # counted from the oldest that a lock allows
_ONLY_DECLARED = "This verdict is based on what its publisher declares. To read the wheel itself, add --download."


_Source = UvLock | StandardLock | UnresolvedRequirements


class _MachineGroup(NamedTuple):
    """Machines of one platform that would get the same packages, and so are planned for together."""

    packages: tuple[LockedPackage, ...]
    targets: list[Target]


class _JudgedGroup(NamedTuple):
    """The environment that a group of machines would get, and the outcome of the best fix for it."""

    forecast: Forecast
    planner: Planner
    fixed: Outcome

    @property
    def needs_a_change(self) -> bool:
        change = self.fixed.proposal.change
        return bool(change.install or change.uninstall)


def check_project(
    project_input: ProjectInput,
    environment: Environment,
    machines: Machines,
    display: Display,
    download: bool,
    python_was_named: bool,
) -> CheckResult:
    """Judges the environment that a lock or some requirements would make on each machine."""
    source = open_input(project_input, display)
    environment, warnings = python_for(project_input, source.requires_python, environment, python_was_named)
    if source.left_out:
        example = f"{project_input.label.partition('[')[0]}[{source.left_out[0]}]"
        message = (
            f"These extras or groups are not installed by default, so they were not judged: "
            f"{words.join(source.left_out)}. To judge one too, check '{example}'."
        )
        warnings.append(FallbackWarning("extras-left-out", message))
    # Nothing that is installed here counts, so the packages are imagined in a folder that does not exist.
    site = os.path.join(os.path.abspath(os.sep), "not installed", "site-packages")
    elsewhere = replace(environment, prefix=os.path.dirname(site), import_folders=[site], site=site)
    groups = _machine_groups(source, environment, targets_for(elsewhere, machines))
    if not isinstance(source, UnresolvedRequirements) and not python_was_named:
        warnings += _about_other_pythons(source, elsewhere, machines)

    reader = WheelReader(site, download, display, _index_urls(project_input, source))
    judged = []
    for packages, targets in groups:
        forecast = forecast_of(packages, Inventory({}, site), targets[0].host, reader)
        planner, fixed = _best_change(forecast.inventory, targets)
        judged.append(_JudgedGroup(forecast, planner, fixed))

    change = None
    if outcomes := [group.fixed for group in judged if group.needs_a_change]:
        all_targets = [target for group in groups for target in group.targets]
        change = ProjectChange(project_input, outcomes, environment, all_targets)
    fix = change.fix if change else None

    reports = []
    for group in judged:
        reports += _reports_for(group, environment, fix if group.needs_a_change else None)
    unread = dict.fromkeys((each.name, each.version) for group in judged for each in group.forecast.unread)
    return CheckResult(
        environment,
        in_order(reports),
        fix,
        warnings=(*warnings, *reader.warnings),
        subject=project_input.label,
        unread=tuple(unread),
        edit_project=change.carry_out if change and change.edits else None,
    )


def _machine_groups(source: _Source, environment: Environment, targets: Sequence[Target]) -> list[_MachineGroup]:
    groups: dict[tuple[str, str, tuple[LockedPackage, ...]], _MachineGroup] = {}
    for target in targets:
        if isinstance(source, UnresolvedRequirements):
            packages = tuple(source.resolved_for(target, environment))
        else:
            packages = tuple(source.packages_for(target))
        group = groups.setdefault((target.host.os, target.host.arch, packages), _MachineGroup(packages, []))
        group.targets.append(target)
    return list(groups.values())


def _index_urls(project_input: ProjectInput, source: _Source) -> list[str]:
    """Lists the addresses of the indexes that uv's settings or the requirements name."""
    urls = uv_settings.index_urls(Path(project_input.path).parent if project_input.path else Path.cwd())
    if isinstance(source, UnresolvedRequirements):
        urls += source.requirements.index_urls
    return urls


def _reports_for(group: _JudgedGroup, environment: Environment, fix: PackageFix | None) -> list[PackageReport]:
    """Returns a report on each package for each machine of a group."""
    forecast, planner, fixed = group
    reports = []
    for position, judgement in enumerate(planner.now.judgements):
        for assessment in map(judgement.of, _names_in(forecast, environment, planner)):
            report = _with_note_if_unread(report_of(assessment, judgement.target), forecast)
            if any(reason.code != "needs-preload" for reason in report.reasons):
                report = with_fix(report, assessment, position, planner, fixed, fix)
            reports.append(report)
        reports += [_uninstallable_report(each, judgement.target) for each in forecast.uninstallable]
    return reports


def check_with(
    added: Sequence[str],
    names: Sequence[str],
    environment: Environment,
    machines: Machines,
    display: Display,
    download: bool,
) -> CheckResult:
    """Judges an environment as it would be after an install. With `names`, it reports only on those packages."""
    now, targets = read_environment(environment), targets_for(environment, machines)
    if other := next((each for each in targets if not environment.is_for(each.host)), None):
        raise FlavormanError(
            "bad-setting", f"{other} has a different platform from this environment, so --with cannot be used for it."
        )
    requirements = requirements_in(projects_among(added))
    packages = Resolver(requirements, environment, display).beside(now, targets[0])
    index_urls = [*requirements.index_urls, *uv_settings.index_urls(Path.cwd())]
    reader = WheelReader(environment.site, download, display, index_urls)
    forecast = forecast_of(packages, now, targets[0].host, reader)
    before, planner = Outcome(now, targets, Proposal()), Planner(forecast.inventory, targets)
    harmed = planner.now.harmed_since(before)
    reports = []
    for judgement in planner.now.judgements:
        for assessment in map(judgement.of, _names_in(forecast, environment, planner)):
            report = _with_note_if_unread(report_of(assessment, judgement.target), forecast)
            is_harmed = assessment.package.project.name in harmed
            reports.append(replace(report, _is_a_problem=report._is_a_problem or is_harmed))
        reports += [_uninstallable_report(each, judgement.target) for each in forecast.uninstallable]
    if names:
        named = [
            each for name in names for each in distributions_named(name, forecast.inventory, environment.executable)
        ]
        wanted = {project_of(each.name).name for each in named}
        reports = [each for each in reports if project_of(each.name).name in wanted]
    warnings = [*(_about_harm(project, before, planner.now) for project in harmed), *reader.warnings]
    unread = tuple((each.name, each.version) for each in forecast.unread)
    subject = f"{environment.prefix} with {words.join(added)}"
    return CheckResult(environment, in_order(reports), None, warnings=tuple(warnings), subject=subject, unread=unread)


def _about_other_pythons(
    lock: UvLock | StandardLock, environment: Environment, machines: Machines
) -> list[FallbackWarning]:
    """Warns where the lock has another release of a well-known GPU package for another Python."""

    def releases_for(version: str) -> set[str]:
        first_machine = dict(list(machines.items())[:1])
        target = targets_for(with_version(environment, version), first_machine)[0]
        known = [each for each in lock.packages_for(target) if project_of(each.name).name in INSTALLABLE and each.wheel]
        return {f"{each.name} {each.version}" for each in known}

    judged = releases_for(environment.version)
    for version in versions_in(lock.requires_python)[:_MOST_PYTHONS]:
        if others := releases_for(version) - judged:
            short = version.rpartition(".")[0]
            message = (
                f"For Python {short} the lock has {words.join(sorted(others))}. To judge that, give --python {short}."
            )
            return [FallbackWarning("versions-differ", message)]
    return []


def _best_change(inventory: Inventory, targets: list[Target]) -> tuple[Planner, Outcome]:
    """Returns a planner for an inventory, and the outcome of the best fix.

    A plain pin is the simpler change to a project, so a vendor's own index is used only where it does better.
    """
    planner = Planner(inventory, targets)
    projects = list(planner.now.statuses)
    best = planner.fix(projects)
    if not any(release.index for release in best.proposal.releases):
        return planner, best
    for name in indexes():
        exclude_index(name, planner)
    plain = planner.fix(projects)
    return planner, best if plain.harmed_since(best) else plain


def _names_in(forecast: Forecast, environment: Environment, planner: Planner) -> list[str]:
    scope = CheckScope(environment, forecast.inventory, among=list(forecast.inventory.by_name))
    return list(
        dict.fromkeys(name for judgement in planner.now.judgements for name in names_to_report(scope, judgement))
    )


def _with_note_if_unread(report: PackageReport, forecast: Forecast) -> PackageReport:
    """Returns the report with a first reason added, if its facts are only declared and were not read from a wheel."""
    is_declared = forecast.inventory.by_name[report.name].is_declared
    if is_declared and any(each.name == report.name for each in forecast.unread):
        return replace(report, reasons=[Reason("not-tested", _ONLY_DECLARED), *report.reasons])
    return report


def _uninstallable_report(package: LockedPackage, target: Target) -> PackageReport:
    platform = platform_name(target.host.os, target.host.arch)
    there = f"Python {target.python.rpartition('.')[0]} on {platform}"
    if package.missing_extra:
        message = f"No release can be installed with the extra '{package.missing_extra}' for {there}."
        reason = Reason("platform", f"{message} An installer would take this one, which lacks that extra.")
    else:
        reason = Reason("platform", f"It has no wheel for {there}, so the install would fail.")
    return PackageReport(
        package.name, package.version, "broken", [], [reason], None, host=target.name, _is_a_problem=True
    )


def _about_harm(project: str, before: Outcome, after: Outcome) -> FallbackWarning:
    package = before.assessments_of(project)[0].package
    successor = next(
        (each for each in after.inventory if project_of(each.name).name == project and each.name == package.name), None
    )
    if successor and successor.version != package.version:
        advice = f"To keep it, put {package.distribution.pin} in a constraints file."
        return FallbackWarning("gpu-build-removed", f"This would replace {package} with {successor.version}. {advice}")
    return FallbackWarning(
        "package-mismatch", f"This would leave {package} worse off. {after.describe_problem(project)}"
    )
