"""Implements `install` and `check --fix`: plans, asks, locks the environment, makes the change, and checks it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from flavorman._ground.base import settings
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.model.reasons import coded_as_json
from flavorman._packages.apply import destination, locking, managers, undo, uv_project
from flavorman._packages.apply.obtaining import Obtaining, exclude_index
from flavorman._packages.apply.swap import installed_in
from flavorman._packages.apply.transaction import Transaction, edits_for
from flavorman._packages.check import check_scope
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import read_environment
from flavorman._packages.facts.targets import Machines, targets_for
from flavorman._packages.families.indexes import indexes
from flavorman._packages.families.rules import project_of
from flavorman._packages.fixes import fix_as_json, fix_of
from flavorman._packages.plan.confirming import shortfall_of
from flavorman._packages.plan.installing import goals_from
from flavorman._packages.plan.intents import InstallIntent, InstallPlan, Intent
from flavorman._packages.plan.planner import Planner
from flavorman._packages.public import PackageFix, PackageReport
from flavorman._packages.report import as_json, environment_as_json, planned_as_json
from flavorman._packages.scopes import CheckScope


@dataclass
class Result:
    """A plan as the user sees it, and the result of carrying it out."""

    environment: Environment
    plan: InstallPlan
    fix: PackageFix
    warnings: list[FallbackWarning]
    differences: list[str]  # the changes to a uv project's files, as the lines of a diff
    checked: list[PackageReport] | None = None  # the reports after the change; None unless it has been made
    kept: tuple[str, int] | None = None  # the folder that holds what was replaced, and its size in bytes
    modules: list[str] = field(default_factory=list)  # the top-level modules that have changed
    also_replaced: list[str] = field(default_factory=list)  # dependencies, each with its old and its new version
    discarded_backup: str | None = None  # the last install's backup folder, which this install will delete

    def as_json(self) -> dict[str, Any]:
        document = {
            "packages": planned_as_json(self.plan),
            "fix": fix_as_json(self.fix),
            "warnings": list(map(coded_as_json, self.warnings)),
            "environment": environment_as_json(self.environment),
        }
        return document if self.checked is None else document | {"checked": list(map(as_json, self.checked))}


class User(Protocol):
    """The person or program that an install reports to, and asks for consent."""

    display: Display

    def show(self, result: Result) -> None:
        """Shows a plan. It is called with the first plan, and with any plan that replaces it."""

    def agrees(self) -> bool: ...

    def tell(self, text: str) -> None: ...

    def warn(self, warning: FallbackWarning) -> None: ...


def intent_to_install(requirements: Sequence[str], gpu_required_by: str | None) -> InstallIntent:
    required_by = gpu_required_by or ("FLAVORMAN_REQUIRE_GPU" if settings.require_gpu() else None)
    return InstallIntent(requirements, goals_from(requirements), required_by)


def require_no_unfinished_install(environment: Environment) -> None:
    if journal := undo.interrupted_journal(environment):
        raise FlavormanError("install-unfinished", undo.interruption_message(journal, environment))


class Installation:
    """One install or fix, from its plan to its final check."""

    def __init__(self, intent: Intent, environment: Environment, machines: Machines, user: User) -> None:
        self._intent, self._environment, self._machines, self._user = intent, environment, machines, user
        self._skipped: list[FallbackWarning] = []

    def plan(self) -> Result:
        """Makes a plan and shows it. It uses no network, and writes nothing."""
        environment = self._environment
        self._fingerprint_when_planned = _fingerprint_of(environment)
        self._planner = Planner(read_environment(environment), targets_for(environment, self._machines))
        out_of_reach = [name for name, index in indexes().items() if settings.offline() and "://" in index.location]
        for name in out_of_reach:
            exclude_index(name, self._planner)
        try:
            plan = self._intent.plan(self._planner)
        except FlavormanError as error:
            if error.code == "unavailable" and out_of_reach:
                hint = "Its vendor's own index has one, but FLAVORMAN_OFFLINE is set."
                raise FlavormanError("unavailable", f"{error} {hint}") from None
            raise
        self._result = self._result_for(plan)
        if self._result.fix._is_flavorman_command:
            self._result.warnings += destination.warnings_about_room(self._site, self._result.fix.download_size)
        self._user.show(self._result)
        return self._result

    def carry_out(self) -> Result:
        """Plans, and makes the change if the user agrees. An error leaves the environment as it was."""
        require_no_unfinished_install(self._environment)
        self.plan()
        try:
            if self._is_to_be_done():
                with locking.install_lock(self._site, self._user.tell) as lock:
                    self._clear_up_after_others()
                    if self._fingerprint_when_planned != _fingerprint_of(self._environment):
                        self._user.tell("The environment has changed meanwhile, so here is a new plan.")
                        self.plan()
                        if not self._is_to_be_done():
                            return self._result
                    self._change(lock)
        except FlavormanError as error:
            self._result.checked = None
            error._details = self._result.as_json() | error._details
            raise
        return self._result

    def _result_for(self, plan: InstallPlan) -> Result:
        environment, inventory, change = self._environment, self._planner.inventory, plan.outcome.proposal.change
        fix = fix_of(plan.outcome, inventory, environment, self._intent.arguments)
        warnings, differences = [*self._skipped, *plan.warnings], []
        if fix._is_flavorman_command:
            self._site = destination.site_for(environment, inventory, [*change.names, *change.preload])
            differences = uv_project.differences(edits_for(environment, plan.outcome))
        journal = undo.last_journal(environment)
        replaces = any(name in inventory.by_name for name in change.names)
        discarded_backup = journal.folder if journal and journal.is_finished and replaces and journal.size else None
        return Result(environment, plan, fix, warnings, differences, discarded_backup=discarded_backup)

    def _is_to_be_done(self) -> bool:
        """Returns whether there is a change for flavorman to make, and the user agrees to it.

        Raises an error if the change is someone else's to make, or could not work.
        """
        plan, environment, inventory = self._result.plan, self._environment, self._planner.inventory
        if manager := managers.manager_of(plan.outcome, inventory, environment):
            raise FlavormanError("managed-environment", f"{manager.why} Nothing was changed; the fix says what to run.")
        if not self._result.fix._is_flavorman_command:
            installed = [each for each in inventory if project_of(each.name).name in plan.projects and each.hidden_by]
            for each in installed:
                destination.require_no_hiding_copy([project_of(each.name).name], environment, each.site, [])
            return False
        self._require_this_platform()
        # It is better to find hiding copies before the download. The swap checks the other modules.
        coming = [project_of(name).name for name in plan.outcome.proposal.change.names]
        going = [site for site in environment.own_sites if site != self._site]
        destination.require_no_hiding_copy(coming, environment, self._site, going)
        return self._user.agrees()

    def _change(self, lock: int) -> None:
        environment, user = self._environment, self._user
        transaction = Transaction(environment, self._planner.inventory, self._site, user.display, lock)
        with transaction.all_or_nothing(self._result.fix.download_size):
            stage = transaction.new_stage()
            if self._result.fix.install:
                user.tell("Downloading and checking the new packages. The environment stays as it is until they pass.")
            obtaining = Obtaining(self._intent, self._planner, environment, stage, self._note_as_skipped)
            agreed, plan = self._result, obtaining.obtain(self._result.plan, self._site)
            self._result = self._result_for(plan)
            if plan.outcome.proposal.change == agreed.plan.outcome.proposal.change:
                self._result.fix = replace(self._result.fix, download_size=agreed.fix.download_size)
            else:
                user.tell("The packages that could be downloaded need a different plan. They have passed the check.")
                user.show(self._result)
                if not self._is_to_be_done():
                    return
            self._result.modules = transaction.swap_in(stage, plan.outcome)
            self._result.also_replaced = [
                f"{each.name} from {before.version} to {each.version}"
                for each in stage.unpacked.values()
                if (before := self._planner.inventory.by_name.get(each.name))
                and each.name not in plan.outcome.proposal.change.names
            ]
            self._result.checked = self._checked_again(plan)
            self._result.kept = transaction.journal.folder, transaction.journal.size
            transaction.keep()

    def _note_as_skipped(self, warning: FallbackWarning) -> None:
        self._skipped.append(warning)
        self._result.warnings.append(warning)
        self._user.warn(warning)

    def _checked_again(self, plan: InstallPlan) -> list[PackageReport]:
        """Returns the reports on the installed files. Raises an error if they do less than the plan promised."""
        environment = self._result.environment = self._environment.with_site(self._site)
        inventory = read_environment(environment)
        targets = targets_for(environment, self._machines)
        if shortfall := shortfall_of(Planner(inventory, targets), plan.outcome, self._planner.now, plan.projects):
            raise FlavormanError("install-failed", f"Once installed, it does not do what was planned. {shortfall}")
        names = [each.name for each in inventory if project_of(each.name).name in plan.projects]
        return check_scope(CheckScope(environment, inventory, among=names, is_installed=True), self._machines).reports

    def _clear_up_after_others(self) -> None:
        """Discards the journal of an install that died before it changed anything.

        One that died later is an error. Call this while holding the lock, when any unfinished journal belongs to a dead
        install.
        """
        journal = undo.last_journal(self._environment)
        if not journal or journal.is_finished or journal.site != self._site:
            return
        if journal.has_changes:
            raise FlavormanError("install-unfinished", undo.interruption_message(journal, self._environment))
        self._user.tell("An earlier install was interrupted before it changed anything. Its downloads are removed.")
        journal.discard()

    def _require_this_platform(self) -> None:
        for target in self._planner.targets:
            if target.name and not self._environment.is_for(target.host):
                message = f"{target} has a different platform from this Python, whose packages could not run there."
                raise FlavormanError("bad-setting", f"{message} Install on that machine, or give --dry-run.")


def _fingerprint_of(environment: Environment) -> tuple[list[str], list[float]]:
    """Returns a value that changes when any installer changes the environment."""
    journal = undo.last_journal(environment)
    return sorted(map(str, installed_in(environment))), [journal.time] if journal and journal.is_finished else []
