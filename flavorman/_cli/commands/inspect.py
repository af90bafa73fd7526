"""`flavorman inspect` shows what a library, a wheel or an archive needs."""

import os
from argparse import Namespace

from flavorman._cli import screen
from flavorman._engines.publish.inspect import survey_with_modules
from flavorman._ground.accelerators import registry
from flavorman._ground.host.supported_cards import Support, supported_by


def run(arguments: Namespace) -> int:
    found = survey_with_modules(os.path.expanduser(arguments.file), tuple(arguments.ignore))
    supports = [each for code in found.gpu_code for each in supported_by(code, found.os, found.arch)]
    partly = [target for code in found.gpu_code for target in code.partial_code]
    if arguments.json:
        platform = {"os": found.os, "arch": found.arch, "os_version": found.os_version}
        needs = {"needs": found.needs, "glibc": found.glibc, "glibcxx": found.glibcxx}
        more = {
            "partly": partly,
            "executable_stack": found.executable_stack,
            "supports": [each._asdict() for each in supports],
        }
        screen.emit(platform | needs | registry.keys_of(found.requirements) | more)
        return 0
    screen.heading(os.path.basename(arguments.file))
    minimums = {"glibc": found.glibc, "GLIBCXX": found.glibcxx, "macOS": found.os_version}
    system = [
        f"{found.os} {found.arch}",
        *(f"{name} {version} or newer" for name, version in minimums.items() if version),
    ]
    rows = [("Runs on", ", ".join(system)), ("Needs", ", ".join(found.needs) or "nothing more")]
    for code in found.gpu_code:
        accelerator = registry.accelerator_of(code)
        rows.append((accelerator.title, code.toolkit or ("yes" if code.accelerator == "metal" else "cannot be told")))
        keys = accelerator.entries.keys_of(code)
        rows += [(key.upper(), " ".join(value) or "none") for key, value in keys.items() if isinstance(value, list)]
    if partly:
        rows.append(("Partly", f"{' '.join(partly)}: only some of its GPU code is built for these"))
    if found.executable_stack:
        rows.append(("Stack", "executable, which glibc refuses from 2.41"))
    if not found.gpu_code:
        rows.append(("GPU code", "none that flavorman can read; `flavorman check` also looks for signs of other APIs"))
    screen.fields(rows, indent=2)
    if supports:
        print()
        screen.table(("Supports", "Such as", "Oldest driver"), list(map(_row, supports)))
    return 0


def _row(support: Support) -> list[str]:
    cards = dict.fromkeys([*support.cards[:1], *support.cards[len(support.cards) // 2 :][:1], *support.cards[-1:]])
    compiled = ", which compiles it at first use" if support.jit else ""
    return [support.target, ", ".join(cards), f"{support.driver or 'not known'}{compiled}"]
