"""MXNet's own Python package, and GluonTS on it, using the cached library."""

import json

import pytest
from support.machine import ROOT

DEEP_AR = """
import numpy, pandas
from gluonts.dataset.common import ListDataset
from gluonts.mx import DeepAREstimator, Trainer
import mxnet
mxnet.random.seed(0); numpy.random.seed(0)
series = {"start": pandas.Period("2020-01-01", "D"), "target": 100 + numpy.sin(numpy.arange(200))}
data = ListDataset([series], freq="D")
predictor = DeepAREstimator("D", 7, trainer=Trainer(epochs=3, num_batches_per_epoch=30)).train(data)
forecast = next(iter(predictor.predict(data))).mean
assert forecast.shape == (7,) and abs(forecast - 100).max() < 15, forecast
"""
COPIES = "print(*{line.split()[-1] for line in open('/proc/self/maps') if 'libmxnet' in line})"


@pytest.fixture(scope="module")
def tools(venv):
    packages = ["mxnet==1.9.1", "numpy==1.23.5", "gluonts==0.17.*", "pandas<2.2"]
    return venv("gluonts", ROOT, ROOT / "examples/framework", *packages)


def copies(result):
    return result.stdout.splitlines()[-1].split()


@pytest.mark.parametrize("host", [None, "cu112/sm_61"])
def test_under_flavorman_run(stocked, tools, driver, host):
    if host:
        driver(host)
    # With a GPU build the work must stay off the simulated GPU.
    program = ["env", "CUDA_VISIBLE_DEVICES=-1", tools / "python", "-c", DEEP_AR + COPIES]
    (copy,) = copies(stocked.execute(tools / "flavorman", "run", "mxnet", "--", *program))
    assert copy == stocked.json("load", "mxnet")["path"]


def test_after_an_in_process_load(stocked, tools):
    (copy,) = copies(
        stocked.execute(tools / "python", "-c", "import flavorman; flavorman.load('mxnet')" + DEEP_AR + COPIES)
    )
    assert copy.startswith(str(stocked.cache))


def test_the_package_first(stocked, tools):
    script = (
        "import mxnet, squares; assert squares.engine.source == 'process' and squares.square_all([[[3]]]) == [[[9]]];"
    )
    for _ in range(2):
        (copy,) = copies(stocked.execute(tools / "python", "-c", script + COPIES))
        assert "site-packages" in copy


def test_the_doctor_sees_the_packages_copy(stocked, tools):
    report = json.loads(stocked.execute(tools / "flavorman", "doctor", "mxnet", "--json").stdout)
    assert [(each["name"], each["verdict"]) for each in report["packages"]] == [("mxnet", "cpu")]
    assert report["findings"] == []  # The environment's own package is no stray copy.
