"""Trains, saves, reloads and predicts through XGBoost's C API. The model learns y = 10 * a + b."""

import sys

import flavorman

xgb = flavorman.load("xgboost", version=">=2")
ffi, lib = xgb.ffi, xgb.lib
device = f"cuda:{xgb.gpus[0]}" if xgb.gpus and "--cpu" not in sys.argv else "cpu"


def dataset(rows):
    handle = ffi.new("DMatrixHandle *")
    values = [value for row in rows for value in row]
    xgb.check(lib.XGDMatrixCreateFromMat(values, len(rows), len(rows[0]), float("nan"), handle))
    return ffi.gc(handle[0], lib.XGDMatrixFree)


def new_booster():
    handle = ffi.new("BoosterHandle *")
    xgb.check(lib.XGBoosterCreate(ffi.NULL, 0, handle))
    return ffi.gc(handle[0], lib.XGBoosterFree)


rows = [(a, b) for a in range(4) for b in range(4)]
training = dataset(rows)
xgb.check(lib.XGDMatrixSetFloatInfo(training, b"label", [10 * a + b for a, b in rows], len(rows)))

booster = new_booster()
for name, value in {"device": device, "eta": "0.5", "lambda": "0", "num_feature": "2"}.items():
    xgb.check(lib.XGBoosterSetParam(booster, name.encode(), value.encode()))
for round_number in range(30):
    xgb.check(lib.XGBoosterUpdateOneIter(booster, round_number, training))

size, model = ffi.new("bst_ulong *"), ffi.new("const char **")
xgb.check(lib.XGBoosterSaveModelToBuffer(booster, b'{"format": "ubj"}', size, model))
reloaded = new_booster()
xgb.check(lib.XGBoosterLoadModelFromBuffer(reloaded, model[0], size[0]))

questions, answers = dataset([(0, 1), (2, 0), (3, 3)]), ffi.new("const float **")
xgb.check(lib.XGBoosterPredict(reloaded, questions, 0, 0, 0, size, answers))
print(f"xgboost {xgb.version} {xgb.flavor}:", [round(answers[0][i], 2) for i in range(size[0])])
