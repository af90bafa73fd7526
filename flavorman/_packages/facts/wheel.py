"""Reads a wheel's facts, as they would be once it is installed."""

import os
import tempfile
from dataclasses import replace

from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.store.archives.selection import HEADER_PATTERNS, MemberFilter
from flavorman._ground.store.faults import Unavailable
from flavorman._packages.facts.binaries import with_binaries_read
from flavorman._packages.facts.metadata import binaries_under, distributions_in
from flavorman._packages.model.distribution import Distribution

_WORTH_UNPACKING = MemberFilter(
    keep=("*.so", "*.pyd", "*.dist-info/METADATA", "*.dist-info/RECORD", "*/version.py", "*.kpack"),
    ignore=HEADER_PATTERNS,
)


def read_wheel(path: str, site: str) -> Distribution:
    """Returns the facts that a wheel would have once installed in `site`.

    Its binaries are unpacked to a temporary folder, which is removed before this returns.
    """
    from flavorman._ground.store.archives.unpack import unpack

    try:
        with tempfile.TemporaryDirectory(prefix="flavorman-") as root:
            unpack(path, root, _WORTH_UNPACKING)
            found = distributions_in(root)
            if not found:
                raise FlavormanError("bad-binary", f"{path} is not a wheel: it has no .dist-info folder.")
            in_record = {binary.inner: binary for binary in found[0].binaries}
            binaries = tuple(in_record.get(each.inner, each) for each in binaries_under(root, os.curdir))
            return with_binaries_read(replace(found[0], binaries=binaries), is_named=True).moved_to(site)
    except Unavailable as fault:
        raise FlavormanError("bad-binary", f"Cannot read {path}: {fault}.") from None
    except OSError as error:
        message = f"Cannot unpack {path} to a temporary folder: {error.strerror}. Set TMPDIR to another."
        raise FlavormanError("bad-binary", message) from None
