import ctypes.util
import os
import platform
import signal
import subprocess
import sys

import make
import pytest
from hypothesis import HealthCheck, settings
from make import build_driver
from support import shop as shop_module
from support.channel import Channel
from support.compiling import compile_once
from support.machine import Machine
from support.server import Server
from support.shop import Shop
from support.site import Site, Wheels

from flavorman.testing import _driver

HAS_A_REAL_DRIVER = bool(ctypes.util.find_library("cuda"))
make.compile_library = shop_module.compile_library = _driver.compile_library = compile_once

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the tests' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """Tests that call flavorman in this process get no settings from whoever runs them."""
    for name in set(os.environ) - set(Machine(tmp_path).env):
        monkeypatch.delenv(name)
    monkeypatch.setenv("FLAVORMAN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    if HAS_A_REAL_DRIVER:
        machine.set(CUDA_VISIBLE_DEVICES="-1")
    return machine


@pytest.fixture
def no_real_driver():
    if HAS_A_REAL_DRIVER:
        pytest.skip("this machine's own driver would be found")


@pytest.fixture
def no_libgomp_of_pythons_own():
    if os.path.exists(f"{sys.base_prefix}/lib/libgomp.so.1") and sys.base_prefix != "/usr":
        pytest.skip("this Python finds its own libgomp before any that a test puts on the loader path")


@pytest.fixture
def driver(machine, tmp_path):
    """Installs a simulated driver on the machine."""

    def install(host="cu112/sm_61", folder="driver", **behaviour):
        machine.set(LD_LIBRARY_PATH=tmp_path / folder, CUDA_VISIBLE_DEVICES=None)
        return build_driver(tmp_path / folder, host, **behaviour)

    return install


@pytest.fixture
def shop(machine, tmp_path):
    shop = Shop(tmp_path / "shop")
    machine.set(FLAVORMAN_MANIFEST_PATH=shop.folder)
    return shop


@pytest.fixture
def server(shop):
    with Server(shop.folder) as server:
        yield server


@pytest.fixture
def channel(machine, shop, tmp_path):
    """Publishes packages as conda-forge, at the address that the user's own .condarc gives for that."""
    with Server(shop.folder) as server:
        (tmp_path / "home").mkdir()
        (tmp_path / "home/.condarc").write_text(f"channel_alias: {server.url}\n")
        machine.set(HOME=tmp_path / "home", MAMBA_EXE=None, MAMBA_ROOT_PREFIX=None, PATH=tmp_path / "bin")
        (tmp_path / "bin").mkdir()
        yield Channel(shop, server)


@pytest.fixture
def install(machine, tmp_path):
    """Installs a Python package with these files, and an entry point for an engine."""
    site = tmp_path / "site"
    machine.set(PYTHONPATH=site, FLAVORMAN_MANIFEST_PATH=None)

    def install(name, files, entry=None, version="1.0"):
        (metadata := site / f"{name}-{version}.dist-info").mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (metadata / "entry_points.txt").write_text(f"[flavorman.engines]\n{entry}\n" if entry else "")
        for path, text in files.items():
            (site / path).parent.mkdir(exist_ok=True)
            (site / path).write_text(text)

    return install


@pytest.fixture
def wheels(tmp_path):
    return Wheels(Shop(tmp_path / "index"))


@pytest.fixture
def site(machine, wheels):
    if platform.machine() != "x86_64":
        pytest.skip("the releases that these tests expect are x86-64's")
    return Site(machine, wheels.folder)


@pytest.fixture(scope="session")
def unshare():
    """A command prefix that gives a process mounts of its own."""
    prefix = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run(["env", *prefix, "mount", "-t", "tmpfs", "none", "/mnt"], capture_output=True).returncode:
        pytest.skip("mount namespaces are not allowed here")
    return prefix
