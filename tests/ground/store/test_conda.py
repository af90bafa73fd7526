"""conda packages, from a channel on loopback; and builds with several libraries and with programs."""

import os
import shutil
import sys

import pytest
from make import ACME
from support.machine import codes, warning
from support.shop import PLATFORM, gpu_code

import flavorman
from flavorman import Host
from flavorman._ground.model.conda import subdir_of

BUILD = "acme-1.0-h0_0"


@pytest.fixture(params=["micromamba", "py-rattler"])
def client(request, channel, tmp_path):
    if request.param == "micromamba":
        (tmp_path / "bin/micromamba").symlink_to(
            shutil.which("micromamba") or pytest.skip("no micromamba is installed")
        )


@pytest.mark.parametrize("ending", [".conda", ".tar.bz2"])
def test_a_package_comes_through_the_users_mirror(machine, shop, channel, client, tmp_path, ending):
    archive = channel(BUILD + ending, {"lib/libacme.so": shop.engine(), "include/acme.h": ACME / "acme.h"})
    shop.build(archive=archive, url=None, channel="conda-forge")
    assert machine.json("load", "acme")["version"] == "1.0"
    assert any(each.path == f"/conda-forge/{subdir_of(PLATFORM)}/{archive.name}" for each in channel.server.requests)
    assert not (tmp_path / "home/.conda/environments.txt").exists() and not list(machine.cache.glob("v1/tmp/*"))

    machine.run("fetch", "acme", "--to", "mirror")
    offline = {
        "FLAVORMAN_MIRROR": machine.work / "mirror",
        "FLAVORMAN_OFFLINE": 1,
        "FLAVORMAN_CACHE_DIR": tmp_path / "other",
    }
    assert machine.json("load", "acme", **offline)["version"] == "1.0"


@pytest.fixture(params=["micromamba", "conda"])
def users_own_copy(request, machine, shop, channel, tmp_path):
    """Has the user's client install the build, and returns the archive that it keeps in its own `pkgs_dirs`."""
    client = tmp_path / "bin" / request.param
    client.symlink_to(shutil.which(request.param) or pytest.skip(f"no {request.param} is installed"))
    archive = channel(f"{BUILD}.tar.bz2", {"lib/libacme.so": shop.engine()})
    shop.build(archive=archive, url=None, channel="conda-forge")
    with open(tmp_path / "home/.condarc", "a") as settings:
        settings.write(f"pkgs_dirs:\n  - {tmp_path}/packages\n")
    machine.execute(client, "create", "--yes", "--prefix", "own", "--override-channels", "-c", "conda-forge", "acme")
    channel.server.requests.clear()
    return next((tmp_path / "packages").rglob(archive.name))


def test_a_package_that_the_user_already_has_is_used_with_no_network(machine, channel, users_own_copy):
    assert machine.json("load", "acme", FLAVORMAN_OFFLINE=1)["version"] == "1.0" and channel.server.requests == []


@pytest.mark.parametrize("harm", [os.remove, lambda path: path.write_bytes(bytes(path.stat().st_size))])
def test_one_that_the_user_has_only_unpacked_is_downloaded(machine, channel, users_own_copy, harm):
    harm(users_own_copy)
    assert machine.json("load", "acme")["version"] == "1.0"
    assert any(request.path.endswith(users_own_copy.name) for request in channel.server.requests)


def test_openssl_is_fetched_for_the_programs_of_other_machines_and_never_hides_this_ones(machine, shop):
    shop.runtime("openssl-3-h0_0.conda", shop.library("libssl.so.3"), channel="conda-forge")
    shop.build(file=f"{BUILD}.conda", programs=["bin/*"], channel="conda-forge")
    assert machine.json("fetch", "acme", "--host", "cpu")["builds"][0]["runtimes"] == ["openssl-3-h0_0.conda"]
    assert machine.json("fetch", "acme")["builds"][0]["runtimes"] == []
    machine.run("lock", "acme")
    folder = machine.json("env", "acme", "--lock", "flavorman.lock")["variables"].get("LD_LIBRARY_PATH")
    pythons_own = f"{sys.base_prefix}/lib/libssl.so.3"
    if sys.base_prefix != "/usr" and os.path.exists(pythons_own):  # as with conda's Python, whose copy `load` would use
        assert os.path.samefile(f"{folder}/libssl.so.3", pythons_own)
    else:
        assert folder is None


def test_another_file_under_its_name_is_refused(machine, shop, channel, client):
    shop.build(
        archive=channel(f"{BUILD}.conda", {"lib/libacme.so": shop.engine()}),
        url=None,
        channel="conda-forge",
        sha256="0" * 64,
    )
    assert "SHA-256" in machine.error("load", "acme", code="unavailable") and machine.entries() == []
    shop.document["build"][0]["file"] = "acme-2.0-h0_0.conda"
    shop.save()
    assert "conda channel conda-forge" in machine.error("load", "acme", code="unavailable")


def test_the_least_closure_is_added(machine, shop, channel, client):
    deep, sibling = shop.library("libdeep.so.2"), shop.library("libmath_kernels.so")
    math = shop.library("libmath_rt.so.1", links=[deep])
    channel("math-3-h0_0.conda", {"lib/libmath_rt.so.1": math, f"lib/{sibling.name}": sibling}, ["depths"])
    channel("depths-2-h0_0.conda", {"lib/libdeep.so.2.0.1": deep})
    channel("curl-8-h0_0.conda", {"lib/libcurl.so.4": (curl := shop.library("libcurl.so.4"))})
    members = {
        "lib/libacme.so": shop.engine(links=[math]),
        "lib/libtools.so": shop.library("libtools.so", links=[curl]),
    }
    archive = channel(f"{BUILD}.conda", members | {"include/acme.h": ACME / "acme.h"}, ["math", "curl"])
    shop.save()
    machine.run("manifest", "add", shop.manifest, archive, "--channel", "conda-forge")
    machine.run("manifest", "check", shop.manifest)
    assert machine.json("resolve", "acme")["chosen"]["runtimes"] == ["depths-2-h0_0.conda", "math-3-h0_0.conda"]
    machine.run("load", "acme")
    assert list(machine.cache.glob(f"v1/entries/*/files/lib/{sibling.name}"))


def test_with_no_client_nothing_is_downloaded_and_the_extra_is_named(machine, shop, channel, driver, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['rattler'] = None")
    runtime = shop.library("libcudart.so.10.2")
    shop.build("cpu"), shop.build("cu102", needs=[runtime.name])
    shop.runtime("toolkit-10.2-h0_0.conda", runtime, url=None, channel="conda-forge", cuda="10.2")
    driver("cu114/sm_37")
    machine.set(PYTHONPATH=tmp_path)
    assert "flavorman[conda]" in machine.error("fetch", "acme", code="unavailable") and machine.entries() == []
    report = machine.json("load", "acme")
    assert report["flavor"] == "cpu" and "flavorman[conda]" in warning(report, "build-skipped")
    assert len(machine.entries()) == 1 and channel.server.requests == []


def test_a_damaged_package(machine, shop):
    data = bytearray((archive := shop.pack(f"{BUILD}.conda", {"lib/libacme.so": shop.engine()})).read_bytes())
    assert machine.json("inspect", archive)["needs"] == []
    data[-900:-800] = bytes(100)
    archive.write_bytes(data)
    machine.error("inspect", archive, code="bad-binary")


@pytest.mark.parametrize(
    ("host", "flavor", "toolkit"),
    [
        ("k80", "cu102", "cudatoolkit-10.2"),
        ("cu112/sm_61", "cu102mkl", "cudatoolkit-10.2"),
        ("cu110/sm_80", "cu110", "cudatoolkit-11.0"),
        ("cu112/sm_80", "cu112", "nvidia_cublas_cu11"),
    ],
)
def test_old_toolkits_come_whole_from_conda_forge(machine, host, flavor, toolkit):
    runtimes = machine.json("resolve", "mxnet", "--host", host, "--flavor", flavor)["chosen"]["runtimes"]
    of_toolkits = [file for file in runtimes if "cudatoolkit" in file or "cublas" in file]
    assert len(of_toolkits) == 1 and of_toolkits[0].startswith(toolkit)


def test_more_libraries_and_programs(machine, shop, tmp_path):
    (program := tmp_path / "acme-cli").write_text("#!/bin/sh\necho from the build\n")
    program.chmod(0o755)
    members = {
        "lib/libacme.so": shop.engine(),
        "lib/libmore.so": shop.library("libmore.so", "int more(void) { return 7; }"),
    }
    archive = shop.pack("acme.tar.gz", members | {"bin/acme-cli": program, "bin/other": program})
    api = {"headers": [], "declarations": "int more(void); const char *acme_version(void);"}
    shop.build(archive=archive, more_libraries=["lib/libmore.so"], programs=["bin/acme-*"], api=api)
    script = (
        "e = flavorman.load('acme'); show([e.lib.more(), hasattr(e.lib, 'acme_version'), hasattr(e.lib, 'absent')])"
    )
    assert machine.value(script) == machine.value(script) == [7, True, False]
    assert machine.run("run", "acme", "--", "acme-cli").stdout == "from the build\n"
    machine.run("run", "acme", "--", "other", status=127)


@pytest.mark.parametrize(
    ("users", "result"), [(None, "--fast=1"), ("--quiet", "--quiet --fast=1"), ("--fast=0", "--fast=0")]
)
def test_a_flag_is_added_to_the_users_own(machine, shop, users, result):
    shop.build(env_append={"ACME_OPTIONS": "--fast=1"})
    assert (
        machine.value("import os; flavorman.load('acme'); show(os.environ['ACME_OPTIONS'])", ACME_OPTIONS=users)
        == result
    )


@pytest.mark.parametrize("is_linked", [False, True])
def test_on_the_cpu_a_build_gets_only_what_it_needs_to_load(machine, shop, is_linked):
    blas, fft = shop.library("libcublas.so.12"), shop.library("libcufft.so.11")
    shop.runtime("blas.zip", blas), shop.runtime("fft.zip", fft)
    archive = shop.build(
        "cu124",
        source=gpu_code(sass=[80], ptx=[80]),
        links=[blas] if is_linked else [],
        cpu=True,
        needs=[blas.name, fft.name],
    )
    report = machine.json("load", "acme")
    assert (report["accelerator"], codes(report), len(machine.entries())) == ("cpu", [], 1 + is_linked)
    machine.run("manifest", "add", "acme.toml", archive)
    assert ("cpu = true" in (machine.work / "acme.toml").read_text()) == (not is_linked)


@pytest.mark.parametrize(
    ("own", "gcc", "runtimes"), [("3.4.19", "13.2.0", ["cpp.zip"]), ("3.4.32", "13.2.0", []), ("3.4.19", "9.3.0", None)]
)
def test_a_cpp_library_is_supplied_only_where_it_is_needed_and_will_do(shop, own, gcc, runtimes):
    shop.build(glibcxx="3.4.30", platform="any")
    shop.runtime("cpp.zip", shop.library("libstdc++.so.6"), version=gcc, platform="any")
    chosen = flavorman.resolve("acme", host=Host(os="linux", arch="x86_64", glibcxx=own), manifest=shop.manifest).chosen
    assert (chosen and chosen.runtimes) == runtimes
