"""Saves the files of receipts, and removes old ones.

Failures are ignored, since they only make a later start slower.
"""

import marshal
import os
import time

from flavorman._ground import receipts, stamping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ANY_NODE = "_any"  # names the folder that serves every node; no host name starts with an underscore

_MOST_IN_A_FOLDER = 128
_DAY = 24 * 3600
_OLDEST = 30 * _DAY
_SWEPT = "swept"
_DIGITS = frozenset("0123456789abcdef")


def save_in_first(folders: list[str], files_for: "Callable[[str], dict[bytes, Any]]") -> None:
    """Saves files in the first folder that can take them. Given a folder, `files_for` returns the values by name."""
    private = receipts.folders()[-1]
    for folder in folders:
        # A warm start cannot use platformdirs to find the cache. If platformdirs has put the cache elsewhere, no second
        # cache is made just for receipts.
        if folder != private and not os.path.isdir(os.path.dirname(os.path.dirname(folder))):
            continue
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            if not receipts.is_ours(os.lstat(folder)):
                continue
            for name, value in files_for(folder).items():
                _save(folder, name, value)
        except OSError:
            continue
        trim(folder, _OLDEST)
        if folder != private:
            _sweep_daily(os.path.dirname(folder))
        return


def _save(folder: str, name: bytes, value: "Any") -> None:
    body = marshal.dumps(value)
    path = os.path.join(folder, name.hex())
    draft = f"{path}.{os.urandom(4).hex()}"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(stamping.checksum(body, name) + body)
        os.replace(draft, path)
    except OSError:
        if os.path.exists(draft):
            os.remove(draft)
        raise


def trim(folder: str, oldest: float) -> None:
    """Removes a folder's receipts that are older than `oldest` seconds, and the oldest beyond a limit on number."""
    try:
        with os.scandir(folder) as listing:
            receipts = sorted([(e.stat().st_mtime, e.path) for e in listing if _is_a_receipt(e.name)], reverse=True)
        for rank, (written, path) in enumerate(receipts):
            if rank >= _MOST_IN_A_FOLDER or time.time() - written >= oldest:
                os.remove(path)
    except OSError:
        pass


def _is_a_receipt(name: str) -> bool:
    """Returns whether a file's name is that of a receipt, or of a receipt that is still being written."""
    parts = name.split(".")
    return [len(part) for part in parts] in ([16], [16, 8]) and _DIGITS.issuperset("".join(parts))


def sweep(receipts: str, oldest: float) -> None:
    """Removes the old receipts of every node, including nodes that no longer exist."""
    try:
        names = os.listdir(receipts)
    except OSError:
        return
    for name in names:
        user, dash, node = name.partition("-")
        if user.isdecimal() and dash and f"_{node}".isidentifier():
            trim(os.path.join(receipts, name), oldest)
            try:
                os.rmdir(os.path.join(receipts, name))
            except OSError:
                continue


def _sweep_daily(receipts: str) -> None:
    stamp = os.path.join(receipts, _SWEPT)
    try:
        if not os.path.exists(stamp) or time.time() - os.path.getmtime(stamp) > _DAY:
            open(stamp, "wb").close()
            sweep(receipts, _OLDEST)
    except OSError:
        pass
