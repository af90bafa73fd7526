"""Trains LightGBM on a straight line, on a GPU where there is one."""

import flavorman

lightgbm = flavorman.load("lightgbm")
ffi, lib, check = lightgbm.ffi, lightgbm.lib, lightgbm.check
FLOAT32 = lib.C_API_DTYPE_FLOAT32

device = f"device_type=cuda gpu_device_id={lightgbm.gpus[0]}" if lightgbm.gpus else ""
settings = f"verbosity=-1 min_data_in_leaf=2 {device}".encode()
inputs, labels = ffi.new("float[]", list(range(100))), ffi.new("float[]", list(range(0, 200, 2)))
data, booster = ffi.new("DatasetHandle *"), ffi.new("BoosterHandle *")
check(lib.LGBM_DatasetCreateFromMat(inputs, FLOAT32, 100, 1, 1, settings, ffi.NULL, data))
check(lib.LGBM_DatasetSetField(data[0], b"label", labels, 100, FLOAT32))
check(lib.LGBM_BoosterCreate(data[0], settings, booster))
for _ in range(100):
    check(lib.LGBM_BoosterUpdateOneIter(booster[0], ffi.new("int *")))

result = ffi.new("double *")
check(
    lib.LGBM_BoosterPredictForMat(
        booster[0], inputs + 40, FLOAT32, 1, 1, 1, 0, 0, -1, b"", ffi.new("int64_t *"), result
    )
)
print(f"lightgbm {lightgbm.version} {lightgbm.flavor}: twice 40 is about {result[0]:.0f}")
