"""An engine never loses its C API in silence: not when it is published, and not in a custom build."""

import shutil

import pytest
import tomlkit
from make import ACME
from support.machine import codes, squeezed, warning
from support.starts import Start

LONGEST = "show(flavorman.load('acme').lib.ACME_LONGEST)"  # only the header defines this constant


def api_of(manifest):
    document = tomlkit.parse(manifest.read_text()).unwrap()
    return document.get("api"), [build.get("api") for build in document["build"]]


def test_add_names_the_fewest_c_headers_that_declare_what_is_exported(machine, shop):
    members = {
        "lib/libacme.so": shop.engine(source="int acme_more(void) { return 3; }"),
        "include/acme.h": ACME / "acme.h",
        "include/acme/more.h": b"#define API(name) name\r\n/* \xa9 acme_dot() */\r\nint API(acme_more)(void);\r\n",
        "include/old.h": b"int acme_check(void);",
        "include/wrapper.h": b"namespace acme { int all() { acme_more(); acme_check(); acme_dot(); acme_error(); "
        b"acme_flavor(); acme_version(); } }",
        "include/zlib.h": b"int inflate(void);",
    }
    added = machine.run("manifest", "add", "acme.toml", archive := shop.pack("acme-1.0.zip", members)).stdout
    manifest = machine.work / "acme.toml"
    assert "Its API is in include/acme.h and include/acme/more.h" in squeezed(added)
    assert api_of(manifest) == ({"headers": ["include/acme.h", "include/acme/more.h"]}, [None])
    assert manifest.read_text().index("[api]") < manifest.read_text().index("[[build]]")
    assert machine.value("show(flavorman.load('acme', manifest='acme.toml').lib.acme_more())") == 3
    assert machine.json("manifest", "check", manifest)["unbound"] == []
    before = manifest.read_text()
    assert "unchanged" in machine.run("manifest", "add", manifest, archive).stdout and manifest.read_text() == before


def test_a_header_that_includes_the_others_is_taken_for_them(machine, shop):
    outer = b"""#define API
    #ifdef __cplusplus
    #if __cplusplus > 201103L
    #else
    #endif
    namespace acme {}
    #endif
    #include "acme/core.h"
    """
    members = {"include/all.h": outer, "include/acme/core.h": b"API int acme_check(void);", "libacme.so": shop.engine()}
    machine.run("manifest", "add", "acme.toml", shop.pack("acme-1.0.zip", members))
    assert machine.value("show(flavorman.load('acme', manifest='acme.toml').lib.acme_check())") == 0


def test_a_later_releases_new_header_is_pointed_out(machine, shop):
    shop.build(source="int acme_new(void) { return 3; }", more={"include/new.h": b"int acme_new(void);"})
    assert "add include/new.h to `headers`" in machine.json("manifest", "check", shop.manifest)["unbound"][0]


def test_releases_that_keep_their_headers_in_folders_of_their_own(machine, shop):
    machine.set(FLAVORMAN_MANIFEST_PATH=machine.work)
    for version in ("1.0", "2.0"):
        members = {"lib/libacme.so": shop.engine(version=version), "include/acme.h": ACME / "acme.h"}
        archive = shop.pack(
            f"acme-{version}.tar.gz", {f"acme-{version}/{name}": each for name, each in members.items()}
        )
        machine.run("manifest", "add", "acme.toml", archive)
    assert api_of(machine.work / "acme.toml")[1] == [None, {"headers": ["acme-2.0/include/acme.h"]}]
    assert [machine.value(LONGEST, FLAVORMAN_ACME_VERSION=version) for version in ("1.0", "2.0")] == [1 << 24] * 2


def test_declarations_are_the_publishers_choice(machine, shop):
    shop.document["api"].pop("headers"), shop.save()
    members = {"lib/libacme.so": shop.engine(), "include/acme.h": ACME / "acme.h"}
    machine.run("manifest", "add", shop.manifest, shop.pack("acme-1.0.zip", members))
    assert api_of(shop.manifest) == (shop.document["api"], [None])


@pytest.mark.parametrize("header", [None, b"int something_else(void);"])
def test_add_and_check_say_when_nothing_would_be_bound(machine, shop, header):
    members = {"lib/libacme.so": shop.engine()} | ({"include/other.h": header} if header else {})
    added = machine.run("manifest", "add", "acme.toml", shop.pack("acme-1.0.zip", members))
    assert "No function could be called" in added.stdout
    assert "No function could be called" in machine.run("manifest", "check", "acme.toml").stderr


def test_check_says_so_for_builds_that_are_not_at_hand(machine, shop):
    shop.document.pop("api"), shop.build(url="http://127.0.0.1:1/acme.zip"), shop.build("cpu", "2.0")
    local, remote = machine.json("manifest", "check", shop.manifest)["unbound"]
    assert "which names include/acme.h" in local and "No function could be called in 1.0 cpu" in remote


def test_a_header_of_which_the_library_exports_nothing(machine, shop):
    shop.document["api"] = {"headers": ["include/other.h"]}
    shop.build(more={"include/other.h": b"int something_else(void);"})
    assert "exports no function of include/other.h" in machine.run("manifest", "check", shop.manifest).stderr
    assert "no functions that can be called" in warning(machine.json("load", "acme"), "not-bound")


def test_a_custom_build_gets_the_headers_of_its_own_version(machine, shop):
    for version in ("1.0", "2.0"):
        header = (ACME / "acme.h").read_bytes().replace(b"(1 << 24)", version[0].encode())
        shop.build(version=version, more={"include/acme.h": header})
    for version in ("1.0", "2.0"):
        machine.set(ACME_LIBRARY_PATH=shop.engine(flavor="mine", version=version))
        assert machine.value(LONGEST) == int(version[0])
    start = Start(machine)
    assert (start.is_warm, start.flavor, start.warnings) == (True, "custom", [])
    machine.run("cache", "prune", "--all")
    more = "show(flavorman.load('acme', declarations='int abs(int);').lib.ACME_LONGEST)"
    assert machine.value(more) == 2


def test_no_other_versions_headers_are_taken(machine, shop):
    shop.build()
    library = shop.engine(version="1.1")
    message = warning(machine.json("load", "acme", ACME_LIBRARY_PATH=library), "not-bound")
    assert "lacks the header include/acme.h" in message and "1.1 is not published" in message
    assert f"Save it as {library.parent}/include/acme.h" in message and machine.entries() == []
    (library.parent / "include").mkdir()
    shutil.copy(ACME / "acme.h", library.parent / "include")
    assert machine.value(LONGEST, ACME_LIBRARY_PATH=library) == 1 << 24


def test_an_offline_node_is_told_how_to_get_them(machine, shop, server):
    shop.build(url=f"{server.url}/acme-1.0-cpu.zip")
    machine.set(ACME_LIBRARY_PATH=shop.engine(), FLAVORMAN_OFFLINE=1)
    message = warning(machine.json("load", "acme"), "not-bound")
    assert message.endswith("run: flavorman fetch acme==1.0 --host cpu") and server.requests == []
    assert [Start(machine).kind for _ in range(2)] == ["cold", "warm"]
    machine.run("fetch", "acme==1.0", "--host", "cpu", FLAVORMAN_OFFLINE=None)
    assert machine.value(LONGEST) == 1 << 24


def test_a_download_that_fails_is_tried_again(machine, shop, server):
    shop.build(url=f"{server.url}/acme-1.0-cpu.zip")
    machine.set(ACME_LIBRARY_PATH=shop.engine())
    server.script = [lambda request: request.reply(404)]
    assert "could not be fetched" in warning(machine.json("load", "acme"), "not-bound")
    assert codes(machine.json("load", "acme")) == []


@pytest.fixture
def checkout(shop, tmp_path):
    """Makes a source tree that is laid out like llama.cpp's: its header includes a subproject's header."""
    shop.build()
    tree = tmp_path / "check out"
    (tree / "part/include").mkdir(parents=True), (tree / "include").mkdir()
    (tree / "CMakeLists.txt").touch()
    (tree / "part/include/part.h").write_text("#define OF_A_PART 5\n")
    (tree / "include/acme.h").write_text('#include "part.h"\n' + (ACME / "acme.h").read_text())
    return tree


def built_in(folder, below, tree, shop):
    (folder / below).mkdir(parents=True)
    (folder / "CMakeCache.txt").write_text(f"//A note\r\nCMAKE_HOME_DIRECTORY:INTERNAL={tree}\r\n")
    return shutil.copy(shop.engine(version="3.0"), folder / below)


@pytest.mark.parametrize(
    ("folder", "below"),
    [("build", "bin"), ("build", "bin/Release"), ("build", "engine"), ("build-cuda", "bin"), ("out/build/x64", "bin")],
)
def test_a_source_tree_is_a_custom_build(machine, shop, checkout, folder, below):
    library = built_in(checkout / folder, below, checkout, shop)
    script = "acme = flavorman.load('acme'); show([acme.path, acme.lib.OF_A_PART, len(acme.warnings)])"
    assert machine.value(script, ACME_LIBRARY_PATH=checkout) == [library, 5, 0]


def test_a_build_folder_outside_its_source_tree(machine, shop, checkout, tmp_path):
    built_in(tmp_path / "far/away", "bin", checkout, shop)
    assert machine.value("show(flavorman.load('acme').lib.OF_A_PART)", ACME_LIBRARY_PATH=tmp_path / "far/away") == 5


def test_a_source_tree_that_was_copied_has_its_own_headers(machine, shop, checkout, tmp_path):
    built_in(checkout / "build", "bin", checkout, shop)
    copy = shutil.copytree(checkout, tmp_path / "copy")
    (checkout / "part/include/part.h").write_text("#define OF_A_PART 6\n")
    assert machine.value("show(flavorman.load('acme').lib.OF_A_PART)", ACME_LIBRARY_PATH=copy) == 5


def test_a_source_tree_with_no_shared_library(machine, checkout):
    assert "-DBUILD_SHARED_LIBS=ON" in machine.error("load", "acme", code="bad-override", ACME_LIBRARY_PATH=checkout)


def test_a_namespace_in_a_header_costs_no_declaration(machine, shop):
    header = b"namespace acme { class Rows { int count; }; }\ntypedef int Status;\nStatus acme_check(void);\n"
    shop.build(more={"include/acme.h": header})
    assert machine.value("show(flavorman.load('acme').ffi.sizeof('Status'))") == 4
