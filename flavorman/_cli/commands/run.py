"""`flavorman run` runs a program with the variables that `flavorman env` prints."""

import errno
import os
import signal
import subprocess
import sys
from argparse import Namespace

from flavorman._cli import screen
from flavorman._cli.commands.env import Handover, handover_for
from flavorman._ground import receipts, set_variables
from flavorman._ground.base import words
from flavorman._ground.store.archives.selection import matches
from flavorman._ground.system import system

_CANNOT_RUN, _NOT_FOUND = 126, 127  # as a shell has them
_SET_BY_PYTHON = "LC_CTYPE"  # in place of the C locale


def run(arguments: Namespace) -> int:
    if not arguments.program or not arguments.program[0]:
        arguments.usage_error("give the program after --, as in: flavorman run mxnet -- python train.py")
    handover = handover_for(arguments)
    if sys.platform == "linux":
        set_variables({_SET_BY_PYTHON: system.variables_at_start((_SET_BY_PYTHON,)).get(_SET_BY_PYTHON)})
    set_variables(handover.variables)
    sys.stdout.flush()
    try:
        program = _program_named(arguments.program[0], handover)
        if sys.platform == "win32":
            process = subprocess.Popen([program, *arguments.program[1:]])
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the console sends Ctrl-C to the program too
            return process.wait()
        # The program takes this process's place, so that signals and the exit status are its own.
        for descriptor in receipts.leases.values():  # so that prune spares what the program uses
            os.set_inheritable(descriptor, True)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(program, arguments.program)
    except OSError as error:
        screen.complain("system", f"Cannot run {arguments.program[0]}: {words.cause(error)}.")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN


def _program_named(name: str, handover: Handover) -> str:
    """Returns the path of the engine's own program, since a search of PATH would go on to another if that failed."""
    own = {os.path.basename(path).removesuffix(".exe"): path for path in handover.programs}
    if path := own.get(name.removesuffix(".exe")):
        return path
    patterns = tuple(pattern for pattern in handover.program_patterns if not pattern.startswith("*"))
    if os.sep not in name and matches(name, patterns):
        raise FileNotFoundError(
            errno.ENOENT, "this build has no such program. To start a program from elsewhere, give its path"
        )
    return name
