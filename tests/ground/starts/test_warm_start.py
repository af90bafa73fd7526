"""A warm start does almost nothing, and never uses a receipt after something that it depends on has changed."""

import os
import shutil
import subprocess
import sys

import pytest
from make import build_driver
from support.machine import ROOT
from support.shop import at_load
from support.starts import OWN_DEVICES, START, Start, kind_of


@pytest.fixture
def warm(machine, shop, driver):
    shop.build("cpu")
    shop.build("cu124", sass=["sm_80"])
    folder = driver("cu124/sm_80,sm_70")
    machine.set(CUDA_VISIBLE_DEVICES=0)
    warm_up(machine)
    return folder


def warm_up(machine, **variables):
    Start(machine, **variables)
    assert Start(machine, **variables).is_warm


def test_a_warm_start_imports_next_to_nothing(machine, warm):
    start = Start(machine)
    foreign = {name for name in start.modules if not name.startswith("flavorman")}
    assert foreign <= {"_cffi_backend"}
    assert len(set(start.modules) - foreign) <= 6  # each costs a warm start about one percent
    assert (start.events, start.gpus) == ([], [0])


@pytest.mark.parametrize("spelling", ["'{}'", " {}/ ", "~/cache", "../cache"])
def test_any_spelling_of_the_cache_keeps_receipts_in_it(machine, warm, spelling):
    before = len(receipts(machine))
    warm_up(machine, FLAVORMAN_CACHE_DIR=spelling.format(machine.cache), HOME=machine.folder)
    assert len(receipts(machine)) > before
    assert (list(machine.work.iterdir()), list((machine.folder / "tmp").iterdir())) == ([], [])


def test_more_declarations_start_warm_too(machine, warm):
    Start(machine, "int abs(int);")
    start = Start(machine, "int abs(int);")
    assert start.is_warm and "pycparser" not in start.modules


def test_a_log_file_beside_the_program_is_no_change(machine, warm):
    (machine.work / "run.log").touch()
    assert Start(machine).is_warm


def test_a_driver_upgrade_and_removal(machine, warm, no_real_driver):
    build_driver(warm, "cu118/sm_80")
    assert Start(machine).flavor == "cpu"
    build_driver(warm, "cu124/sm_80")
    assert Start(machine).flavor == "cu124"
    shutil.rmtree(warm)
    assert Start(machine).flavor == "cpu"
    build_driver(warm, "cu124/sm_80")
    assert Start(machine).flavor == "cu124"


def test_visible_gpus_each_keep_their_receipt(machine, warm):
    assert [Start(machine, CUDA_VISIBLE_DEVICES=value).gpus for value in ("1", "1,0", "")] == [[], [1], []]
    assert Start(machine).is_warm


@pytest.mark.parametrize(
    "variable",
    [
        "LD_LIBRARY_PATH",
        "CUDA_HOME",
        "CONDA_PREFIX",
        "LIBRARY_PATH",
        "PYTHONPATH",
        "FLAVORMAN_MIRROR",
        "FLAVORMAN_SHARED_CACHE",
    ],
)
def test_a_changed_variable(machine, shop, warm, variable):
    shop.build("cu102", "2.0", needs=["libcudart.so.10.2"])
    warm_up(machine)
    assert Start(machine, **{variable: f"{warm}{'' if variable != 'LD_LIBRARY_PATH' else ':/opt'}"}).is_cold


def test_cuda_libraries_are_not_watched_for_an_engine_that_needs_none(machine, shop, warm, tmp_path):
    machine.set(CONDA_PREFIX=tmp_path / "conda")
    warm_up(machine)
    shutil.copytree(shop.library("libcudart.so.12").parent, tmp_path / "conda/lib")
    assert Start(machine).is_warm


def test_nor_are_an_entrys_licences_and_the_headers_that_are_not_bound(machine, shop, warm):
    shop.build("cu124", "2.0", more={"LICENSE": b"free", "include/other.h": b""})
    warm_up(machine)
    for path in [*machine.cache.rglob("LICENSE"), *machine.cache.rglob("other.h")]:
        path.touch()
    assert Start(machine).is_warm


def test_an_edited_or_newly_shadowing_manifest(machine, shop, warm, tmp_path):
    machine.set(FLAVORMAN_MANIFEST_PATH=f"{tmp_path}/first:{shop.folder}")
    warm_up(machine)
    old = shop.manifest.read_text().replace('url = "', f'url = "{shop.folder}/')
    shop.build("cu124", "2.0")
    assert Start(machine).version == "2.0"
    (tmp_path / "first").mkdir()
    (tmp_path / "first/acme.toml").write_text(old)
    assert Start(machine).version == "1.0"


def test_a_relative_setting_follows_the_working_folder(machine, shop, warm):
    machine.set(ACME_LIBRARY_PATH="libacme.so")
    machine.work = shop.engine(version="5").parent
    warm_up(machine)
    machine.work = shop.engine(version="6").parent
    assert Start(machine).version == "6"


def test_a_rebuilt_or_newly_shadowing_override(machine, shop, warm):
    library = shop.engine("build/libacme.so", version="5")
    machine.set(ACME_LIBRARY_PATH=library.parents[1])
    warm_up(machine)
    before = library.stat()
    library.write_bytes(shop.engine(version="6").read_bytes())
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Start(machine).version == "6"
    shutil.copytree(shop.engine(version="7").parent, library.parents[1] / "lib")
    assert Start(machine).version == "7"


def test_a_cuda_library_installed_and_removed(machine, shop, warm, tmp_path):
    shop.build("cu102", "2.0", needs=["libcudart.so.10.2"])
    machine.set(CUDA_HOME=tmp_path / "cuda")
    warm_up(machine)
    shutil.copytree(shop.library("libcudart.so.10.2").parent, tmp_path / "cuda/lib64")
    assert Start(machine).flavor == "cu102"
    (tmp_path / "cuda/lib64/libcudart.so.10.2").unlink()
    assert Start(machine).flavor == "cu124"


def test_a_system_library_lost_and_back(machine, shop, warm, no_libgomp_of_pythons_own):
    shop.build("cu124", "2.0", needs=["libgomp.so.1"])
    warm_up(machine)
    (warm / "libgomp.so.1").touch()
    assert Start(machine).version == "1.0"
    (warm / "libgomp.so.1").unlink()
    assert Start(machine).version == "2.0"


def test_a_pruned_entry(machine, warm):
    machine.run("cache", "prune", "acme")
    assert Start(machine).is_cold and len(machine.entries()) == 1


def test_a_flavorman_upgrade(machine, warm, tmp_path):
    copy = shutil.copytree(ROOT / "flavorman", tmp_path / "site/flavorman")
    shutil.copytree(ROOT / "manifests", copy / "manifests")
    warm_up(machine, PYTHONPATH=copy.parent)
    (copy / "__init__.py").write_text((copy / "__init__.py").read_text() + "\n")
    assert Start(machine, PYTHONPATH=copy.parent).is_cold


def test_a_failing_driver_is_not_remembered(machine, warm, no_real_driver):
    build_driver(warm, INIT_STATUS=999)
    assert [Start(machine).is_cold for _ in range(2)] == [True, True]


def between_starts(machine, unshare, before, change):
    """Returns the kinds of three starts in one mount namespace; `change` comes before the last."""
    script = f'hostname first-node; {before}; "$@"; "$@"; {change}; "$@"'
    result = machine.execute(*unshare, "--uts", "sh", "-ec", script, "-", sys.executable, "-B", "-c", START)
    return [kind_of(*eval(line)[:2]) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("before", "change"),
    [
        (":", "echo other > $TMPDIR/boot; mount --bind $TMPDIR/boot /proc/sys/kernel/random/boot_id"),
        (":", "hostname another-node"),
        (OWN_DEVICES, "mv /dev/nvidia1 /dev/nvidia2"),
        (OWN_DEVICES, "mount --bind -o ro /dev/nvidia1 /dev/nvidia1"),
    ],
    ids=["reboot", "another node", "other device nodes", "a node that may not be opened"],
)
def test_another_container_and_a_change_in_the_machine(machine, warm, unshare, before, change):
    assert between_starts(machine, unshare, before, change) == ["portable", "warm", "portable"]
    assert Start(machine).is_warm, "the other's receipts must not evict ours"


def test_a_suspend_ends_a_receipt(machine, warm):
    def slept(seconds):
        return ["unshare", "--time" if os.geteuid() == 0 else "-rT", "--boottime", seconds, "--fork"]

    if subprocess.run([*slept("0"), "true"], capture_output=True).returncode:
        pytest.skip("time namespaces are not allowed here")
    starts = [Start(machine, prefix=slept(seconds)) for seconds in ("0", "0", "5", "5")]
    assert [(start.kind, start.children) for start in starts[1:]] == [
        ("warm", []),
        ("portable", ["worker"]),
        ("warm", []),
    ]


def test_a_manifest_that_is_edited_during_a_cold_start(machine, shop, driver):
    shop.build(version="1.0")
    without = shutil.copy(shop.manifest, machine.work / "without.toml")
    shop.build(version="2.0", source=at_load(f'rename("{without}", "{shop.manifest}")'))
    assert [Start(machine).version for _ in range(2)] == ["2.0", "1.0"]


def test_a_dependency_that_is_replaced_during_the_trial(machine, shop, tmp_path):
    dependency, broken = shop.library("libdep.so"), shop.library("libdep.so", at_load("abort()"))
    middle = shop.library("libmiddle.so", links=[dependency], flags=[f"-Wl,-rpath,{dependency.parent}"])
    swap = at_load(f'if (getenv("CUDA_VISIBLE_DEVICES")) rename("{broken}", "{dependency}")')
    shop.build(source=swap, links=[middle, f"-Wl,-rpath,{middle.parent}"])
    machine.set(CUDA_VISIBLE_DEVICES=None)
    with machine.start(sys.executable, "-c", START) as first:
        first.communicate()
    assert "Aborted" in machine.python(REFUSAL).stdout


REFUSAL = "import flavorman\ntry: flavorman.load('acme')\nexcept flavorman.FlavormanError as error: print(error)"


@pytest.mark.parametrize("place", ["second", "first", "second/glibc-hwcaps/x86-64-v2"])
def test_a_dependency_on_an_absolute_search_path(machine, shop, tmp_path, place):
    if "hwcaps" in place and "x86-64-v2 (supported" not in machine.execute("sh", "-c", "ld.so --help || true").stdout:
        pytest.skip("this loader has no such folders")
    (tmp_path / "second").mkdir()
    dependency = shutil.copy(shop.library("libdep.so"), tmp_path / "second")
    shop.build(links=[dependency, f"-Wl,-rpath,{tmp_path}/first:{tmp_path}/second"])
    warm_up(machine)
    (tmp_path / place).mkdir(parents=True, exist_ok=True)
    shutil.copy(shop.library("libdep.so", at_load("abort()")), tmp_path / place)
    assert "Aborted" in machine.python(REFUSAL).stdout


def test_a_library_that_has_nothing_to_do_with_it_is_no_change(machine, shop, warm):
    unrelated = shop.library("libunrelated.so.1")
    script = f"import ctypes, json, ssl, zlib; ctypes.CDLL({str(unrelated)!r})\n{START}"
    assert machine.python(script).stdout.startswith("([], ")


def test_no_variables_value_is_stored(machine, warm):
    warm_up(machine, CUDA_TOKEN="s3cret")
    assert not any(b"s3cret" in path.read_bytes() for path in machine.folder.rglob("[0-9a-f]" * 16))


def receipts(machine):
    return [path for path in machine.cache.glob("v1/receipts/*/*") if not path.parent.name.endswith("-_any")]


@pytest.mark.parametrize(
    "harm", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"cu124", b"cu125"), bytes.swapcase]
)
def test_a_damaged_receipt_is_ignored(machine, warm, harm):
    changed = [path for path in receipts(machine) if harm(path.read_bytes()) != path.read_bytes()]
    assert changed
    for path in changed:
        for portable in machine.cache.glob("v1/receipts/*-_any"):
            shutil.rmtree(portable)
        path.write_bytes(harm(path.read_bytes()))
        start = Start(machine)
        assert (start.is_cold, start.flavor, Start(machine).is_warm) == (True, "cu124", True)


def test_with_a_read_only_cache_receipts_are_private(machine, warm):
    shutil.rmtree(machine.cache / "v1/receipts")
    (machine.cache / "v1/receipts").touch()  # a file in the folder's place stops even root
    warm_up(machine)
    private = machine.folder / "tmp" / f"flavorman-{os.geteuid()}"
    assert private.stat().st_mode & 0o777 == 0o700
    private.chmod(0o777)
    assert Start(machine).is_cold
    private.chmod(0o700)
    assert Start(machine).is_warm
    if os.geteuid() == 0:
        os.chown(private, 12345, 12345)
        assert Start(machine).is_cold


def test_old_receipts_do_not_pile_up(machine, warm):
    folder = receipts(machine)[0].parent
    (gone := folder.parent / "0-gone").mkdir()
    for path in (gone / ("a" * 16), folder.parent / "swept"):
        path.touch()
        os.utime(path, (0, 0))
    for number in range(300):
        (folder / f"{number:016x}").touch()
    warm_up(machine, FLAVORMAN_PROBE_TIMEOUT=40)
    assert (len(receipts(machine)), gone.exists()) == (128, False)
