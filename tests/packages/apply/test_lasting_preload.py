"""The import hook, in an environment that has no flavorman."""

import sys

import pytest
from support.site import OLD_GPUS, told

HOST = "cu130/sm_89"
MAPPED = "print(*sorted({line.split(maxsplit=5)[5].strip() for line in open('/proc/self/maps') if 'libcu' in line}))"


@pytest.fixture
def lost(site, wheels):
    """A package that links to cuDNN, which needs cuBLAS from another wheel. Neither says where to look."""
    cublas = wheels.library("libcublas.so.12")
    cudnn = wheels.library("libcudnn.so.9", links=(cublas,))
    files = {"kernels/core.so": wheels.library("core.so", OLD_GPUS, links=(cudnn,))}
    files["kernels/__init__.py"] = "import ctypes; ctypes.CDLL(__path__[0] + '/core.so')"
    site.add(wheels.wheel("my-kernels", "1", files), wheels.nvidia("cublas", 12, "12.9.1", "libcublas.so.12"))
    return site.add(wheels.wheel("nvidia-cudnn-cu12", "9.10.2", {"nvidia/cudnn/lib/libcudnn.so.9": cudnn}))


def imports(site):
    return site.output("try: import kernels\nexcept OSError as error: print(error)") == ""


def test_a_plain_import_works_until_it_is_undone(lost, tmp_path):
    assert not imports(lost) and told(lost.check(HOST)["my-kernels"]) == ("partly", ["needs-preload"])
    before = lost.files()
    lost.fix(HOST)
    assert imports(lost) and told(lost.check(HOST, "--strict")["my-kernels"]) == ("gpu", [])
    lost.prefix = lost.prefix.rename(tmp_path / "m\u00f6ved")
    lost.python = lost.prefix / "bin/python"
    assert imports(lost)
    lost.undo()
    assert not imports(lost) and lost.files() == before


def test_nothing_is_imported_or_opened_for_other_programs(lost):
    listing = "import sys; print(sorted(sys.modules))"
    before = lost.output(listing)
    lost.fix(HOST)
    assert lost.output(listing) == before
    assert lost.output(f"import importlib.util; assert importlib.util.find_spec('kernels'); {MAPPED}") == ""


def test_it_costs_a_start_well_under_a_millisecond(lost):
    lost.fix(HOST)
    timing = f"""
import site, timeit
print(min(timeit.repeat(lambda: site.addpackage({str(lost.folder)!r}, "flavorman-preload.pth", set()), number=1)))
"""
    assert float(lost.output(timing)) < 0.0005


def test_a_copy_that_the_process_has_is_not_doubled(lost, wheels):
    lost.fix(HOST)
    other = wheels.library("libcublas.so.12")
    mapped = lost.output(f"import ctypes; ctypes.CDLL({str(other)!r}); import kernels; {MAPPED}")
    assert mapped.count("libcublas") == 1 and str(other) in mapped


def test_a_second_package_joins_the_first(lost, wheels):
    lost.fix(HOST)
    lost.add(wheels.onnxruntime("1.26.0", "12.8", OLD_GPUS)).fix(HOST)
    assert imports(lost) and [told(each) for each in lost.check(HOST).values()] == [("gpu", [])] * 2
    lost.undo()
    assert imports(lost) and told(lost.check(HOST)["onnxruntime-gpu"]) == ("partly", ["needs-preload"])


@pytest.mark.parametrize("file", ["flavorman-preload.json", "flavorman-preload.pth", "_flavorman_preload.py"])
def test_a_hook_that_has_lost_a_file_breaks_nothing_more_and_is_repaired(lost, file):
    lost.fix(HOST)
    (lost.folder / file).unlink()
    assert not imports(lost) and told(lost.check(HOST)["my-kernels"]) == ("partly", ["needs-preload"])
    lost.fix(HOST)
    assert imports(lost)


@pytest.mark.skipif(sys.platform != "linux", reason="it builds an ELF constructor")
def test_a_library_that_kills_its_process_is_not_hooked(lost, wheels):
    source = "void abort(void); __attribute__((constructor)) void die(void) { abort(); }"
    before = lost.add(wheels.nvidia("cublas", 12, "12.9.1", "libcublas.so.12", source)).files()
    assert "killed by signal 6" in lost.fix(HOST, status=1)["error"]["message"] and lost.files() == before
