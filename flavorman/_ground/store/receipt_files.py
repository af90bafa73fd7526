"""Saves the files of receipts, and keeps old ones from piling up. A failure here costs only a later start's speed."""

import marshal
import os
import time

from flavorman._ground import receipts, stamping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ANY_NODE = "_any"  # names the folder that serves every node; no host's name starts so

_MOST_IN_A_FOLDER = 128
_DAY = 24 * 3600
_OLDEST = 30 * _DAY
_SWEPT = "swept"
_DIGITS = frozenset("0123456789abcdef")


def save_in_first(folders: list[str], files_for: "Callable[[str], dict[bytes, Any]]") -> None:
    """Uses the first folder that will take them. `files_for` gives them by name, given that folder."""
    private = receipts.folders()[-1]
    for folder in folders:
        # A warm start cannot ask platformdirs. Where that puts the cache elsewhere, none is made for receipts alone.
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
    try:
        with os.scandir(folder) as listing:
            receipts = sorted([(e.stat().st_mtime, e.path) for e in listing if _is_a_receipt(e.name)], reverse=True)
        for rank, (written, path) in enumerate(receipts):
            if rank >= _MOST_IN_A_FOLDER or time.time() - written >= oldest:
                os.remove(path)
    except OSError:
        pass


def _is_a_receipt(name: str) -> bool:
    """Or the draft of one."""
    parts = name.split(".")
    return [len(part) for part in parts] in ([16], [16, 8]) and _DIGITS.issuperset("".join(parts))


def sweep(receipts: str, oldest: float) -> None:
    """Clears old receipts of every node, those that are gone for good included."""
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
