"""Writes receipts, and keeps old ones from piling up. A failure here costs only the next start's speed."""

import logging
import marshal
import os
import re
import time
from contextlib import suppress
from typing import Any

from flavorman import _warm
from flavorman._loader.recipe import Grounds, Witness

_log = logging.getLogger("flavorman")

_NAME = re.compile(r"[0-9a-f]{16}(\.[0-9a-f]{8})?")
_MOST_FOR_A_NODE = 128
_DAY = 24 * 3600
_OLDEST = 30 * _DAY
_SWEPT = "swept"


def witness(path: str) -> Witness:
    """A folder's names are kept too, so that a log file written beside a script is no change."""
    return path, _warm.signature(path), _warm.names_in(path)


def write(key: bytes, content: Any, entries: list[tuple[str, bool]], grounds: Grounds) -> None:
    plain: Any = content, entries, grounds
    body = marshal.dumps(plain)
    folders = _warm.receipt_folders()
    for folder in folders:
        path = os.path.join(folder, key.hex())
        draft = f"{path}.{os.urandom(4).hex()}"
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            if not _warm.is_ours(os.lstat(folder)):
                continue
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(_warm.checksum(key + body) + body)
            os.replace(draft, path)
        except OSError as error:
            _log.debug("no receipt in %s: %s", folder, error)
            with suppress(OSError):
                os.remove(draft)
            continue
        trim(folder, _OLDEST, _MOST_FOR_A_NODE)
        if folder != folders[-1]:
            _sweep_daily(os.path.dirname(folder))
        return


def trim(folder: str, oldest: float, most: int) -> None:
    with suppress(OSError), os.scandir(folder) as listing:
        receipts = sorted(((e.stat().st_mtime, e.path) for e in listing if _NAME.fullmatch(e.name)), reverse=True)
        for rank, (written, path) in enumerate(receipts):
            if rank >= most or time.time() - written >= oldest:
                os.remove(path)


def sweep(receipts: str, oldest: float) -> None:
    """Clears old receipts of every node, those that are gone for good included."""
    with suppress(OSError):
        for name in os.listdir(receipts):
            if re.fullmatch(r"[0-9]+-\w*", name):
                trim(folder := os.path.join(receipts, name), oldest, _MOST_FOR_A_NODE)
                with suppress(OSError):
                    os.rmdir(folder)


def _sweep_daily(receipts: str) -> None:
    stamp = os.path.join(receipts, _SWEPT)
    with suppress(OSError):
        if not os.path.exists(stamp) or time.time() - os.path.getmtime(stamp) > _DAY:
            open(stamp, "wb").close()
            sweep(receipts, _OLDEST)
