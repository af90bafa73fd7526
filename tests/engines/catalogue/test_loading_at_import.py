"""Tests a package whose `__init__` calls `load`, as the `__init__` of most frameworks does."""

import pytest

INIT = """
import pathlib
pathlib.Path({marker!r}).touch()
NAME = "acme.toml"
import flavorman
flavorman.detect()
engine = flavorman.load("acme")
pathlib.Path({marker!r} + "-loaded").touch()
"""
SELF_TEST = "\ndef self_test(engine, gpu):\n    assert engine.lib.acme_check() == 0\n"

COMMANDS = [
    ["resolve", "acme", "--host", "a100"],
    ["list"],
    ["lock", "acme", "--host", "a100"],
    ["fetch", "acme", "--host", "a100", "--dry-run"],
    ["doctor"],
]


@pytest.fixture
def frame(machine, shop, install, tmp_path):
    """Installs the package with this hooks module, and returns the file that its `__init__` makes."""
    shop.build("cpu"), shop.build("cu124")
    marker = tmp_path / "ran"

    def frame(hooks, entry="acme = frame.hooks"):
        files = {"frame/__init__.py": INIT.format(marker=str(marker)), "frame/hooks.py": hooks}
        install("frame", files | {"frame/paths.py": f"FOLDER = {str(shop.folder)!r}"}, entry)
        return marker

    return frame


def test_commands_do_not_run_the_package(machine, shop, frame):
    marker = frame(f"manifest = {str(shop.manifest)!r}{SELF_TEST}")
    for words in COMMANDS:
        machine.run(*words)
    assert machine.entries() == []
    assert machine.json("load", "acme")["flavor"] == "cpu"  # the trial runs the hooks
    assert machine.value("show(flavorman.load('acme').check(0))") is None
    assert not marker.exists()
    assert machine.value("import frame; show(frame.engine.flavor)") == "cpu"


@pytest.mark.parametrize(
    "hooks",
    [
        "from . import NAME, paths\nmanifest = f'{paths.FOLDER}/{NAME}'",
        "import frame.paths\ndef manifest():\n    return frame.paths.FOLDER + '/acme.toml'",
        "def manifest():\n    from frame.paths import FOLDER\n    return FOLDER + '/acme.toml'",
    ],
    ids=["relative", "absolute", "inside a function"],
)
def test_hooks_that_import_their_own_package(machine, frame, hooks):
    frame(hooks + SELF_TEST)
    assert machine.json("resolve", "acme", "--host", "a100", FLAVORMAN_REQUIRE_GPU=1)["chosen"]["flavor"] == "cu124"
    assert machine.entries() == []
    assert machine.json("load", "acme")["flavor"] == "cpu"
    for first in ("import frame", "flavorman.load('acme')", "import frame.hooks"):
        cache = machine.folder / f"cache {first}"
        script = f"{first}\nimport frame; show(frame.engine is flavorman.load('acme'))"
        assert machine.value(script, FLAVORMAN_CACHE_DIR=cache)


def test_hooks_in_the_init_that_loads(machine, shop, install):
    shop.build()
    init = f"manifest = {str(shop.manifest)!r}\nimport flavorman\nengine = flavorman.load('acme')"
    install("frame", {"frame/__init__.py": init}, "acme = frame")
    assert machine.json("resolve", "acme")["chosen"]["flavor"] == "cpu" and machine.entries() == []
    assert machine.value("import frame; show(frame.engine.flavor)") == "cpu"


def test_the_package_imports_as_usual_after_its_hooks_were_read(machine, shop, frame):
    frame(f"manifest = {str(shop.manifest)!r}\ndef error(engine, status):\n    return None")
    script = """
    import sys
    flavorman.load("acme").check(0)
    before = [name for name in sys.modules if name.startswith("frame")]
    import frame.hooks
    show([before, frame.hooks.__name__, frame.engine.flavor])"""
    assert machine.value(script) == [[], "frame.hooks", "cpu"]
