"""Engine.call beside the same calls written by hand in cffi, on real XGBoost. Exits 1 above 3 times."""

import sys
import timeit

import numpy as np

import flavorman
from flavorman import OUT

xgb = flavorman.load("xgboost", flavor="cpu")
ffi, lib, labels = xgb.ffi, xgb.lib, np.zeros(4, np.float32)
data = xgb.call("XGDMatrixCreateFromMat", labels, 4, 1, np.nan, OUT)
booster = xgb.call("XGBoosterCreate", [data], 1, OUT)
name, value, field = "eta", "0.5", "label"


def rows_by_hand():
    rows = ffi.new("bst_ulong *")
    xgb.check(lib.XGDMatrixNumRow(data, rows))
    return rows[0]


PAIRS = {
    "one output": (lambda: xgb.call("XGDMatrixNumRow", data, OUT), rows_by_hand),
    "two texts": (
        lambda: xgb.call("XGBoosterSetParam", booster, name, value),
        lambda: xgb.check(lib.XGBoosterSetParam(booster, name.encode(), value.encode())),
    ),
    "an array": (
        lambda: xgb.call("XGDMatrixSetFloatInfo", data, field, labels, 4),
        lambda: xgb.check(lib.XGDMatrixSetFloatInfo(data, field.encode(), ffi.from_buffer("float[]", labels), 4)),
    ),
}

worst = 0
for title, pair in PAIRS.items():
    rounds = [[timeit.timeit(each, number=5000) / 5000 for each in pair] for _ in range(15)]
    ours, by_hand = map(min, zip(*rounds, strict=True))
    worst = max(worst, ours / by_hand)
    print(f"{title}: {ours * 1e6:.2f} us beside {by_hand * 1e6:.2f} us, {ours / by_hand:.1f} times")
sys.exit(worst > 3)
