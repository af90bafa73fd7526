import os
import signal
import subprocess
import sys
from argparse import Namespace

from flavorman import _receipt
from flavorman._base import words
from flavorman._cli import screen
from flavorman._cli.commands.env import chosen_variables
from flavorman._opening import set_variables

_CANNOT_RUN, _NOT_FOUND = 126, 127  # as a shell has them


def run(arguments: Namespace) -> int:
    if not arguments.program or not arguments.program[0]:
        arguments.usage_error("give the program after --, as in: flavorman run mxnet -- python train.py")
    set_variables(chosen_variables(arguments))
    sys.stdout.flush()
    try:
        if sys.platform == "win32":
            program = subprocess.Popen(arguments.program)
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the console sends Ctrl-C to the program too
            return program.wait()
        # The program takes this process's place, so that signals and the exit status are its own.
        for descriptor in _receipt.leases.values():  # so that prune spares what the program uses
            os.set_inheritable(descriptor, True)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(arguments.program[0], arguments.program)
    except OSError as error:
        screen.complain("system", f"Cannot run {arguments.program[0]}: {words.cause(error)}.")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
