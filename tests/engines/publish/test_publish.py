"""Tests writing and checking manifests."""

import pytest
import tomlkit
from make import publish_acme
from support.shop import gpu_code


def builds(manifest, kind="build"):
    return tomlkit.parse(manifest.read_text()).unwrap()[kind]


@pytest.fixture
def pack(shop):
    def pack(*sass, file="acme-1.2.0-gpu.tar.gz"):
        library = shop.engine(source=gpu_code(sass=sass, ptx=[80], isa=(8, 3)), links=[shop.library("libcublas.so.12")])
        return shop.pack(
            file,
            {
                "lib/libacme.so": library,
                "lib/libextra.so": shop.library("libextra.so", links=[shop.library("libopt.so.1")]),
            },
        )

    return pack


def test_the_example_engine_is_published_and_loads(machine, tmp_path):
    manifest = publish_acme(tmp_path / "dist")
    assert machine.json("manifest", "check", manifest)["verified"] == len(builds(manifest))
    has_avx2 = "avx2" in machine.json("detect")["cpu_features"]
    assert machine.json("load", "acme", "--manifest", manifest)["flavor"] == ("avx2" if has_avx2 else "cpu")


def test_an_entry_comes_from_the_binaries(machine, shop, pack):
    machine.run("manifest", "add", shop.manifest, archive := pack(70, 80))
    (build,) = builds(shop.manifest)
    assert build.pop("platform").startswith("manylinux_2_") and len(build.pop("sha256")) == 64
    assert build == {
        **{
            "version": "1.2.0",
            "flavor": "cu123",
            "library": "lib/libacme.so",
            "file": archive.name,
            "url": archive.name,
        },
        **{"size": archive.stat().st_size, "cuda": "12.3", "sass": ["sm_70", "sm_80"], "ptx": ["compute_80"]},
        "needs": ["libcublas.so.12", "libopt.so.1"],
    }


def test_comments_and_corrections_survive_a_rebuild(machine, shop, pack):
    flags = [
        "--url",
        "https://example.org/acme/",
        "--ignore",
        "libextra*",
        "--needs",
        "libcudnn.so.9>=9.3",
        "--flavor",
        "gpu",
    ]
    machine.run("manifest", "add", shop.manifest, archive := pack(70), *flags)
    text = (
        "# Ours.\n"
        + shop.manifest.read_text().replace('cuda = "12.3"', 'cuda = "12.5"  # its header says so')
        + 'yanked = "bad"\n'
    )
    shop.manifest.write_text(text)
    assert "unchanged" in machine.run("manifest", "add", shop.manifest, archive).stdout
    assert shop.manifest.read_text() == text

    machine.run("manifest", "add", shop.manifest, pack(70, 90))
    (build,) = builds(shop.manifest)
    assert (build["sass"], build["cuda"], build["flavor"], build["yanked"]) == (
        ["sm_70", "sm_90"],
        "12.5",
        "gpu",
        "bad",
    )
    assert (build["needs"], build["url"]) == (
        ["libcublas.so.12", "libcudnn.so.9>=9.3"],
        f"https://example.org/acme/{archive.name}",
    )
    assert "# Ours." in shop.manifest.read_text() and "# its header says so" in shop.manifest.read_text()


def test_a_runtime(machine, shop):
    archive = shop.pack("cufft-11.4.zip", {"lib/libcufft.so.11": shop.library("libcufft.so.11", gpu_code(sass=[52]))})
    machine.run("manifest", "add", shop.manifest, archive, "--runtime", "--cuda", "12.9", "--any-gpu")
    (runtime,) = builds(shop.manifest, "runtime")
    assert [runtime[key] for key in ("provides", "version", "cuda", "sass")] == [
        ["lib/libcufft.so.11"],
        "11.4",
        "12.9",
        [],
    ]


def test_a_wheel_whose_tag_lies(machine, shop):
    machine.run(
        "manifest",
        "add",
        shop.manifest,
        shop.pack("acme-1.6.0-py2.py3-none-any.whl", {"libacme.so": shop.engine()}),
        "--from-index",
    )
    assert builds(shop.manifest)[0]["platform"].startswith("manylinux") and "url" not in builds(shop.manifest)[0]


def test_a_failure_leaves_the_manifest_as_it_was(machine, shop, pack):
    machine.run("manifest", "add", shop.manifest, good := pack(70))
    before = shop.manifest.read_text()
    assert "--version" in machine.error(
        "manifest",
        "add",
        shop.manifest,
        pack(80, file="acme-2.0.zip"),
        pack(70, file="nameless.zip"),
        code="bad-binary",
    )
    assert "min_driver" in machine.error(
        "manifest", "add", shop.manifest, good, "--min-driver", "new", code="bad-manifest"
    )
    assert "--library" in machine.error("manifest", "add", shop.folder / "other.toml", good, code="bad-binary")
    assert shop.manifest.read_text() == before


def test_check_gives_every_fault(machine, shop):
    shop.build(version="1.0").unlink()
    shop.build(version="2.0", sha256="0" * 64)
    shop.build(version="3.0", library="lib/libother.so")
    lines = machine.error("manifest", "check", shop.manifest, code="bad-manifest").splitlines()
    assert [line.split(": ")[1] for line in lines] == ["build[0].url", "build[1].sha256", "build[2].library"]
