"""Carries out a plan: proves that it can be had, then has pip or uv make the change."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from packaging.utils import canonicalize_name

from flavorman._ground.base import settings, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._packages.apply import commands
from flavorman._packages.apply.commands import Command
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import list_environment
from flavorman._packages.facts.releases import releases_of
from flavorman._packages.facts.resolved import facts_of_resolved
from flavorman._packages.facts.wheel import read_wheel
from flavorman._packages.model.change import Change
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.confirming import BrokenPromise, confirmed
from flavorman._packages.plan.goal import Goal
from flavorman._packages.plan.installing import plan_install
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner
from flavorman._packages.plan.warnings import require_a_gpu, warnings_for

_MOST_ATTEMPTS = 5
_UNREACHABLE = re.compile(r"connection broken by|Failed to fetch|error sending request|ReadTimeoutError|No space left")


class _CannotBeHad(Exception):
    """Its text is a sentence."""


class InstallPlan(NamedTuple):
    goals: list[Goal]
    outcome: Outcome
    warnings: list[FallbackWarning]


class Installation:
    def __init__(
        self,
        environment: Environment,
        planner: Planner,
        gpu_required_by: str | None,
        cleanup: ExitStack,
        tell: Callable[[str], None],
        warn: Callable[[FallbackWarning], None],
    ) -> None:
        self._environment, self._planner, self._gpu_required_by = environment, planner, gpu_required_by
        self._cleanup, self._tell, self._warn = cleanup, tell, warn
        self._inventory, self._installer = planner.inventory, commands.installer_for(environment)
        self._links: list[str] | None = None  # the folder of wheels from PyTorch's index, once they are there
        self.warnings: list[FallbackWarning] = []
        if settings.offline() and "://" in (settings.torch_index() or "://"):
            self._do_without_pytorchs_index()

    def plan(self, goals: list[Goal]) -> InstallPlan:
        """Makes no request."""
        try:
            return self._told(goals, plan_install(self._planner, goals))
        except FlavormanError as error:
            if error.code == "unavailable" and not self.warnings:
                hint = "PyTorch's own index has one, but FLAVORMAN_OFFLINE is set."
                raise FlavormanError("unavailable", f"{error} {hint}") from None
            raise

    def prepare(self, plan: InstallPlan) -> InstallPlan:
        """Returns the best plan that the indexes can meet, judged on what they would give. It changes nothing."""
        for _ in range(_MOST_ATTEMPTS):
            self._links = None
            try:
                confirmed = self._confirmed(plan)
            except _CannotBeHad as why:
                self._pass_over(plan, str(why))
                plan = self.plan(plan.goals)
                continue
            if confirmed.outcome.proposal.change.install == plan.outcome.proposal.change.install:
                return confirmed
            plan = confirmed  # which asks for more, and so must be resolved again
        message = f"None of {_MOST_ATTEMPTS} releases that fit can be had. Nothing was changed."
        raise FlavormanError("unavailable", message)

    def carry_out(self, change: Change) -> None:
        before = {each: _present(each) for each in self._inventory}
        try:
            for step in commands.steps_of(change, self._installer, self._links):
                self._tell(commands.for_a_shell(step))
                # Standard output is for flavorman's own result.
                if status := subprocess.run(step, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
                    raise FlavormanError("install-failed", f"The installer ended with status {status}.")
        except (FlavormanError, OSError, KeyboardInterrupt) as error:
            cause = "The install was interrupted." if isinstance(error, KeyboardInterrupt) else words.cause(error)
            undo = commands.command_for(_undoing(before, list_environment(self._environment)), self._environment)
            failure = FlavormanError(
                "install-failed", f"{cause} {'To restore what was there, run:' if undo else 'Nothing was changed.'}"
            )
            failure._details = {"restore": undo} if undo else {}
            raise failure from None

    def _told(self, goals: list[Goal], outcome: Outcome) -> InstallPlan:
        if self._gpu_required_by:
            require_a_gpu(self._planner, goals, outcome, self._gpu_required_by)
        return InstallPlan(goals, outcome, warnings_for(self._planner, goals, outcome))

    def _do_without_pytorchs_index(self) -> None:
        self._planner.unavailable.update(each for each in releases_of("torch") if each.is_from_pytorch)

    def _pass_over(self, plan: InstallPlan, why: str) -> None:
        releases = plan.outcome.proposal.releases
        if not releases:
            raise FlavormanError("unavailable", f"{why} Nothing was changed.")
        is_pytorchs = self._links is None and any(release.is_from_pytorch for release in releases)
        named = [each for each in releases if (each.is_from_pytorch if is_pytorchs else each.distribution in why)]
        release = (named or releases)[-1]
        if release.is_from_pytorch:
            self._do_without_pytorchs_index()
            rest = "Going on to the best from your own index."
        elif _UNREACHABLE.search(why):
            raise FlavormanError("unavailable", f"{release} cannot be had. {why} Nothing was changed.")
        else:
            rest = "Going on to the next best."
        self._planner.unavailable.add(release)
        self.warnings.append(FallbackWarning("release-skipped", f"{release} is passed over. {why} {rest}"))
        self._warn(self.warnings[-1])

    def _confirmed(self, plan: InstallPlan) -> InstallPlan:
        proposal = plan.outcome.proposal
        if not proposal.change.install:
            return plan
        read = self._read_from_pytorch(proposal.change)
        coming = self._resolve(proposal.change)
        for release in proposal.releases:
            version = coming.get(release.distribution, "")
            if "+" in version and not version.endswith(f"+{release.flavor}"):
                raise _CannotBeHad(f"The installer's settings lead to {release.distribution} {version} in its place.")
        # The installer has counted on these staying, and will install them again.
        expected = [each.distribution for each in proposal.arriving]
        again = [self._inventory.by_name[each.name] for each in expected if each.name in proposal.change.uninstall]
        coming = {each.name: each.version for each in again} | coming
        host = self._planner.targets[0].host
        arriving = facts_of_resolved(coming, read, expected, proposal.releases, self._inventory, host)
        try:
            outcome = confirmed(self._planner, plan.outcome, [goal.project for goal in plan.goals], arriving)
        except BrokenPromise as why:
            raise _CannotBeHad(str(why)) from None
        self._refuse_to_change_condas([*coming, *outcome.proposal.change.uninstall])
        return self._told(plan.goals, outcome)

    def _read_from_pytorch(self, change: Change) -> list[Distribution]:
        """What its wheels hold is known only from their makers' scripts, so their bytes are read."""
        installed = {each.pin for each in self._inventory}
        wanted = [each for each in change.install if commands.pytorch_pages([each]) and each not in installed]
        if not wanted:
            return []
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="flavorman-"))
        links = [word for page in commands.pytorch_pages(wanted) for word in ("--find-links", page)]
        options = ["--no-deps", "--no-index", "--only-binary=:all:", "--retries=1"]
        options.append(f"--timeout={settings.network_timeout():g}")
        pip = [sys.executable, "-m", "pip", "--python", self._environment.executable]
        self._tell(f"Downloading {words.join(wanted)} from PyTorch's index, to check it first.")
        _ask([*pip, "download", *options, "--dest", folder, *links, *wanted])
        try:
            read = [read_wheel(os.path.join(folder, name), self._inventory.site) for name in os.listdir(folder)]
        except FlavormanError as error:
            raise _CannotBeHad(error.message) from None
        self._links = [folder]
        return read

    def _resolve(self, change: Change) -> dict[str, str]:
        """Returns the version of each distribution that the installer would install."""
        (command,) = commands.steps_of(Change(install=change.install), self._installer, self._links)
        self._tell(f"Resolving {words.join(change.install)}.")
        if self._installer.is_uv:
            said = _ask([*command, "--dry-run", "--color=never"]).stderr
            listed = re.findall(r"(?m)^ \+ ([\w.-]+)(?:==(\S+))?", said)
        else:
            report = _ask([*command, "--dry-run", "--quiet", "--report", "-"]).stdout
            items = json.loads(report[report.index("{") :])["install"] if "{" in report else []
            listed = [(item["metadata"]["name"], item["metadata"]["version"]) for item in items]
        return {canonicalize_name(name): version for name, version in listed}

    def _refuse_to_change_condas(self, names: list[str]) -> None:
        by_name = self._inventory.by_name
        if of_conda := [name for name in dict.fromkeys(names) if name in by_name and by_name[name].is_condas]:
            message = f"This would change {words.join(of_conda)}, which conda installed. Nothing was changed."
            advice = "Update that with conda, or use a virtual environment."
            raise FlavormanError("managed-environment", f"{message} {advice}")


def _ask(command: Command) -> "subprocess.CompletedProcess[str]":
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise FlavormanError("system", f"Cannot start {command[0]}: {words.cause(error)}.") from None
    if not result.returncode:
        return result
    # uv draws a tree in front of its lines.
    lines = [re.sub(r"^[^ -~]+ ", "", line.strip()) for line in (result.stderr + result.stdout).splitlines()]
    telling = [line for line in lines if _UNREACHABLE.search(line)][-1:]
    telling += [line for line in lines if re.match("ERROR: (No match|Cannot|THESE)|The user requested", line)]
    said = " ".join(telling or filter(None, lines))
    raise _CannotBeHad(f"The installer says: {words.shortened(said, 500).rstrip('.')}.")


def _present(distribution: Distribution) -> set[str]:
    return {binary.path for binary in distribution.binaries if os.path.exists(binary.path)}


def _undoing(before: dict[Distribution, set[str]], now: Inventory) -> Change:
    """`before` has the binaries that each distribution had."""
    names = {old.name for old in before}
    added = [each for each in now if each.name not in names]
    overwritten = {binary.path for each in added for binary in each.binaries}

    def has_changed(old: Distribution) -> bool:
        is_replaced = old.name not in now.by_name or now.by_name[old.name].version != old.version
        return is_replaced or bool(before[old] & overwritten) or before[old] != _present(old)

    again = [f"{old.name} @ {old.archive_url}" if old.archive_url else old.pin for old in filter(has_changed, before)]
    return Change(uninstall=tuple(each.name for each in added), reinstall=tuple(again))
