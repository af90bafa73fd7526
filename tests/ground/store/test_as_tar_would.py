"""Archives that tar and zip make are unpacked as tar and unzip would, links and names included."""

import io
import os
import random
import tarfile
import time
import zipfile

import pytest
import tomlkit
from support.shop import gpu_code

from flavorman._ground.store.archives.selection import MemberFilter
from flavorman._ground.store.archives.unpack import unpack


def made_by(machine, shop, script):
    """Runs a script in a folder that holds lib/libacme.so; it writes the archive $A."""
    folder, archive = shop.engine("lib/libacme.so").parent.parent, shop.folder / "acme-1.0.tar"
    machine.execute("sh", "-ec", f'cd "$0"; {script}', folder, A=archive)
    return archive


@pytest.mark.parametrize(
    ("script", "library"),
    [
        ("mkdir v1; mv lib v1; ln -s v1 current", "current/lib/libacme.so"),
        ("mkdir a b; mv lib b; ln -s ../b/lib a/c; ln -s a d", "d/c/libacme.so"),
        ("mv lib real; mkdir lib; ln -s real lib64; ln -s ../lib64/libacme.so lib", "lib/libacme.so"),
        ("mkdir -p x/y; mv lib x; ln -s x/y deep; ln -s deep/../lib/libacme.so .", "libacme.so"),
        ("mv lib/libacme.so lib/engine.bin; ln -s lib current", "current/engine.bin"),
    ],
)
def test_a_library_behind_links(machine, shop, script, library):
    shop.build(archive=made_by(machine, shop, f"{script}; test -f {library}; tar cf $A ."), library=library)
    assert machine.json("load", "acme")["path"].endswith(library)
    machine.run("cache", "verify")


@pytest.mark.parametrize(
    "script",
    [
        "echo > PKG-INFO; tar cf $A PKG-INFO lib",
        "tar -V label -cf $A lib",
        "tar -g ../snapshot -cf $A lib",
        "ln lib/libacme.so lib/libacme.so.1; tar cf $A . lib",
        "echo 'INPUT(libc++.so.1)' > lib/libc++.so; tar cf $A lib",
        r"printf '\0\5\26\7' > lib/._libacme.so; tar cf $A lib",
        "mv lib/libacme.so new; echo old > lib/libacme.so; tar cf $A lib; mv new lib/libacme.so; tar rf $A lib",
    ],
)
def test_ordinary_archives(machine, shop, script):
    machine.run("manifest", "add", shop.manifest, made_by(machine, shop, script))
    assert machine.json("load", "acme")["path"].endswith("lib/libacme.so")


def contents(root):
    """Returns what each header's name leads to, two folders deep."""
    folders = ["", "a/", "b/", "l/", "a/l/", "l/b/", "a/b/", "l/l/"]
    paths = [root / f"{folder}{name}.h" for folder in folders for name in "xy"]
    return {str(path.relative_to(root)): path.read_text() for path in paths if os.path.isfile(path)}


@pytest.mark.parametrize("seed", range(40))
def test_random_trees_come_out_as_tar_packed_them(machine, tmp_path, seed):
    """A tree is packed, changed, and packed again at the archive's end."""
    pick, tree = random.Random(seed).choice, tmp_path / "tree"
    for folder in ("a/b", "b"):
        (tree / folder).mkdir(parents=True)
    (tree / "l").symlink_to(pick(["a", "a/b", "b"]))
    (tree / "a/l").symlink_to(pick(["b", "../b", ".."]))
    places = [tree / folder / name for folder in (".", "a", "b", "a/b") for name in ("x.h", "y.h", "z.bin")]
    for mode in "cr":
        for number in range(8):
            path, files = pick(places), [each for each in places if each.is_file() and not each.is_symlink()]
            other, kind = pick(files or [path]), pick(["file", "link", "hard link"])
            path.unlink(missing_ok=True)
            if kind == "file" or other == path:
                path.write_text(f"{mode}{number}")
            else:
                path.symlink_to(os.path.relpath(other, path.parent)) if kind == "link" else os.link(other, path)
        machine.execute("tar", f"{mode}f", tmp_path / "t.tar", "-C", tree, ".")
    unpack(str(tmp_path / "t.tar"), str(tmp_path / "ours"), MemberFilter())
    assert contents(tmp_path / "ours") == contents(tree) != {}


def test_links_take_linear_time(tmp_path):
    def seconds(links):
        with tarfile.open(path := tmp_path / f"{links}.tar", "w") as archive:
            archive.addfile(tarfile.TarInfo("real/x.h"), io.BytesIO())
            for number in range(links):
                (info := tarfile.TarInfo(f"include/{number}.h")).type, info.linkname = tarfile.SYMTYPE, "../real/x.h"
                archive.addfile(info)
        started = os.times().user
        assert len(unpack(str(path), str(tmp_path / str(time.time())), MemberFilter()).links) == links
        return os.times().user - started

    assert seconds(10_000) < 25 * max(seconds(1000), 0.04)


def test_names_beyond_ascii(machine, shop):
    archive = shop.pack("a.zip", {"lib/libacme.so": shop.engine(), "data/modXXle.bin": b"x", "LICENSE-Müller": b"x"})
    archive.write_bytes(archive.read_bytes().replace(b"modXXle", "modèle".encode()))  # as Info-ZIP, with no flag
    assert "data/modèle.bin" not in zipfile.ZipFile(archive).namelist()
    shop.build(archive=archive, keep=["data/*"])
    machine.run("load", "acme", LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0)
    assert [path.name for path in machine.entries()[0].glob("files/data/*")] == ["modèle.bin"]
    machine.run("cache", "verify")


def test_links_that_a_tool_has_written_as_text(machine, shop):
    shop.build()
    real = shop.engine("libacme.so.1.2.3", version="7.0")
    real.with_name("libacme.so").write_text(real.name)
    assert machine.json("load", "acme", ACME_LIBRARY_PATH=real.parent)["version"] == "7.0"


def test_one_file_for_several_flavors(machine, shop, driver, tmp_path):
    helper = shop.library("libkernels.so", gpu_code(sass=[80], ptx=[80]))
    libraries = {"x/libacme_cpu.so": shop.engine(), "x/libacme_gpu.so": shop.engine(links=[helper])}

    def entries(*flags, **more):
        archive = shop.pack("acme-1.0.zip", libraries | {"x/libkernels.so": helper} | more)
        machine.run("manifest", "add", shop.manifest, archive, *flags)
        return [(each["flavor"], each.get("sass"), each.get("needs")) for each in builds()]

    def builds():
        return tomlkit.parse(shop.manifest.read_text())["build"]

    both = [("cpu", None, None), ("cu124", ["sm_80"], None)]
    archive = shop.pack("acme-1.0.zip", libraries | {"x/libkernels.so": helper})
    for library in libraries:
        assert "not counted" in machine.run("manifest", "add", shop.manifest, archive, "--library", library).stdout
    assert entries(README=b"packed anew") == both
    machine.run("manifest", "check", shop.manifest)
    machine.run("fetch", "acme", "--all", "--to", tmp_path / "mirror")
    assert machine.json("load", "acme")["path"].endswith("libacme_cpu.so")
    driver("cu124/sm_80")
    assert machine.json("load", "acme")["path"].endswith("libacme_gpu.so") and len(machine.entries()) == 1
