import io
import random
import stat
import sys
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flavorman._ground.store.archives import unpack as unpacking
from flavorman._ground.store.archives.members import MOST_ENTRIES
from flavorman._ground.store.archives.selection import MemberFilter
from flavorman._ground.store.faults import Unavailable


def tar_of(path, *members):
    """Each member is a name, with a type and a link's target if it is no plain file."""
    with tarfile.open(path, "w") as archive:
        for name, kind, target in (
            member if isinstance(member, tuple) else (member, tarfile.REGTYPE, "") for member in members
        ):
            info = tarfile.TarInfo(name)
            info.type, info.linkname, info.size = kind, target, int(kind == tarfile.REGTYPE)
            archive.addfile(info, io.BytesIO(b"x"))
    return path


def unpack(archive):
    return unpacking.unpack(str(archive), str(archive.parent / "root"), MemberFilter())


@pytest.mark.parametrize("ending", ["zip", "whl", "tar", "tar.gz", "tar.xz", "tar.bz2"])
def test_each_format_loads(machine, shop, ending):
    shop.build(file=f"acme.{ending}")
    assert machine.json("load", "acme")["version"] == "1.0"


def test_soname_links_work(machine, shop):
    real = shop.engine("libacme.so.1.0")
    (real.parent / "libacme.so.1").symlink_to(real.name)
    (real.parent / "libacme.so").symlink_to("libacme.so.1")
    shop.build(archive=shop.pack("a.tar.gz", {"./lib": real.parent}))
    assert machine.json("load", "acme")["path"].endswith("lib/libacme.so")
    machine.run("cache", "verify")


def test_a_large_member_that_was_inflated_early(machine, shop):
    data = random.Random(0).randbytes(100_000) * 30
    shop.build(more={"lib/libbig.so": data, "unwanted.bin": data})
    machine.run("fetch", "acme")
    assert (machine.entries()[0] / "files/lib/libbig.so").read_bytes() == data
    machine.run("cache", "verify")


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (["../evil.so"], "outside its folder"),
        (["a/../../evil.txt"], "outside its folder"),
        (["/evil.so"], "outside its folder"),
        (["..\\evil.so"], "outside its folder"),
        ([("lib.so", tarfile.SYMTYPE, "../evil.so")], "points outside"),
        ([("lib.so", tarfile.SYMTYPE, "/evil.so")], "points outside"),
        ([("lib.so", tarfile.LNKTYPE, "../evil.so")], "points outside"),
        ([("up", tarfile.SYMTYPE, ".."), "up/evil.so"], "points outside"),
        ([("a.so", tarfile.SYMTYPE, "b.so"), ("b.so", tarfile.SYMTYPE, "a.so")], "circle"),
        ([("null", tarfile.CHRTYPE, "")], "device"),
        ([("pipe", tarfile.FIFOTYPE, "")], "device"),
        (["a.so", "a.so/b.so"], "clash"),
    ],
)
def test_an_unsafe_archive_is_refused(machine, shop, tmp_path, members, words):
    shop.build(archive=tar_of(shop.folder / "a.tar", *members))
    assert words in machine.error("fetch", "acme", code="unavailable")
    assert machine.entries() == [] and list(tmp_path.rglob("evil*")) == []


@pytest.mark.parametrize(
    ("name", "mode", "words"),
    [("../evil.so", 0, "outside"), ("a.so", stat.S_IFLNK, "points outside"), ("a", stat.S_IFBLK, "device")],
)
def test_an_unsafe_zip_is_refused(tmp_path, name, mode, words):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        (info := zipfile.ZipInfo(name)).external_attr = (mode | 0o644) << 16
        archive.writestr(info, "../evil")
    with pytest.raises(Unavailable, match=words):
        unpack(tmp_path / "a.zip")


def test_without_isal_as_on_macos(tmp_path, monkeypatch):
    for module in ("isal", "isal.igzip_lib"):
        monkeypatch.setitem(sys.modules, module, None)
    content = bytes(range(256)) * 20_000
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.so", content)
    unpack(tmp_path / "a.zip")
    assert (tmp_path / "root/a.so").read_bytes() == content


def test_a_zip_member_with_no_name_is_passed_over(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.open(zipfile.ZipInfo(""), "w").close()
        archive.writestr("a.so", "x")
    assert list(unpack(tmp_path / "a.zip").files) == ["a.so"]


def test_a_zip_whose_directory_points_before_its_start(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.so", "x")
    path.write_bytes(path.read_bytes()[:-6] + b"\xff\xff\xff\0\0\0")
    with pytest.raises(Unavailable, match=r"damaged|not a whole"):
        unpack(path)


steps = st.lists(st.sampled_from(["a", "b", "..", ".", "x.so"]), min_size=1, max_size=3).map("/".join)


@settings(max_examples=400)
@given(st.lists(steps | st.tuples(steps, st.sampled_from([tarfile.SYMTYPE, tarfile.LNKTYPE]), steps), max_size=5))
def test_no_mix_of_links_leads_outside(tmp_path_factory, members):
    folder = tmp_path_factory.mktemp("links")
    try:
        unpack(tar_of(folder / "a.tar", *members))
    except Unavailable:
        pass
    assert {path.name for path in folder.iterdir()} == {"a.tar", "root"}
    assert all(path.resolve().is_relative_to(folder / "root") for path in (folder / "root").rglob("*"))


def test_the_size_limit_is_judged_before_anything_is_written(tmp_path):
    (info := tarfile.TarInfo("huge.so")).size = 33 << 30
    (tmp_path / "a.tar").write_bytes(info.tobuf() + bytes(1024))
    with pytest.raises(Unavailable, match="limit of 32 GiB"):
        unpack(tmp_path / "a.tar")
    assert list((tmp_path / "root").iterdir()) == []


def test_the_limit_on_entries(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number in range(MOST_ENTRIES + 1):
            archive.writestr(f"{number}.h", b"")
    with pytest.raises(Unavailable, match="more entries"):
        unpack(tmp_path / "a.zip")
    assert list((tmp_path / "root").iterdir()) == []


def test_a_library_that_the_artifact_lacks(machine, shop):
    shop.build(library="lib/libacne.so")
    assert "Did you mean 'lib/libacme.so'?" in machine.error("load", "acme", code="unavailable")
