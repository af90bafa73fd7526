"""`check`: a report on each package for each machine, and the one change that cures as many of them as can be cured."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.base.stderr import Display
from flavorman._ground.model.host import words_for
from flavorman._ground.model.reasons import Reason
from flavorman._packages.apply import undo
from flavorman._packages.apply.managers import condas_among
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import read_environment
from flavorman._packages.facts.targets import Machines, targets_for
from flavorman._packages.families import interest, torch
from flavorman._packages.families.indexes import indexes
from flavorman._packages.families.package import is_a_runtime_wheel
from flavorman._packages.families.rules import matches, project_of
from flavorman._packages.fixes import fix_of
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.judge.judge import Judgement
from flavorman._packages.plan.intents import FixIntent
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner
from flavorman._packages.public import PackageFix, PackageReport
from flavorman._packages.report import report_of
from flavorman._packages.scopes import CheckScope, scopes_of
from flavorman._packages.ways_out import has_a_release_for, way_to_a_gpu_build, why_no_fix

_NO_ONE_RELEASE = "No one release serves all these machines, but there is one for this machine alone."
_ORDER = ("broken", "partly", "cpu", "unknown", "gpu")


class CheckResult(NamedTuple):
    environment: Environment
    reports: list[PackageReport]
    fix: PackageFix | None
    intent: FixIntent | None = None  # to make that fix
    warnings: tuple[FallbackWarning, ...] = ()
    is_half_changed: bool = False  # by an install that was cut off
    # These are for what is not installed yet.
    subject: str | None = None  # that was judged
    unread: tuple[tuple[str, str], ...] = ()  # names and versions
    make_the_change: Callable[[Display], list[str]] | None = None  # in a project's files


class _Cure(NamedTuple):
    outcome: Outcome
    intent: FixIntent
    fix: PackageFix | None


def check(
    given: Sequence[object], environment: Environment, machines: Machines, run: bool = False
) -> list[CheckResult]:
    """Returns one result for each environment that was asked about."""
    by_prefix: dict[str, CheckResult] = {}
    for scope in scopes_of(given, environment):
        new = check_scope(scope, machines, run)
        earlier = by_prefix.setdefault(new.environment.prefix, new._replace(reports=[]))
        reports = in_order(earlier.reports + new.reports)
        by_prefix[new.environment.prefix] = (earlier if earlier.fix else new)._replace(reports=reports)
    results = list(by_prefix.values()) or [CheckResult(environment, [], None)]
    return list(map(_with_any_unfinished_install, results))


def check_again(
    before: CheckResult, environment: Environment, machines: Machines, projects: Collection[str], run: bool
) -> CheckResult:
    """Checks the same projects after a fix, which may have put other distributions in their place, and added some."""
    wanted, inventory = (
        {*projects, *(project_of(each.name).name for each in before.reports)},
        read_environment(environment),
    )
    names = [each.name for each in inventory if project_of(each.name).name in wanted]
    return check_scope(CheckScope(environment, inventory, among=names, is_installed=True), machines, run)


def _with_any_unfinished_install(checked: CheckResult) -> CheckResult:
    warning = undo.unfinished_install(checked.environment)
    is_half_changed = bool(warning and undo.journal_of_a_half_change(checked.environment))
    return checked._replace(warnings=(warning,) if warning else (), is_half_changed=is_half_changed)


def check_scope(scope: CheckScope, machines: Machines, run: bool = False) -> CheckResult:
    planner = Planner(scope.inventory, targets_for(scope.environment, machines))
    judgements = planner.now.judgements
    names = list(dict.fromkeys(name for judgement in judgements for name in names_to_report(scope, judgement)))
    can_be_run = scope.is_installed and bool(scope.environment.executable)
    # conda's packages get a fix of their own, so that they do not stand in the way of the others'.
    of_conda = condas_among(names, scope.inventory, scope.environment)
    ours, condas = (_cure_for(each, scope, planner) for each in ([n for n in names if n not in of_conda], of_conda))

    reports = []
    for position, judgement in enumerate(judgements):
        for assessment in map(judgement.of, names):
            report = replace(report_of(assessment, judgement.target), _file=scope.files.get(assessment.package.name))
            if scope.is_installed:
                cure = condas if report.name in of_conda else ours
                report = with_its_fix(report, assessment, position, planner, cure.outcome, cure.fix)
            if run:
                from flavorman._packages.running import with_tests

                report = with_tests(report, assessment, judgement.target, scope.environment if can_be_run else None)
            reports.append(report)
    first = ours if ours.fix else condas
    return CheckResult(scope.environment, in_order(reports), first.fix, first.intent if first.fix else None)


def _cure_for(names: list[str], scope: CheckScope, planner: Planner) -> _Cure:
    project_names = {name: planner.now.judgements[0].of(name).package.project.name for name in names}
    outcome = planner.fix(list(dict.fromkeys(project_names.values()))) if scope.is_installed else planner.now
    cured = {name: project for name, project in project_names.items() if outcome.has_cured(project, planner.now)}
    lasting = (project if matches(name, project_of(project).distributions) else name for name, project in cured.items())
    intent = FixIntent(list(dict.fromkeys(cured.values())), list(dict.fromkeys(lasting)))
    can_be_made = outcome.proposal.change and scope.environment.executable
    fix = fix_of(outcome, scope.inventory, scope.environment, intent.arguments) if can_be_made else None
    return _Cure(outcome, intent, fix)


def in_order(reports: list[PackageReport]) -> list[PackageReport]:
    return sorted(reports, key=lambda each: (not each._is_a_problem, _ORDER.index(each.verdict), each.name))


def names_to_report(scope: CheckScope, judgement: Judgement) -> list[str]:
    among = set(scope.among)
    worth_showing = [each for each in judgement.of_interest if _is_worth_showing(each, judgement)]
    names = [each.package.name for each in worth_showing if each.package.name in among]
    for package in (judgement.of(name).package for name in scope.named):
        # One of NVIDIA's wheels is judged through the packages that use it.
        files = {binary.path for binary in package.binaries} if is_a_runtime_wheel(package.distribution) else set()
        users = [each.package for each in worth_showing if each.needs and files.intersection(each.needs.in_use)]
        names += [each.name for each in users or [package, *interest.behind(package, judgement.target.markers)]]
    return names


def _is_worth_showing(assessment: Assessment, judgement: Judgement) -> bool:
    """One that was compiled for the CPU is shown where it could have been compiled for a GPU."""
    package = assessment.package
    if interest.is_listed(package) or assessment.verdict == "broken":
        return True
    if assessment.verdict != "cpu" or not judgement.target.cards or not interest.is_built_to_order(package):
        return False
    if not torch.linked_to_torch(package):
        return True
    if not package.distribution.may_be_rebuilt:
        return False  # many a published extension is meant for the CPU
    has_a_gpu_torch = torch.NAME in judgement.inventory.by_name and judgement.of(torch.NAME).devices
    return bool(has_a_gpu_torch) and torch.is_torch_extension(package, judgement.target.markers)


def with_its_fix(
    report: PackageReport,
    assessment: Assessment,
    position: int,
    planner: Planner,
    fixed: Outcome,
    fix: PackageFix | None,
) -> PackageReport:
    project = assessment.package.project.name
    after = fixed.standings.get(project)
    if not assessment.findings:
        return report
    if not fixed.has_cured(project, planner.now):
        if _could_be_served_alone(assessment, planner, position):
            return _with_advice(replace(report, _is_a_problem=True), _NO_ONE_RELEASE)
        target = planner.targets[position]
        if way_out := way_to_a_gpu_build(assessment, target):
            is_a_problem = report._is_a_problem or any(each.code == "wrong-vendor" for each in report.reasons)
            return _with_advice(replace(report, _has_advice=True, _is_a_problem=is_a_problem), way_out)
        if any(each.code == "wrong-vendor" for each in report.reasons):
            is_served = has_a_release_for(assessment, planner)
            reasons = [
                each if is_served or each.code != "wrong-vendor" else replace(each, code="no-gpu")
                for each in report.reasons
            ]
            report = replace(report, reasons=reasons, _is_a_problem=report._is_a_problem or is_served)
        return _with_advice(report, why_no_fix(assessment, planner, target))
    gpus = sorted(device.index for machine, device in (after.gpus if after else ()) if machine == position)
    release = fixed.proposal.release_of(project)
    limits = planner.limits_on(project).items() if release else ()
    unmet = [
        f"{name} asks for {report.name}{limit}" for name, limit in limits if release and release.version not in limit
    ]
    report = _with_advice(report, f"{'; '.join(unmet)}, so that needs another release too." if unmet else "")
    is_a_problem = report._is_a_problem or len(gpus) > len(assessment.devices)
    if release and not fix:
        report = _with_advice(report, f"{release} would do better.")
    if not gpus and _could_be_served_alone(assessment, planner, position):
        report, is_a_problem = _with_advice(report, _NO_ONE_RELEASE), True
    gain = f"{release} runs on {words_for(gpus, release.api or 'cuda')}" if release and gpus else ""
    index = indexes()[release.index].title if release and release.index else ""
    return replace(report, fix=fix, _is_a_problem=is_a_problem, _gain=gain, _index=index)


def _could_be_served_alone(assessment: Assessment, planner: Planner, position: int) -> bool:
    if len(planner.targets) == 1:
        return False
    project, for_it_alone = assessment.package.project.name, Planner(planner.inventory, [planner.targets[position]])
    standing = for_it_alone.fix([project]).standings.get(project)
    return bool(standing and len(standing.gpus) > len(assessment.devices))


def _with_advice(report: PackageReport, advice: str) -> PackageReport:
    if not advice or not report.reasons:
        return report
    *first, last = report.reasons
    return replace(report, reasons=[*first, Reason(last.code, f"{last.message} {advice}")])
