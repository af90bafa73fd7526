"""Test a framework's GPU path on a machine with no GPU."""

import os
import sys

from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.host.profile import host_from
from flavorman._ground.model.host import Host
from flavorman.testing._driver import build_driver

__all__ = ["simulated_gpu"]


def simulated_gpu(host: Host | str | os.PathLike[str], folder: str | os.PathLike[str]) -> dict[str, str]:
    """Builds a simulated NVIDIA driver, and returns the variables under which a child process sees that machine.

    The driver answers what flavorman and engines ask at start-up, so real GPU builds are chosen and loaded. It runs
    no kernel.

    Args:
        host: A short form such as "cu124/sm_80" or "a100", a saved profile, or a Host. "cpu" hides this machine's GPUs.
        folder: Where the driver is put. It is made if need be.

    Raises:
        FlavormanError: `system` with no C compiler, or anywhere but on Linux; `bad-profile` for a host that is wrong,
            or has only other vendors' GPUs.
    """
    machine = host_from(host)
    if not machine.gpus and not machine.devices:
        return {"CUDA_VISIBLE_DEVICES": "-1", "ROCR_VISIBLE_DEVICES": "-1", "GGML_VK_VISIBLE_DEVICES": ""}
    if not (machine.gpus and machine.driver and machine.driver.cuda):
        raise FlavormanError("bad-profile", f"Only NVIDIA's driver is simulated, and {machine} does not have it.")
    if sys.platform != "linux":
        raise FlavormanError("system", "The simulated driver works only on Linux.")
    place = os.path.abspath(folder)
    if ":" in place or ";" in place:
        raise FlavormanError("bad-setting", f"LD_LIBRARY_PATH cannot hold {place}; give a folder with no : or ; in it.")
    build_driver(place, str(machine), machine.driver.version)
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [place, os.environ.get("LD_LIBRARY_PATH")])),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(machine.gpus)))),
    }
