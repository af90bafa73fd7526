"""Runs `check_packages` when no receipt is valid: the caller's side, and the helper's job.

The caller imports this module in its own process, so it must import little.
"""

import os
import sys
from typing import Any, NamedTuple

from flavorman._ground import defer_forks
from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.host.process import this_process
from flavorman._ground.model.host import Host
from flavorman._ground.model.process import ProcessState
from flavorman._ground.starts import receipt_writer
from flavorman._ground.starts.helper import ask_helper, first_observations
from flavorman._ground.starts.messages import JobResult
from flavorman._ground.starts.portable_start import PortableStart

Answer = dict[str, list[Any]]  # plain data, which a receipt can store


class CheckJob(NamedTuple):
    """The helper's job of checking some packages."""

    names: tuple[Any, ...]
    hosts: list[Any]
    python: str | None
    is_callers_python: bool
    process: ProcessState

    def drivers_to_ask(self) -> None:
        return None

    def run(self, display: Display) -> JobResult[Answer]:
        from dataclasses import asdict, replace

        from flavorman._packages.check_anything import check_anything
        from flavorman._packages.facts import watching
        from flavorman._packages.facts.environment import environment_of
        from flavorman._packages.facts.targets import machines_named

        recorded.forbid_portable_receipt()
        environment = environment_of(self.python)
        if self.is_callers_python:
            environment = replace(environment, import_folders=self.process.import_folders)
        watching.watch_environment(environment, self.names, is_callers_python=self.is_callers_python)
        results = check_anything(
            self.names,
            environment,
            machines_named(self.hosts, self.process),
            display,
            python_was_named=not self.is_callers_python,
        )
        reports = [report for result in results for report in result.reports]
        warnings = [(each.code, each.message) for result in results for each in result.warnings]
        if warnings:  # Warnings are about passing states, such as an install that is running.
            recorded.forbid_receipt()
        if any(report.fix for report in reports):
            watching.watch_what_a_fix_depends_on(environment)
        return JobResult({"reports": list(map(asdict, reports)), "warnings": warnings})


def ask_for_a_check(names: tuple[Any, ...], hosts: list[Any], python: Any, portable_start: PortableStart) -> Answer:
    """Has a helper make the check, and writes a receipt for its answer."""
    if python is not None and not isinstance(python, str | os.PathLike):
        raise FlavormanError("bad-setting", f"python must be a path, not {python!r}.")
    for host in hosts:
        if host is not None and not isinstance(host, Host | str | os.PathLike):
            raise FlavormanError("bad-profile", f"A host is a Host, a path or a short form, not {host!r}.")
    own = None if getattr(sys, "frozen", False) else sys.executable or None
    seen = first_observations()
    with defer_forks:
        executable = own if python is None else os.fspath(python)
        job = CheckJob(names, hosts, executable, python is None, this_process(portable_start.view[1]))
    done = ask_helper(job, seen, answers=portable_start.hand_over(seen))
    receipt_writer.write(portable_start.keys, portable_start.view, done.answer, done.leases, done.observations)
    return done.answer
