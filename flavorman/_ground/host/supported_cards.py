"""Lists the cards that some GPU code runs on, and the oldest driver that each card needs for it."""

from typing import NamedTuple

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.card_names import CARDS, ON_ARM
from flavorman._ground.accelerators.cuda import drivers, targets
from flavorman._ground.accelerators.cuda import rules as cuda_rules
from flavorman._ground.base.versions import newest, older
from flavorman._ground.model.fit import Coverage
from flavorman._ground.model.host import ApiDevice, Gpu, Host
from flavorman._ground.model.requirements import GpuCode


class Support(NamedTuple):
    """One target that the code runs on, with its well-known cards."""

    target: str
    cards: list[str]
    driver: str | None  # None where that is not known, or does not matter
    jit: bool  # the driver must compile the code first


def supported_by(code: GpuCode, os: str, arch: str) -> list[Support]:
    """Lists the targets that the code runs on. Code with no targets gives an empty list."""
    host = Host(os=os, arch=arch)
    if not code.targets:
        return []
    if code.accelerator == "cuda":
        return list(filter(None, (_nvidia_support(code, name, host) for name in CARDS if name.startswith("sm_"))))
    of_known_cards = [name for name in CARDS if name.startswith("gfx")]
    of_the_code = [each.partition(":")[0] for each in code.targets if "generic" not in each]
    names = dict.fromkeys(of_known_cards + of_the_code)
    rules = registry.accelerator_of(code).rules
    covered = [name for name in names if rules.coverage(code, ApiDevice(code.accelerator, 0, target=name), host).runs]
    return [Support(name, list(CARDS.get(name, ())), None, jit=False) for name in covered]


def _nvidia_support(code: GpuCode, target: str, host: Host) -> Support | None:
    capability = targets.parse(target).capability
    is_on_arm = host.arch == "aarch64"
    cards = [name for name in CARDS[target] if is_on_arm or not (name in ON_ARM or name.startswith("Jetson"))]
    coverage = cuda_rules.coverage(code, Gpu(0, "", target), host)
    if not cards or not coverage.runs:
        return None
    is_compiled = coverage is Coverage.COMPILED_BY_DRIVER
    for_the_code = cuda_rules.oldest_driver(code, host, to_compile_ptx=is_compiled)
    its_branch = for_the_code.partition(".")[0] if for_the_code else None
    if older(drivers.last_branch(capability), its_branch):
        return None  # no driver that can run the code still supports that card
    driver = None
    if for_the_code and capability not in targets.JETSON_CAPABILITIES:  # a Jetson comes with its own driver
        driver = newest(for_the_code, drivers.first_for(capability, host.os))
    return Support(target, cards, driver, is_compiled)
