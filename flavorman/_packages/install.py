"""Carries out a plan: proves that it can be had, then has pip or uv make the change."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack

from packaging.utils import canonicalize_name

from flavorman._ground.base import settings, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._packages import commands, replacement
from flavorman._packages.change import Change, Effect, name_in
from flavorman._packages.check import Checker
from flavorman._packages.commands import Command
from flavorman._packages.distribution import Distribution
from flavorman._packages.inventory import Inventory
from flavorman._packages.paths import package_in_wheel
from flavorman._packages.plan import Plan, Planner

_MOST_ATTEMPTS = 5
_UNREACHABLE = re.compile(r"connection broken by|Failed to fetch|error sending request|ReadTimeoutError|No space left")


class _CannotBeHad(Exception):
    """Its text is a sentence."""


class Installation:
    def __init__(
        self,
        planner: Planner,
        checker: Checker,
        cleanup: ExitStack,
        tell: Callable[[str], None],
        warn: Callable[[FallbackWarning], None],
    ) -> None:
        self._planner, self._checker, self._tell, self._cleanup = planner, checker, tell, cleanup
        self._warn = warn
        self._inventory, self._environment = checker.inventory, checker.inventory.environment
        self._installer = commands.installer_for(self._environment)
        self._links: list[str] | None = None  # the folder of wheels from PyTorch's index, once they are checked
        self.warnings: list[FallbackWarning] = []

    def prepare(self, plan: Plan) -> Plan:
        """Returns the best plan that the indexes can meet. Nothing in the environment is changed."""
        for _ in range(_MOST_ATTEMPTS):
            self._links = None
            try:
                self._fetch_from_pytorch(plan)
                return self._resolved(plan) if plan.change.install else plan
            except _CannotBeHad as why:
                self._pass_over(plan, str(why))
            plan = self._planner.plan()
        raise FlavormanError(
            "unavailable", f"None of {_MOST_ATTEMPTS} releases that fit can be had. Nothing was changed."
        )

    def carry_out(self, change: Change) -> None:
        before = {each: (each.as_it_was_installed, _present(each)) for each in self._inventory}
        try:
            for step in commands.steps_of(change, self._installer, self._links):
                self._tell(commands.for_a_shell(step))
                # Standard output is for flavorman's own result.
                if status := subprocess.run(step, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
                    raise FlavormanError("install-failed", f"The installer ended with status {status}.")
        except (FlavormanError, OSError, KeyboardInterrupt) as error:
            cause = "The install was interrupted." if isinstance(error, KeyboardInterrupt) else words.cause(error)
            undo = commands.command_for(_undoing(before, Inventory(self._environment)), self._environment)
            failure = FlavormanError(
                "install-failed", f"{cause} {'To restore what was there, run:' if undo else 'Nothing was changed.'}"
            )
            failure._details = {"restore": undo} if undo else {}
            raise failure from None

    def _pass_over(self, plan: Plan, why: str) -> None:
        releases = [choice.release for choice in plan.choices.values()]
        is_pytorchs = self._links is None and any(release.is_from_pytorch for release in releases)
        named = [each for each in releases if (each.is_from_pytorch if is_pytorchs else each.distribution in why)]
        release = (named or releases)[-1]
        if release.is_from_pytorch:
            self._planner.may_use_pytorchs_index = False
            rest = "Going on to the best from your own index."
        elif _UNREACHABLE.search(why):
            raise FlavormanError("unavailable", f"{release} cannot be had. {why} Nothing was changed.")
        else:
            rest = "Going on to the next best."
        self._planner.passed_over.add(release)
        self.warnings.append(FallbackWarning("release-skipped", f"{release} is passed over. {why} {rest}"))
        self._warn(self.warnings[-1])

    def _fetch_from_pytorch(self, plan: Plan) -> None:
        """What its wheels hold is known only from their makers' scripts, so their bytes are checked."""
        choice = plan.choices.get("torch")
        if not choice or not choice.release.is_from_pytorch:
            return
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="flavorman-"))
        wanted = [each for each in plan.change.install if commands.pytorch_pages([each])]
        links = [word for page in commands.pytorch_pages(wanted) for word in ("--find-links", page)]
        options = [
            "--no-deps",
            "--no-index",
            "--only-binary=:all:",
            "--retries=1",
            f"--timeout={settings.network_timeout():g}",
        ]
        pip = [sys.executable, "-m", "pip", "--python", self._environment.executable]
        self._tell(f"Downloading {words.join(wanted)} from PyTorch's index, to check it first.")
        _ask([*pip, "download", *options, "--dest", folder, *links, *wanted])

        wheel = next(name for name in os.listdir(folder) if name.startswith("torch-"))
        try:
            with ExitStack() as unpacked:
                audit = self._checker.auditor.audit_wheel(
                    package_in_wheel(os.path.join(folder, wheel), self._environment, unpacked)
                )
        except FlavormanError as error:
            raise _CannotBeHad(error.message) from None
        faults = [fault.message for fault in audit.faults if fault.wants_another_release and fault.code != "cpu-build"]
        is_damaged = any(fault.effect is Effect.DAMAGED and fault.wants_another_release for fault in audit.faults)
        if is_damaged or not set(choice.devices) <= set(audit.covered):
            raise _CannotBeHad(f"Its wheel does not fit this machine. {' '.join(faults) or 'It has no GPU code.'}")
        self._links = [folder]

    def _resolved(self, plan: Plan) -> Plan:
        """Adds what only the installer's resolution shows to collide."""
        (command,) = commands.steps_of(Change(install=plan.change.install), self._installer, self._links)
        self._tell(f"Resolving {words.join(plan.change.install)}.")
        if self._installer.is_uv:
            listed = re.findall(
                r"(?m)^ \+ ([\w.-]+)(?:==(\S+))?", _ask([*command, "--dry-run", "--color=never"]).stderr
            )
        else:
            report = _ask([*command, "--dry-run", "--quiet", "--report", "-"]).stdout
            items = json.loads(report[report.index("{") :])["install"] if "{" in report else []
            listed = [(item["metadata"]["name"], item["metadata"]["version"]) for item in items]
        coming: dict[str, str] = {canonicalize_name(name): version for name, version in listed}

        for release in (choice.release for choice in plan.choices.values()):
            version = coming.get(release.distribution, "")
            if "+" in version and not release.is_from_pytorch and not version.endswith(f"+{release.flavor}"):
                raise _CannotBeHad(f"The installer's settings lead to {release.distribution} {version} in its place.")
        by_name = self._inventory.by_name
        colliding = [
            name
            for name in replacement.colliding(coming, self._inventory)
            if name not in map(name_in, plan.change.reinstall)
        ]
        if of_conda := [name for name in [*coming, *colliding] if name in by_name and by_name[name].is_condas]:
            message = f"This would change {words.join(of_conda)}, which conda installed. Nothing was changed."
            raise FlavormanError(
                "managed-environment", f"{message} Update that with conda, or use a virtual environment."
            )
        plan.change = replacement.with_sharers(
            plan.change | Change(uninstall=tuple(colliding)), self._inventory, coming
        )
        return plan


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


def _undoing(before: dict[Distribution, tuple[str, set[str]]], now: Inventory) -> Change:
    """`before` has each distribution's requirement, and the binaries that it had."""
    added = [each for each in now if each.name not in {old.name for old in before}]
    overwritten = {binary.path for each in added for binary in each.binaries}
    changed = [
        requirement
        for old, (requirement, had) in before.items()
        if old.name not in now.by_name
        or now.by_name[old.name].version != old.version
        or had & overwritten
        or had != _present(old)
    ]
    return Change(uninstall=tuple(each.name for each in added), reinstall=tuple(changed))
