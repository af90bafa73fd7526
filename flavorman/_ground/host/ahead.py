"""Sets detection's children going before the rest of flavorman is imported. A driver's answer can take seconds."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from flavorman._ground.accelerators.cuda import places
from flavorman._ground.accelerators.cuda.probe import question_to
from flavorman._ground.accelerators.vulkan import probe_request as vulkan
from flavorman._ground.base import probes, recorded
from flavorman._ground.base.children.spawn import PrestartedChild
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.system import system

if TYPE_CHECKING:
    from flavorman._ground.stamping import ProbeRequest


def _to_cuda(python_prefix: str) -> "ProbeRequest":
    recorded.watch(places.WATCHES["linux"])
    return question_to(places.LINUX_DRIVER, [places.LINUX_NVML])


def _to_vulkan(python_prefix: str) -> "ProbeRequest | None":
    recorded.watch(vulkan.watches("linux"))
    return vulkan.on_linux(python_prefix)


# On Linux, the first question to each slow driver is known with next to no look at the machine.
FIRST_QUESTIONS: "dict[str, Callable[[str], ProbeRequest | None]]" = {"cuda": _to_cuda, "vulkan": _to_vulkan}


@contextmanager
def detecting_ahead(accelerators: Collection[str], python_prefix: str) -> Iterator[None]:
    """A detection inside this finds its children at work."""
    try:
        for name in accelerators if system.NAME == "linux" else ():
            with suppress(FlavormanError, OSError):  # the detection will meet it too, and tell it
                question = FIRST_QUESTIONS[name](python_prefix)
                if question and question not in probes.handed_over:
                    probes.ahead[question] = probes.RunningProbe(question)
        with PrestartedChild("flavorman._ground.host.locate_child"):
            yield
    finally:
        while probes.ahead:
            probes.ahead.popitem()[1].end()
