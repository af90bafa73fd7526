"""Tests how CUDA libraries are fetched or found on the host, and preloaded.

Small compiled libraries with NVIDIA's sonames stand in for the real ones.
"""

import os
import shutil

import pytest
from support.machine import codes, warning
from support.shop import at_load, gpu_code

MAPPED = """
    flavorman.load("acme")
    show(sorted({line.split()[-1] for line in open("/proc/self/maps") if "/libcu" in line}))"""


@pytest.fixture
def libraries(shop, driver):
    light = shop.library("libcublasLt.so.12", "int light(void) { return 1; }")
    blas = shop.library("libcublas.so.12", "int light(void); int blas(void) { return light(); }", [light])
    cudnn = shop.library("libcudnn.so.9", "int blas(void); int dnn(void) { return blas(); }", [blas])
    shop.build("cpu")
    shop.build(
        "cu124", source="int dnn(void); int use(void) { return dnn(); }", links=[cudnn], needs=["libcudnn.so.9>=9.3"]
    )
    shop.runtime("cudnn.zip", cudnn, cuda="12.9", version="9.10.2", needs=["libcublas.so.12"])
    shop.runtime("cublas.zip", blas, light, cuda="12.9")
    shop.runtime("unwanted.zip", shop.library("libcufft.so.11"), cuda="12.9")
    driver("cu124/sm_80")
    return {"blas": blas, "cudnn": cudnn}


def host_cudnn(machine, shop, source, file="libcudnn.so.9.5.0"):
    (lib := machine.folder / "cuda" / "lib64").mkdir(parents=True)
    shutil.copy(shop.library("libcudnn.so.9", source), lib / file)
    (lib / "libcudnn.so.9").symlink_to(file)
    machine.set(CUDA_HOME=lib.parent)
    return lib


def test_only_what_is_needed_is_fetched_and_it_is_mapped_from_the_cache(machine, libraries):
    assert "fetching acme 1.0 cu124 and 2 runtimes (" in machine.run("load", "acme").stderr
    for mapped in (machine.value(MAPPED), machine.value(MAPPED)):
        assert sorted(map(os.path.basename, mapped)) == ["libcublas.so.12", "libcublasLt.so.12", "libcudnn.so.9"]
        assert all(path.startswith(str(machine.cache)) for path in mapped)
    assert len(machine.entries()) == 3


def test_runtimes_are_shared_between_engines(machine, shop, libraries):
    (shop.folder / "twin.toml").write_text(shop.manifest.read_text().replace('name = "acme"', 'name = "twin"'))
    machine.run("load", "acme")
    assert machine.run("load", "twin").stderr == ""
    machine.run("cache", "prune", "acme")
    assert len(machine.entries()) == 3


def test_the_hosts_copy_saves_the_download(machine, shop, libraries):
    lib = host_cudnn(machine, shop, "int dnn(void) { return 1; }" + gpu_code(sass=[80]))
    assert machine.value(MAPPED) == [str(lib / "libcudnn.so.9.5.0")]
    assert len(machine.entries()) == 1


def test_the_parts_of_a_hosts_cudnn_are_preloaded_where_it_could_not_find_them(machine, shop, libraries):
    lib = host_cudnn(machine, shop, "int dnn(void) { return 1; }")
    shutil.copy(shop.library("libcudnn_ops.so.9"), lib)
    assert str(lib / "libcudnn_ops.so.9") in machine.value(MAPPED)


def test_parts_of_cudnn_that_it_finds_but_that_cannot_find_each_other(machine, shop, libraries):
    """This imitates NVIDIA's archive of cuDNN 8.9, in which only the main library has a search path."""
    lib = host_cudnn(machine, shop, "")
    front = shop.library(
        "libcudnn.so.9", "int dnn(void) { return 1; }", flags=["-Wl,--enable-new-dtags,-rpath,$ORIGIN"]
    )
    shutil.copy(front, lib / "libcudnn.so.9.5.0")
    shutil.copy(ops := shop.library("libcudnn_ops.so.9"), lib)
    shutil.copy(shop.library("libcudnn_adv.so.9", links=[ops]), lib)
    assert machine.json("load", "acme")["warnings"] == []
    assert {str(lib / "libcudnn_ops.so.9"), str(lib / "libcudnn_adv.so.9")} <= set(machine.value(MAPPED))


@pytest.mark.parametrize("source", ["int too_old;", "int dnn(void) { return 1; }" + at_load("abort()")])
def test_a_broken_host_copy_gives_way_to_the_catalogues(machine, shop, libraries, source):
    lib = host_cudnn(machine, shop, source)
    report = machine.json("load", "acme")
    assert (report["flavor"], codes(report)) == ("cu124", ["library-skipped"])
    assert str(lib.parent) in warning(report, "library-skipped")


def test_a_soname_held_from_another_cuda_major(machine, shop, libraries):
    held = shop.library("libcudnn.so.9", "int dnn(void) { return 1; }" + gpu_code(ptx=[80], isa=(7, 8)))
    flavor, message = machine.value(f"""
        import ctypes; ctypes.CDLL({str(held)!r})
        acme = flavorman.load("acme")
        show([acme.flavor, acme.warnings[0].message])""")
    assert flavor == "cpu"
    assert f"{held}, which is for CUDA 11" in message and "in place of 1.0 cu124" in message


def test_the_trial_starts_with_what_the_caller_has_loaded(machine, shop, libraries):
    machine.python("import flavorman; flavorman.load('acme')")
    held = shop.library("libcudnn.so.9", "int too_old;")
    flavor, message = machine.value(f"""
        import ctypes; ctypes.CDLL({str(held)!r})
        acme = flavorman.load("acme")
        show([acme.flavor, acme.warnings[0].message])""")
    assert (flavor, "undefined symbol: dnn" in message) == ("cpu", True)


def test_a_runtime_outside_the_cuda_family(machine, shop):
    helper = shop.library("libhelper.so.3")
    shop.build(links=[helper], needs=["libhelper.so.3"])
    shop.runtime("helper.tar.xz", helper)
    assert machine.json("resolve", "acme")["chosen"]["runtimes"] == ["helper.tar.xz"]
    assert machine.json("load", "acme")["warnings"] == []


def test_an_override_is_supplied_too(machine, shop, libraries):
    custom = shop.engine(source=gpu_code(sass=[80], ptx=[80]), links=[libraries["cudnn"]])
    assert len(machine.value(MAPPED, ACME_LIBRARY_PATH=custom)) == 3
    assert machine.json("load", "acme", ACME_LIBRARY_PATH=custom)["gpus"] == [0]


def test_fetch_all_adds_the_cpu_build_and_the_hosts_runtimes(machine, shop, libraries):
    host_cudnn(machine, shop, "int dnn(void) { return 1; }")

    def files(*flags):
        return sorted(each["file"] for each in machine.json("fetch", "acme", "--dry-run", *flags)["files"])

    assert files() == ["acme-1.0-cu124.zip"]
    assert files("--all") == ["acme-1.0-cpu.zip", "acme-1.0-cu124.zip", "cublas.zip", "cudnn.zip"]
    assert machine.entries() == []
