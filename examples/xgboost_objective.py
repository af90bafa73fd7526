"""Trains with an objective of its own: the pseudo-Huber loss, which an outlier cannot drag far."""

import json

import numpy as np

import flavorman
from flavorman import OUT

xgb = flavorman.load("xgboost", version=">=2.1")
rows = np.array([(a, b) for a in range(4) for b in range(4)] * 8, np.float32)
labels = rows[:, 0] + rows[:, 1] / 4
labels[0] = 1000

data = xgb.call("XGDMatrixCreateFromMat", rows, *rows.shape, np.nan, OUT)
booster = xgb.call("XGBoosterCreate", [data], 1, OUT)
for name, value in {"base_score": "0", "eta": "0.5", "lambda": "0", "min_child_weight": "0"}.items():
    xgb.call("XGBoosterSetParam", booster, name, value)


def predict():
    count, values = xgb.call("XGBoosterPredict", booster, data, 0, 0, 0, OUT, OUT)
    return np.frombuffer(xgb.ffi.buffer(values, count * 4), np.float32).copy()


for round_number in range(100):
    error = (predict() - labels)[:, None]
    gradient, hessian = error / np.sqrt(1 + error**2), np.ones_like(error)
    interfaces = [json.dumps(array.__array_interface__) for array in (gradient, hessian)]
    xgb.call("XGBoosterTrainOneIter", booster, data, round_number, *interfaces)

print(f"xgboost {xgb.version} {xgb.flavor}:", [round(float(value), 1) for value in predict()[[0, 6, 12]]])
xgb.call("XGBoosterFree", booster)
xgb.call("XGDMatrixFree", data)
