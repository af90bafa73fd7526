"""`check` of what is not installed yet: a lock, some requirements, or an environment with more packages in it."""

import os
from collections.abc import Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.fit.platform_rules import platform_name
from flavorman._ground.model.reasons import Reason
from flavorman._packages.apply.obtaining import do_without_an_index
from flavorman._packages.check import Checked, in_order, names_to_report, with_its_fix
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import read_environment
from flavorman._packages.facts.targets import Machines, targets_for
from flavorman._packages.families.indexes import indexes
from flavorman._packages.families.rules import project_of
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.model.target import Target
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner
from flavorman._packages.plan.proposal import Proposal
from flavorman._packages.projects.changes import ProjectChange
from flavorman._packages.projects.forecast import Forecast, forecast_of
from flavorman._packages.projects.given import Given, opened, projects_among, requirements_in
from flavorman._packages.projects.locked import Locked
from flavorman._packages.projects.reading import WheelReader
from flavorman._packages.projects.resolving import Resolver
from flavorman._packages.public import PackageReport
from flavorman._packages.report import report_of
from flavorman._packages.scopes import Scope

_ONLY_DECLARED = "This goes by what its makers declare. With --download, its wheel is read."


def check_project(
    given: Given, environment: Environment, machines: Machines, download: bool, display: Display
) -> Checked:
    source = opened(given, environment, display)
    environment, warnings = _with_a_python_for(source.requires_python, given, environment)
    if source.left_out:
        example = f"{given.label.partition('[')[0]}[{source.left_out[0]}]"
        message = (
            f"Its {words.join(source.left_out)} would not be installed by default. To judge one too, check '{example}'."
        )
        warnings.append(FallbackWarning("extras-left-out", message))
    # Nothing that is installed here counts, so the packages are imagined in a folder that does not exist.
    site = os.path.join(os.path.abspath(os.sep), "not installed", "site-packages")
    elsewhere = replace(environment, prefix=os.path.dirname(site), import_folders=[site], site=site)
    alike: dict[tuple[str, str, tuple[Locked, ...]], list[Target]] = {}
    for target in targets_for(elsewhere, machines):
        alike.setdefault((target.host.os, target.host.arch, tuple(source.packages_for(target))), []).append(target)

    reader, judged = WheelReader(site, download, display), []
    for (*_, packages), targets in alike.items():
        forecast = forecast_of(packages, Inventory({}, site), targets[0].host, reader)
        planner, fixed = _best_change(forecast.inventory, targets)
        judged.append((forecast, planner, fixed))
    outcomes = [fixed for _, _, fixed in judged if fixed.proposal.change.install or fixed.proposal.change.uninstall]
    change = (
        ProjectChange(given, outcomes, environment, [each for targets in alike.values() for each in targets])
        if outcomes
        else None
    )
    fix = change.fix if change else None

    reports = []
    for forecast, planner, fixed in judged:
        for position, judgement in enumerate(planner.now.judgements):
            for assessment in map(judgement.of, _names_in(forecast, environment, planner)):
                report = _as_far_as_it_was_read(report_of(assessment, judgement.target), forecast)
                is_only_preloading = all(reason.code == "needs-preload" for reason in report.reasons)
                reports.append(
                    report
                    if is_only_preloading
                    else with_its_fix(report, assessment, position, planner, fixed, fix if fixed in outcomes else None)
                )
            reports += [_uninstallable(each, judgement.target) for each in forecast.uninstallable]
    unread = dict.fromkeys((each.name, each.version) for forecast, _, _ in judged for each in forecast.unread)
    return Checked(
        environment,
        in_order(reports),
        fix,
        warnings=(*warnings, *reader.warnings),
        subject=given.label,
        unread=tuple(unread),
        make_the_change=change.carry_out if change and change.edits else None,
    )


def check_with(
    added: Sequence[str], environment: Environment, machines: Machines, download: bool, display: Display
) -> Checked:
    """Judges an environment as it would be after an install."""
    now, targets = read_environment(environment), targets_for(environment, machines)
    if other := next((each for each in targets if not environment.is_for(each.host)), None):
        raise FlavormanError(
            "bad-setting", f"{other} is of another platform than this environment, so --with cannot be judged for it."
        )
    packages = Resolver(requirements_in(projects_among(added)), environment, display).beside(now, targets[0])
    reader = WheelReader(environment.site, download, display)
    forecast = forecast_of(packages, now, targets[0].host, reader)
    before, planner = Outcome(now, targets, Proposal()), Planner(forecast.inventory, targets)
    harmed = planner.now.harmed_since(before)
    reports = []
    for judgement in planner.now.judgements:
        for assessment in map(judgement.of, _names_in(forecast, environment, planner)):
            report = _as_far_as_it_was_read(report_of(assessment, judgement.target), forecast)
            reports.append(
                replace(report, _is_a_problem=report._is_a_problem or assessment.package.project.name in harmed)
            )
        reports += [_uninstallable(each, judgement.target) for each in forecast.uninstallable]
    warnings = [*(_about_harm(project, before, planner.now) for project in harmed), *reader.warnings]
    unread = tuple((each.name, each.version) for each in forecast.unread)
    subject = f"{environment.prefix} with {words.join(added)}"
    return Checked(environment, in_order(reports), None, warnings=tuple(warnings), subject=subject, unread=unread)


def _with_a_python_for(
    allowed: SpecifierSet, given: Given, environment: Environment
) -> tuple[Environment, list[FallbackWarning]]:
    if environment.version in allowed:
        return environment, []
    versions = (f"3.{minor}.{patch}" for minor in range(8, 30) for patch in (0, 99))
    oldest = next((version for version in versions if version in allowed), environment.version)
    judged = f"so it is judged for {oldest.rpartition('.')[0]}. --python names another"
    message = f"{given.label} is for Python {allowed}, {judged}."
    return replace(environment, version=oldest), [FallbackWarning("versions-differ", message)]


def _best_change(inventory: Inventory, targets: list[Target]) -> tuple[Planner, Outcome]:
    """A plain pin is the simpler change to a project, so a maker's own index is used only where that serves more."""
    planner = Planner(inventory, targets)
    projects = list(planner.now.standings)
    best = planner.fix(projects)
    if not any(release.index for release in best.proposal.releases):
        return planner, best
    for name in indexes():
        do_without_an_index(name, planner)
    plain = planner.fix(projects)
    return planner, best if plain.harmed_since(best) else plain


def _names_in(forecast: Forecast, environment: Environment, planner: Planner) -> list[str]:
    scope = Scope(environment, forecast.inventory, among=list(forecast.inventory.by_name))
    return list(
        dict.fromkeys(name for judgement in planner.now.judgements for name in names_to_report(scope, judgement))
    )


def _as_far_as_it_was_read(report: PackageReport, forecast: Forecast) -> PackageReport:
    is_declared = forecast.inventory.by_name[report.name].is_declared and any(
        each.name == report.name for each in forecast.unread
    )
    return replace(report, reasons=[Reason("not-tested", _ONLY_DECLARED), *report.reasons]) if is_declared else report


def _uninstallable(package: Locked, target: Target) -> PackageReport:
    platform = platform_name(target.host.os, target.host.arch)
    reason = Reason(
        "platform",
        f"It has no wheel for Python {target.python.rpartition('.')[0]} on this {platform}, so the install would fail.",
    )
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
    return FallbackWarning("package-mismatch", f"This would leave {package} worse off. {after.what_ails(project)}")
