"""Packages that are named by a path: a wheel, a folder or a library."""

import os
import tempfile
from contextlib import ExitStack

from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.binary.library import read_library
from flavorman._ground.store.archives.selection import HEADER_PATTERNS, Selection
from flavorman._ground.store.faults import Unavailable
from flavorman._packages.distribution import Binary, Distribution, binaries_under
from flavorman._packages.environment import Environment
from flavorman._packages.inventory import Inventory, distributions_in
from flavorman._packages.package import Package

_FROM_A_WHEEL = Selection(
    keep=("*.so", "*.pyd", "*.dist-info/METADATA", "*.dist-info/RECORD", "torch*/version.py"), ignore=HEADER_PATTERNS
)


def package_in_wheel(path: str, environment: Environment, cleanup: ExitStack) -> Package:
    """Unpacks its binaries to a folder that lasts as long as `cleanup`."""
    from flavorman._ground.store.archives.unpack import unpack

    try:
        root = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="flavorman-"))
        unpack(path, root, _FROM_A_WHEEL)
    except Unavailable as fault:
        raise FlavormanError("bad-binary", f"Cannot read {path}: {fault}.") from None
    except OSError as error:
        message = f"Cannot unpack {path} to a temporary folder: {error.strerror}. Set TMPDIR to another."
        raise FlavormanError("bad-binary", message) from None
    found = distributions_in(root)
    if not found:
        raise FlavormanError("bad-binary", f"{path} is no wheel: it has no .dist-info folder.")
    files = [binary._replace(inner=os.path.normpath(binary.inner)) for binary in binaries_under(root, os.curdir)]
    return Package(found[0], Inventory(environment, [root]), files)


def packages_at(path: str, environment: Environment) -> list[Package]:
    """A folder is an import folder, the folder of an installed package, or any folder of libraries."""
    parent, name = os.path.split(path)
    if os.path.isdir(path) and (found := distributions_in(path)):
        inventory = Inventory(environment, [path])
        return [Package(inventory.by_name[each.name], inventory) for each in found]
    inventory = Inventory(environment, [parent])
    if os.path.isdir(path):
        files = list(binaries_under(parent, name))
        if owners := [owner for binary in files for owner, _ in inventory.owners_of(binary.path)]:
            return [Package(inventory.by_name[owners[0].name], inventory)]
    else:
        read_library(path)  # so that a file of another kind is an error
        files = [Binary(path, name)]
    stand_in = Distribution(parent, f"{name}.dist-info")
    stand_in.name, stand_in.version = name, "unknown"
    return [Package(stand_in, inventory, files)]
