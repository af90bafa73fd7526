"""Shows an install's plan and progress, for `install` and `check --fix`."""

import sys
from argparse import Namespace
from typing import Any

from flavorman._cli import packages, screen
from flavorman._ground.base import stderr, words
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.model.host import all_devices, words_for
from flavorman._packages.facts.targets import Machines
from flavorman._packages.facts.users_environment import environment_for_a_command
from flavorman._packages.families.indexes import source_of
from flavorman._packages.install import Result
from flavorman._packages.model.change import name_in
from flavorman._packages.report import planned_as_json


class TerminalUser:
    """Shows the plan to the person who runs the command, and asks whether to go ahead."""

    def __init__(self, arguments: Namespace, machines: Machines) -> None:
        self._arguments, self._machines, self._warned = arguments, machines, set[FallbackWarning]()
        self.display = stderr.own_display()

    def show(self, result: Result) -> None:
        if not self._arguments.json:
            rows = [_row(each, names_hosts=len(self._machines) > 1) for each in planned_as_json(result.plan)]
            screen.table((), rows)
            _show_the_change(result)
            if None in self._machines and not all_devices(self._machines[None].host):
                advice = "To install for another machine, add --host, as in --host a100."
                screen.say(f"No GPU was found on this machine. {advice}", "  ")
        for warning in result.warnings:
            self.warn(warning)

    def agrees(self) -> bool:
        return is_agreed(self._arguments)

    def tell(self, text: str) -> None:
        tell(text)

    def warn(self, warning: FallbackWarning) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            screen.warn(warning.code, warning.message)

    def show_the_way_back(self, result: Result) -> None:
        for warning in result.warnings:  # the real files may have called for more
            self.warn(warning)
        if result.kept and not self._arguments.json:
            folder, size = result.kept
            print()
            if result.also_replaced:
                screen.say(f"The installer also had to move {words.join(result.also_replaced)}.")
            kept = (
                f"What was replaced ({words.size(size)}) is kept in {folder} until another install replaces a package. "
                if size
                else ""
            )
            screen.say(f"{kept}To undo this:")
            is_the_default = environment_for_a_command(None).prefix == result.environment.prefix
            python = [] if is_the_default else ["--python", self._arguments.python or result.environment.executable]
            screen.verbatim(packages.as_typed(["install", "--undo", *python]))


def is_agreed(arguments: Namespace) -> bool:
    if arguments.yes:
        return True
    sys.stdout.flush()
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        screen.say("Nothing was changed. There is no terminal to ask on, so add --yes to go ahead.", stream=sys.stderr)
        return False
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    screen.say("Nothing was changed.", stream=sys.stderr)
    return False


def tell(text: str) -> None:
    sys.stdout.flush()
    screen.say(text, "flavorman: ", stream=sys.stderr, hang=2)


def _show_the_change(result: Result) -> None:
    fix, outcome = result.fix, result.plan.outcome
    if not fix._is_flavorman_command:
        if fix.command:
            packages.show_fix(fix, "To install it:" if fix.steps else "It needs this in each shell:")
        else:
            is_in_view = any(target.cards for target in outcome.targets)
            why = "no release that flavorman knows would work better" if is_in_view else "it stays as it is"
            screen.say(f"That is installed already, and {why}.", "  ")
        return
    coming = set(map(name_in, fix.install))
    hooked = words.join(outcome.proposal.preloaded_by_hook) if outcome.proposal.preloaded_by_hook else ""
    indexes = [f"{source.index.title}, at {source.root}" for source in map(source_of, fix.install) if source]
    rows = {
        "Remove": ", ".join(name for name in fix.uninstall if name not in coming),
        "Install": ", ".join(dict.fromkeys(fix.install)),
        "From": "; ".join(dict.fromkeys(indexes)),
        "Add": hooked and f"an import hook that opens NVIDIA's libraries for {hooked}",
        "Download": packages.size_in_words(fix) if fix.install else "",
    }
    print()
    screen.fields([(label, text) for label, text in rows.items() if text], indent=2)
    if result.discarded_backup:
        screen.say(
            f"After this, the last install can no longer be undone: its copy in {result.discarded_backup} is deleted.",
            "  ",
        )
    if result.differences:
        screen.say(fix.note, "  ")
    for line in result.differences:
        screen.verbatim(line)


def _row(package: dict[str, Any], names_hosts: bool) -> list[str]:
    is_judged = package["devices"] or package["accelerator"] == "cpu"
    where = f"on {words_for(package['devices'], package['accelerator'])}" if is_judged else "not judged"
    return [
        package["name"],
        package["version"],
        package["flavor"],
        where + (f" ({package['host']})" if names_hosts else ""),
    ]
