"""`flavorman detect` describes this machine."""

from argparse import Namespace

import flavorman
from flavorman._cli import screen
from flavorman._cli.machine import machine_fields


def run(arguments: Namespace) -> int:
    host = flavorman.detect()
    if arguments.json:
        from flavorman._ground.host.profile import profile_of

        screen.emit(profile_of(host))
        return 0
    screen.heading(str(host))
    problems = [("Problem", f"[{problem.code}] {problem.message}") for problem in host.problems]
    screen.fields(machine_fields(host) + problems, indent=2)
    return 0
