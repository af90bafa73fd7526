"""One start of acme in a process of its own, and what kind of start it was."""

import itertools
import sys

START = """
import sys
events, children = set(), []
def watch(event, details):
    writes = event == "open" and details[2] & 3
    if writes or event.startswith(("subprocess", "socket", "os.fork", "os.posix_spawn", "os.mkdir", "os.rename")):
        events.add(event)
    if event == "os.posix_spawn":
        children.append(details[2]["_FLAVORMAN_CHILD"])
before = set(sys.modules)
sys.addaudithook(watch)
import flavorman
acme = flavorman.load("acme", declarations=sys.argv[1] if sys.argv[1:] else None)
assert flavorman.load("acme").lib.acme_check() == 0
outcome = acme.flavor, acme.version, acme.gpus, acme.devices, [warning.code for warning in acme.warnings]
print((sorted(events), children, sorted(set(sys.modules) - before), outcome))
"""

# A step after which /dev holds two of NVIDIA's nodes, and can be changed.
OWN_DEVICES = (
    "mount -t tmpfs none /mnt; touch /mnt/null /mnt/nvidia0 /mnt/nvidia1; mount --bind /dev/null /mnt/null; "
    "mount --rbind /mnt /dev"
)

_numbers = itertools.count()


class Start:
    def __init__(self, machine, *arguments, prefix=(), **variables):
        command = [*machine.prefix, *prefix, sys.executable, "-B", "-c", START, *arguments]
        self.events, self.children, self.modules, outcome = eval(machine.execute(*command, **variables).stdout)
        self.flavor, self.version, self.gpus, self.devices, self.warnings = outcome
        self.kind = kind_of(self.events, self.children)
        self.is_warm, self.is_cold = self.kind == "warm", self.kind == "cold"


def kind_of(events, children):
    return "cold" if "helper" in children else "portable" if events else "warm"


def on_a_new_node(unshare, *steps):
    """A prefix that gives a command a host name and mounts of its own, after these shell commands."""
    script = "; ".join([f"hostname node-{next(_numbers)}", *steps, 'exec "$@"'])
    return [*unshare, "--uts", "sh", "-ec", script, "-"]
