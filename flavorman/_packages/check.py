"""Implements `check`: a report on each package for each machine, and one change that fixes as many as possible."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.base.stderr import Display
from flavorman._ground.model.host import words_for
from flavorman._ground.model.reasons import Reason
from flavorman._packages.apply import undo
from flavorman._packages.apply.managers import installed_by_conda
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
from flavorman._packages.no_fix_advice import has_a_release_for, way_to_a_gpu_build, why_no_fix
from flavorman._packages.plan.intents import FixIntent
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner
from flavorman._packages.public import PackageFix, PackageReport
from flavorman._packages.report import report_of
from flavorman._packages.scopes import CheckScope, scopes_of

_NO_ONE_RELEASE = (
    "No single release serves all these machines, but there is one for this machine alone. To see it, check with "
    "only this --host."
)
_ORDER = ("broken", "partly", "cpu", "unknown", "gpu")


class CheckResult(NamedTuple):
    """The reports and the fix for one environment or project."""

    environment: Environment
    reports: list[PackageReport]
    fix: PackageFix | None
    intent: FixIntent | None = None  # the request that makes that fix
    warnings: tuple[FallbackWarning, ...] = ()
    was_interrupted: bool = False  # whether an interrupted install has changed it in part
    # The remaining fields are for packages that are not installed yet.
    subject: str | None = None  # the lock or requirements that were judged
    unread: tuple[tuple[str, str], ...] = ()  # the names and versions of the wheels that were not read
    edit_project: Callable[[Display], list[str]] | None = None  # writes the fix into a project's files


class _PlannedFix(NamedTuple):
    outcome: Outcome
    intent: FixIntent
    fix: PackageFix | None


def check(
    arguments: Sequence[object], environment: Environment, machines: Machines, run: bool = False
) -> list[CheckResult]:
    """Checks the named packages, wheels or folders, and returns one result for each environment among them."""
    by_prefix: dict[str, CheckResult] = {}
    for scope in scopes_of(arguments, environment):
        new = check_scope(scope, machines, run)
        earlier = by_prefix.setdefault(new.environment.prefix, new._replace(reports=[]))
        reports = in_order(earlier.reports + new.reports)
        kept = earlier if earlier.fix else new
        by_prefix[new.environment.prefix] = kept._replace(reports=reports)
    results = list(by_prefix.values()) or [CheckResult(environment, [], None)]
    return list(map(_with_any_unfinished_install, results))


def check_again(
    before: CheckResult, environment: Environment, machines: Machines, projects: Collection[str], run: bool
) -> CheckResult:
    """Checks the same projects after a fix, which may have put other distributions in their place, and added some."""
    wanted = {*projects, *(project_of(each.name).name for each in before.reports)}
    inventory = read_environment(environment)
    names = [each.name for each in inventory if project_of(each.name).name in wanted]
    return check_scope(CheckScope(environment, inventory, among=names, is_installed=True), machines, run)


def _with_any_unfinished_install(result: CheckResult) -> CheckResult:
    warning = undo.unfinished_install(result.environment)
    was_interrupted = bool(warning and undo.interrupted_journal(result.environment))
    return result._replace(warnings=(warning,) if warning else (), was_interrupted=was_interrupted)


def check_scope(scope: CheckScope, machines: Machines, run: bool = False) -> CheckResult:
    """Judges one scope on every machine, and plans its fix. `run` also tries a real operation on each GPU."""
    planner = Planner(scope.inventory, targets_for(scope.environment, machines))
    judgements = planner.now.judgements
    names = list(dict.fromkeys(name for judgement in judgements for name in names_to_report(scope, judgement)))
    can_be_run = scope.is_installed and bool(scope.environment.executable)
    # conda's packages get a fix of their own, so that they do not stand in the way of the others'.
    from_conda = installed_by_conda(names, scope.inventory, scope.environment)
    main_fix = _plan_fix([name for name in names if name not in from_conda], scope, planner)
    conda_fix = _plan_fix(from_conda, scope, planner)

    reports = []
    for position, judgement in enumerate(judgements):
        for assessment in map(judgement.of, names):
            report = replace(report_of(assessment, judgement.target), _file=scope.files.get(assessment.package.name))
            if scope.is_installed:
                planned = conda_fix if report.name in from_conda else main_fix
                report = with_fix(report, assessment, position, planner, planned.outcome, planned.fix)
            if run:
                from flavorman._packages.running import with_tests

                report = with_tests(report, assessment, judgement.target, scope.environment if can_be_run else None)
            reports.append(report)
    first = main_fix if main_fix.fix else conda_fix
    return CheckResult(scope.environment, in_order(reports), first.fix, first.intent if first.fix else None)


def _plan_fix(names: list[str], scope: CheckScope, planner: Planner) -> _PlannedFix:
    project_names = {name: planner.now.judgements[0].of(name).package.project.name for name in names}
    outcome = planner.fix(list(dict.fromkeys(project_names.values()))) if scope.is_installed else planner.now
    fixed = {name: project for name, project in project_names.items() if outcome.has_fixed(project, planner.now)}
    # The fix may replace one variant with another, so a variant goes by its project's name.
    lasting = (project if matches(name, project_of(project).distributions) else name for name, project in fixed.items())
    intent = FixIntent(list(dict.fromkeys(fixed.values())), list(dict.fromkeys(lasting)))
    can_be_made = outcome.proposal.change and scope.environment.executable
    fix = fix_of(outcome, scope.inventory, scope.environment, intent.arguments) if can_be_made else None
    return _PlannedFix(outcome, intent, fix)


def in_order(reports: list[PackageReport]) -> list[PackageReport]:
    """Sorts reports with the problems first, then from the worst verdict to the best, then by name."""
    return sorted(reports, key=lambda each: (not each._is_a_problem, _ORDER.index(each.verdict), each.name))


def names_to_report(scope: CheckScope, judgement: Judgement) -> list[str]:
    """Lists the distributions that get a report on one machine."""
    among = set(scope.among)
    worth_showing = [each for each in judgement.of_interest if _is_worth_showing(each, judgement)]
    names = [each.package.name for each in worth_showing if each.package.name in among]
    for package in (judgement.of(name).package for name in scope.named):
        # An NVIDIA wheel is judged through the packages that use it.
        files = {binary.path for binary in package.binaries} if is_a_runtime_wheel(package.distribution) else set()
        users = [each.package for each in worth_showing if each.needs and files.intersection(each.needs.in_use)]
        shown = users or [package, *interest.gpu_dependencies_of(package, judgement.target.markers)]
        names += [each.name for each in shown]
    return names


def _is_worth_showing(assessment: Assessment, judgement: Judgement) -> bool:
    """Returns whether a package that the user has not named gets a report.

    A package that was compiled for the CPU gets one if it could have been compiled for a GPU.
    """
    package = assessment.package
    if interest.is_listed(package) or assessment.verdict == "broken":
        return True
    if assessment.verdict != "cpu" or not judgement.target.cards or not interest.is_built_to_order(package):
        return False
    if not torch.linked_to_torch(package):
        return True
    if not package.distribution.may_be_rebuilt:
        return False  # Many published extensions are meant for the CPU.
    has_a_gpu_torch = torch.NAME in judgement.inventory.by_name and judgement.of(torch.NAME).devices
    return bool(has_a_gpu_torch) and torch.is_torch_extension(package, judgement.target.markers)


def with_fix(
    report: PackageReport,
    assessment: Assessment,
    position: int,
    planner: Planner,
    fixed: Outcome,
    fix: PackageFix | None,
) -> PackageReport:
    """Returns a report with the fix if that helps this package, and otherwise with advice on what else to do.

    `position` is the machine's index among the planner's targets, and `fixed` is the outcome of the fix.
    """
    project = assessment.package.project.name
    after = fixed.statuses.get(project)
    if not assessment.findings:
        return report
    if not fixed.has_fixed(project, planner.now):
        return _with_advice_instead_of_a_fix(report, assessment, position, planner)
    gpus = sorted(device.index for machine, device in (after.gpus if after else ()) if machine == position)
    release = fixed.proposal.release_of(project)
    limits = planner.limits_on(project).items() if release else ()
    unmet = [
        f"{name} asks for {report.name}{limit}" for name, limit in limits if release and release.version not in limit
    ]
    report = _with_advice(report, f"{'; '.join(unmet)}, so that package needs another release too." if unmet else "")
    is_a_problem = report._is_a_problem or len(gpus) > len(assessment.devices)
    if release and not fix:
        report = _with_advice(report, f"{release} would work better.")
    if not gpus and _could_be_served_alone(assessment, planner, position):
        report, is_a_problem = _with_advice(report, _NO_ONE_RELEASE), True
    gain = f"{release.in_words}, which can use {words_for(gpus, release.api or 'cuda')}" if release and gpus else ""
    index = indexes()[release.index].title if release and release.index else ""
    return replace(report, fix=fix, _is_a_problem=is_a_problem, _gain=gain, _index=index)


def _with_advice_instead_of_a_fix(
    report: PackageReport, assessment: Assessment, position: int, planner: Planner
) -> PackageReport:
    if _could_be_served_alone(assessment, planner, position):
        return _with_advice(replace(report, _is_a_problem=True), _NO_ONE_RELEASE)
    target = planner.targets[position]
    is_for_another_vendor = any(each.code == "wrong-vendor" for each in report.reasons)
    if way_out := way_to_a_gpu_build(assessment, target):
        is_a_problem = report._is_a_problem or is_for_another_vendor
        return _with_advice(replace(report, _has_advice=True, _is_a_problem=is_a_problem), way_out)
    if is_for_another_vendor:
        if has_a_release_for(assessment, planner):
            report = replace(report, _is_a_problem=True)
        else:  # No build for this vendor's GPUs is known, so the user has not installed the wrong one.
            reasons = [replace(each, code="no-gpu") if each.code == "wrong-vendor" else each for each in report.reasons]
            report = replace(report, reasons=reasons)
    return _with_advice(report, why_no_fix(assessment, planner, target))


def _could_be_served_alone(assessment: Assessment, planner: Planner, position: int) -> bool:
    """Returns whether a fix for this machine alone would give the package more GPUs."""
    if len(planner.targets) == 1:
        return False
    project, for_it_alone = assessment.package.project.name, Planner(planner.inventory, [planner.targets[position]])
    status = for_it_alone.fix([project]).statuses.get(project)
    return bool(status and len(status.gpus) > len(assessment.devices))


def _with_advice(report: PackageReport, advice: str) -> PackageReport:
    """Returns the report with advice added to its last reason."""
    if not advice or not report.reasons:
        return report
    *first, last = report.reasons
    return replace(report, reasons=[*first, Reason(last.code, f"{last.message} {advice}")])
