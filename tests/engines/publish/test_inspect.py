"""Tests reading a library's requirements and GPU code from its bytes."""

import os
import shutil
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from make import build_acme_with_cuda
from support.shop import Shop, fatbin, gpu_code

from flavorman import FlavormanError
from flavorman._engines.publish.inspect import inspect_file
from flavorman._ground.libraries.survey import survey

TARGETS = {"sass": [80, "90a", "100f", 120], "ptx": ["90a", 120], "isa": (8, 8)}


def test_a_library(machine, shop):
    source = gpu_code(**TARGETS) + "\n#include <sys/random.h>\nint seed(void *out) { return getentropy(out, 4); }"
    found = machine.json("inspect", shop.engine(source=source, links=[shop.library("libcudnn.so.9"), "-lm"]))
    assert {key: found[key] for key in ("needs", "glibc", "glibcxx", "cuda", "sass", "ptx")} == {
        "needs": ["libcudnn.so.9"],
        "glibc": "2.25",
        "glibcxx": None,
        "cuda": "12.9",
        "sass": ["sm_80", "sm_90a", "sm_100f", "sm_120"],
        "ptx": ["compute_90a", "compute_120"],
    }


@pytest.mark.parametrize("file", ["a.whl", "a.tar.xz"])
def test_needs_are_followed_through_bundled_libraries(machine, shop, file):
    bundled = shop.library("libfortran.so.3", links=[shop.library("libquad.so.0")])
    plugin = shop.library("libplugin.so", gpu_code(sass=[75]), [shop.library("libcudart.so.10.2")])
    archive = shop.pack(
        file,
        {"a/libacme.so": shop.engine(links=[bundled]), "a.libs/libfortran.so.3": bundled, "a/libplugin.so": plugin},
    )
    found = machine.json("inspect", archive)
    assert (found["needs"], found["sass"], found["cuda"]) == (["libcudart.so.10.2", "libquad.so.0"], ["sm_75"], "10.2")
    assert machine.json("inspect", archive, "--ignore", "libplugin*")["needs"] == ["libquad.so.0"]


def test_a_librarys_own_search_path(shop):
    helper = shop.library("libhelper.so", links=[shop.library("libdeep.so")])
    engine = shop.engine(links=[helper], flags=["-Wl,-rpath,$ORIGIN"])
    assert survey([str(engine)]).needs == ["libhelper.so"]
    helper.rename(engine.parent / helper.name)
    assert survey([str(engine)]).needs == ["libdeep.so"]


@pytest.mark.parametrize("packed", [False, True])
def test_the_toolkit_is_read_from_a_cubin(shop, packed):
    header = b"\x7fELF\2\1\1\x33\7" + bytes(7) + b"\2\0\xbe\0" + struct.pack("<I", 112)
    payload = (b"\xa2" + header[:10] + b"\1\0" + b"\x80" + header[16:] if packed else header).ljust(32, b"\0")
    entry = struct.pack("<HHIQ8xHHI8xQ16x", 2, 0x101, 64, 32, 7, 1, 60, 0x2011 if packed else 0x11) + payload
    data = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry
    source = f'__attribute__((used, section(".nv_fatbin"))) static const char code[] = {{{",".join(map(str, data))}}};'
    assert survey([str(shop.library("liba.so", source))]).gpu_code[0].toolkit == "11.2"


def test_files_that_are_no_library(machine, shop, tmp_path):
    whole = shop.engine().read_bytes()
    wheel = shop.pack("a.whl", {"liba.so": whole}).read_bytes()
    contents = {
        "empty": b"",
        "text": b"hello",
        "half": whole[: len(whole) // 2],
        "exe": b"MZ",
        "32": b"\x7fELF\1\1" + whole[6:],
        "zip": wheel[:-30],
    }
    contents["pure"] = shop.pack("b.whl", {"a.py": b""}).read_bytes()
    contents["inner"] = shop.pack("c.whl", {"liba.so": b"junk"}).read_bytes()
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe")
    for name in [*contents, "pipe", "absent", "work"]:
        assert str(tmp_path / name) in machine.error("inspect", tmp_path / name, code="bad-binary", timeout=30)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("samples") / "shop")
    library = shop.engine(source=gpu_code(**TARGETS), links=["-lm"])
    return {
        "so": library.read_bytes(),
        **{e: shop.pack(f"a.{e}", {"a.so": library}).read_bytes() for e in ("zip", "tar.gz")},
    }, shop.folder


changes = st.lists(
    st.tuples(
        st.integers(0, 1 << 20),
        st.sampled_from([b"\0", b"\xff", b"\xff" * 8, bytes(8), b"\x80"]) | st.binary(min_size=1, max_size=4),
    ),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize(
    "part", ["elf header", "segments and versions", "dynamic", "sections", "fatbin", "zip", "tar.gz"]
)
@settings(max_examples=250)
@given(changes, st.none() | st.floats(0, 1))
def test_a_mutated_file_gives_an_answer_or_a_clear_error(samples, part, changes, kept):
    files, folder = samples
    data = bytearray(files.get(part, files["so"]))
    code = fatbin(**TARGETS)
    start, length = {
        "elf header": (0, 64),
        "segments and versions": (64, 2000),
        "dynamic": (max(0, data.find(struct.pack("<q", 0x6FFFFEF5)) - 160), 480),
        "sections": (len(data) - 2200, 2200),
        "fatbin": (data.find(code), len(code)),
        "zip": (len(data) - 100, 100),
    }.get(part, (0, len(data)))
    for offset, replacement in changes:
        data[start + offset % length : start + offset % length + len(replacement)] = replacement
    (folder / "mutant").write_bytes(data if kept is None else data[: int(kept * len(data))])
    try:
        assert inspect_file(str(folder / "mutant")).survey.os == "linux"
    except FlavormanError as error:
        assert error.code == "bad-binary" and "mutant" in error.message and "TMPDIR" not in error.message


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-gencode=arch=compute_80,code=sm_80"],
        ["-gencode=arch=compute_80,code=sm_80", "-Xfatbin=-compress-all"],
        ["-rdc=false", "-g"],
    ],
    ids=" ".join,
)
def test_a_library_that_nvcc_links_keeps_its_ptx(machine, shop, flags):
    library = build_acme_with_cuda(
        shop.scratch() / "libacme.so", ["-gencode=arch=compute_90,code=[sm_90,compute_90]", *flags]
    )
    found = machine.json("inspect", library)
    assert (found["ptx"], found["partly"]) == (["compute_90"], [])


@pytest.mark.parametrize(("sections", "ptx"), [(b".shstrtab", ["compute_90"]), (b".shstrtab .text.kernel", [])])
def test_the_empty_fatbin_that_nvcc_adds_is_not_counted(machine, shop, sections, ptx):
    entry = struct.pack("<HHIQ8xHHI8xQ16x", 2, 0x101, 64, 32, 8, 1, 90, 0x11) + sections.ljust(32, b"\0")
    entries = b"".join(entry.replace(b"Z", bytes([capability]), 1) for capability in (80, 90))
    data = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries + fatbin(sass=[80, 90], ptx=[90])
    source = f'__attribute__((used, section(".nv_fatbin"))) static const char code[] = {{{",".join(map(str, data))}}};'
    assert machine.json("inspect", shop.library("liba.so", source))["ptx"] == ptx
