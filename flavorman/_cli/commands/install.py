import sys
from argparse import Namespace
from contextlib import ExitStack
from typing import Any

from flavorman._cli import packages, screen
from flavorman._ground.accelerators import registry
from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.model.reasons import coded_as_json
from flavorman._packages import commands, torch_family
from flavorman._packages.check import Checker, detection_for
from flavorman._packages.environment import environment_of
from flavorman._packages.install import Installation
from flavorman._packages.plan import Plan, Planner, Wanted, wanted_from
from flavorman._packages.report import as_json, fix_as_json, fix_of


def run(arguments: Namespace) -> int:
    wanted, environment = wanted_from(arguments.packages), environment_of(arguments.python)
    detection, is_here = detection_for(arguments.host), arguments.host is None
    checker = Checker(environment, detection, is_here)
    planner = Planner(wanted, checker)
    plan = planner.plan()
    document = _announce(plan, wanted, checker, arguments)
    packages.point_to_another_python(arguments)
    manager = commands.manager_of(plan.change, checker.inventory, plan.choices.values())
    if manager and not arguments.dry_run:
        error = FlavormanError("managed-environment", f"{manager.why} Nothing was changed; the fix says what to run.")
        error._details = document
        raise error
    if not plan.choices or arguments.dry_run or not _is_agreed(arguments):
        if arguments.json:
            screen.emit(document)
        return 0

    with ExitStack() as cleanup:
        installation = Installation(planner, checker, cleanup, _tell, _warn)
        try:
            prepared = installation.prepare(plan)
            if prepared.choices != plan.choices:
                document = _announce(prepared, wanted, checker, arguments)
                if prepared.choices and not _is_agreed(arguments):
                    return 0
            document = _document(prepared, wanted, checker)
            installation.carry_out(prepared.change)
        except FlavormanError as error:
            error._details = document | error._details
            raise
        finally:
            document["warnings"][:0] = map(coded_as_json, installation.warnings)
    return _check_again(Checker(environment, detection, is_here), checker, document, arguments)


def _announce(plan: Plan, wanted: Wanted, checker: Checker, arguments: Namespace) -> dict[str, Any]:
    document = _document(plan, wanted, checker)
    if not arguments.json:
        screen.heading(f"{checker.host}, Python {checker.inventory.environment.short_version}")
        rows = [
            (each["name"], each["version"], each["flavor"], f"on {screen.on_gpus(each['gpus'])}")
            for each in document["packages"]
        ]
        screen.table((), rows)
        if plan.choices:
            packages.show_fix(fix_of(plan.change, checker.inventory, [*plan.choices.values()], False), "To install it:")
        else:
            screen.say("That is installed already, and works.", "  ")
        if not checker.auditor.devices and not arguments.host:
            screen.say(
                "This machine shows no GPU. To install for another, give --host, as in --host cu124/sm_80.", "  "
            )
    for code, message in ((each["code"], each["message"]) for each in document["warnings"]):
        screen.warn(code, message)
    return document


def _document(plan: Plan, wanted: Wanted, checker: Checker) -> dict[str, Any]:
    listed = {}
    for name, choice in plan.choices.items():
        listed[name] = str(choice.release.version), choice.release.flavor, choice.devices
    for name, audit in plan.kept.items():
        flavor = registry.accelerator_of(audit.code).entries.flavor_name(audit.code) if audit.code else "cpu"
        listed[name] = audit.package.version.partition("+")[0], flavor, audit.devices
    for name in torch_family.COMPANIONS if "torch" in listed else ():
        installed = checker.inventory.by_name.get(name)
        if name in wanted.companions or installed:
            coming = (
                torch_family.companion_versions(listed["torch"][0]).get(name, "") if "torch" in plan.choices else ""
            )
            listed[name] = coming or (installed.version.partition("+")[0] if installed else ""), *listed["torch"][1:]
    warnings = plan.warnings + [
        FallbackWarning(
            "needs-preload",
            f'{name} does not find its CUDA libraries by itself. Call flavorman.preload("{name}") before the import, '
            f"or start the program with `flavorman run --package {name} -- COMMAND`.",
        )
        for name in plan.change.preload
    ]
    return {
        "packages": [
            {"name": name, "version": version, "flavor": flavor, "gpus": [device.index for device in devices]}
            for name, (version, flavor, devices) in listed.items()
        ],
        "fix": fix_as_json(fix_of(plan.change, checker.inventory, [*plan.choices.values()], False)),
        "warnings": [coded_as_json(warning) for warning in warnings],
    }


def _is_agreed(arguments: Namespace) -> bool:
    if arguments.yes:
        return True
    sys.stdout.flush()
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        screen.say("Nothing was changed. To go ahead with no terminal, give --yes.", stream=sys.stderr)
        return False
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _check_again(after: Checker, before: Checker, document: dict[str, Any], arguments: Namespace) -> int:
    """What was broken before, and was not asked for, is no failure of this install."""
    asked = {each["name"] for each in document["packages"]}
    was_broken = {audit.package.name for audit in before.everything if audit.verdict == "broken"}
    audits = [
        each
        for each in after.everything
        if each.package.project.name in asked or (each.verdict == "broken" and each.package.name not in was_broken)
    ]
    reports = [after.report(audit) for audit in audits]
    document["checked"] = [as_json(report) for report in reports]
    if not arguments.json:
        print()
        screen.heading(f"Installed: {packages.summary_of(reports)[0]}", packages.summary_of(reports)[1])
        packages.show_table(reports)
        packages.show_causes(reports)
    # One that gets its libraries from flavorman's cache lacks them until it is preloaded.
    broken = [
        each.name
        for each in reports
        if each.verdict == "broken" and not (each.fix and each.fix.preload and not each.fix.install)
    ]
    if broken:
        error = FlavormanError("install-failed", f"The installer succeeded, but {words.join(broken)} cannot be used.")
        error._details = document
        raise error
    if arguments.json:
        screen.emit(document)
    return 0


def _tell(text: str) -> None:
    sys.stdout.flush()
    screen.say(text, "flavorman: ", stream=sys.stderr, hang=2)


def _warn(warning: FallbackWarning) -> None:
    screen.warn(warning.code, warning.message)
