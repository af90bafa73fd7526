"""Real XGBoost from nginx: many ranks at once, and kills at random moments."""

import random
import shutil
import sys
import time

import pytest
from support.machine import COMMAND, ROOT
from support.nginx import nginx
from support.starts import on_a_new_node

ANSWER = "xgboost 3.4.1 cpu: [1.0, 20.0, 33.0]"
EXAMPLE = [sys.executable, ROOT / "examples/xgboost_train.py"]


@pytest.fixture
def log(machine, tmp_path):
    machine.run("fetch", "xgboost", "--host", "cpu", "--to", tmp_path / "mirror")
    with nginx(tmp_path / "mirror", tmp_path / "nginx", rate=20_000_000) as (url, log):
        machine.set(FLAVORMAN_MIRROR=url, OMP_NUM_THREADS=1, PYTHONUNBUFFERED=None)  # or ranks mix lines
        yield log


def test_64_ranks_download_once(machine, log):
    result = machine.execute(
        "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", 64, *EXAMPLE
    )
    assert result.stdout.count(ANSWER) == 64
    assert "Warning" not in result.stderr
    assert log.read_text().count(".whl") == 1


def test_64_new_nodes_start_with_no_helper(machine, driver, unshare):
    driver("cu129/sm_90")
    script = (
        "import flavorman, sys; print(flavorman.load('xgboost').gpus, 'flavorman._engines.starts.cold' in sys.modules)"
    )
    assert machine.python(script).stdout == "[0] True\n"
    nodes = [machine.start(*on_a_new_node(unshare), sys.executable, "-c", script) for _ in range(64)]
    assert [node.communicate() for node in nodes] == [("[0] False\n", "")] * 64


def test_200_kills_each_followed_by_a_good_start(machine, log):
    started = time.monotonic()
    machine.run("load", "xgboost")
    duration, moments, kills, mid_fetch = time.monotonic() - started, random.Random(0), 0, 0
    while kills < 200:
        shutil.rmtree(machine.cache)
        with machine.start(*COMMAND, "load", "xgboost") as victim:
            time.sleep(moments.uniform(0.1, duration))
            victim.kill()
        kills += victim.returncode != 0
        mid_fetch += any(machine.cache.glob("v1/tmp/*"))
        assert machine.execute(*EXAMPLE).stdout == ANSWER + "\n"
        assert machine.json("cache", "verify")["checked"] == 2
    assert mid_fetch >= 40, "too few kills came while the cache was being written"
