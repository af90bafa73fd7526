"""Starts detection's child processes before the rest of flavorman is imported, since a driver can take seconds."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from flavorman._ground.accelerators.cuda import places
from flavorman._ground.accelerators.cuda.probe import request_for
from flavorman._ground.accelerators.vulkan import probe_request as vulkan
from flavorman._ground.base import probes, recorded
from flavorman._ground.base.children.spawn import PrestartedChild
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.system import system

if TYPE_CHECKING:
    from flavorman._ground.stamping import ProbeRequest


def _cuda_request(python_prefix: str) -> "ProbeRequest":
    recorded.watch(places.WATCHES["linux"])
    return request_for(places.LINUX_DRIVER, [places.LINUX_NVML])


def _vulkan_request(python_prefix: str) -> "ProbeRequest | None":
    recorded.watch(vulkan.watches("linux"))
    return vulkan.on_linux(python_prefix)


# On Linux, the first probe request for each slow driver can be built with almost no reads of the machine.
FIRST_PROBE_REQUESTS: "dict[str, Callable[[str], ProbeRequest | None]]" = {
    "cuda": _cuda_request,
    "vulkan": _vulkan_request,
}


@contextmanager
def detecting_ahead(accelerators: Collection[str], python_prefix: str) -> Iterator[None]:
    """Starts the probes early. A detection inside this context manager then finds its children already running."""
    try:
        for name in accelerators if system.NAME == "linux" else ():
            with suppress(FlavormanError, OSError):  # the detection will get the same error, and report it
                request = FIRST_PROBE_REQUESTS[name](python_prefix)
                if request and request not in probes.handed_over:
                    probes.ahead[request] = probes.RunningProbe(request)
        with PrestartedChild("flavorman._ground.host.locate_child"):
            yield
    finally:
        while probes.ahead:
            _, running = probes.ahead.popitem()
            running.end()
