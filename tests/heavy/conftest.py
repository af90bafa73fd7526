import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.heavy)


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """Where downloads go."""
    kept = os.environ.get("CI_WORK")
    folder = Path(kept) if kept else tmp_path_factory.mktemp("work")
    folder.mkdir(parents=True, exist_ok=True)
    yield folder
    if not kept:
        shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def leave_no_gigabytes(tmp_path):
    yield
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture
def stocked(machine, work):
    """The machine, with a cache that the checks share."""
    machine.cache = work / "cache"
    return machine.set(FLAVORMAN_CACHE_DIR=machine.cache)


@pytest.fixture(scope="session")
def conda(work):
    def install(name, *arguments):
        if not (prefix := work / "conda" / name).exists():
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *arguments], check=True)
        return prefix

    return install


@pytest.fixture(scope="session")
def venv(work):
    """Makes an environment outside the checkout, and returns its bin folder."""

    def make(name, *requirements):
        subprocess.run([sys.executable, "-m", "venv", folder := work / "venvs" / name], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *requirements], check=True)
        return folder / "bin"

    return make
