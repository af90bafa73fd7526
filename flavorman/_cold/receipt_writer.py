"""Writes receipts, and keeps old ones from piling up. A failure here costs only the next start's speed."""

import marshal
import os
import re
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from flavorman import _receipt, _stamps
from flavorman._base.recorded import Observations
from flavorman._model.plan import Lease

if TYPE_CHECKING:
    from flavorman._stamps import ProcessView

_NAME = re.compile(r"[0-9a-f]{16}(\.[0-9a-f]{8})?")
_MOST_FOR_A_NODE = 128
_DAY = 24 * 3600
_OLDEST = 30 * _DAY
_SWEPT = "swept"


def write(key: bytes, process: "ProcessView", content: object, leases: list[Lease], seen: Observations) -> None:
    has_hardware_changed = any(_stamps.hardware_state(watches) != state for watches, state in seen.hardware)
    if not seen.is_lasting or has_hardware_changed:
        return
    written: _receipt.Receipt = {
        "content": content,
        "leases": leases,
        "watches": _stamps.by_kind(seen.watches),
        "stamps": seen.stamps,
        "folders": seen.folders,
        "listings": marshal.dumps(seen.listings),
        "mapped": set(process[1]),
        "not_loaded": seen.not_loaded,
        "time_asleep": seen.time_asleep,
    }
    *in_cache, private = _receipt.folders()
    # A warm start cannot ask platformdirs. Where that puts the cache elsewhere, no folder is made for receipts alone.
    in_cache = [folder for folder in in_cache if os.path.isdir(os.path.dirname(os.path.dirname(folder)))]
    for folder in [*in_cache, private]:
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            if not _receipt.is_ours(os.lstat(folder)):
                continue
            # The index only grows, so that the receipts of other kinds of process can still be found.
            index = _receipt.read(folder, key) or {}
            watches = _stamps.by_kind(seen.watches | {(kind, name) for kind in index for name in index[kind]})
            _save(folder, _receipt.name_for(key, watches, process), written)
            _save(folder, key, watches)
        except OSError:
            continue
        trim(folder, _OLDEST, _MOST_FOR_A_NODE)
        if folder != private:
            _sweep_daily(os.path.dirname(folder))
        return


def _save(folder: str, name: bytes, value: Any) -> None:
    body = marshal.dumps(value)
    path = os.path.join(folder, name.hex())
    draft = f"{path}.{os.urandom(4).hex()}"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_stamps.checksum(name + body) + body)
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.remove(draft)
        raise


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
                folder = os.path.join(receipts, name)
                trim(folder, oldest, _MOST_FOR_A_NODE)
                with suppress(OSError):
                    os.rmdir(folder)


def _sweep_daily(receipts: str) -> None:
    stamp = os.path.join(receipts, _SWEPT)
    with suppress(OSError):
        if not os.path.exists(stamp) or time.time() - os.path.getmtime(stamp) > _DAY:
            open(stamp, "wb").close()
            sweep(receipts, _OLDEST)
