"""`flavorman.install`, as a launcher or a notebook calls it."""

import sysconfig
from pathlib import Path

import pytest
from support.machine import ROOT
from support.server import Server

HOST = "cu130/sm_61"


def call(site, *arguments):
    return f"flavorman.install('xgboost', {', '.join([f'host={HOST!r}', f'python={str(site.python)!r}', *arguments])})"


def test_it_has_the_keys_of_the_command_and_leaves_the_caller_alone(on_the_cpu):
    site, before = on_the_cpu, on_the_cpu.files()
    assert site.machine.value(f"show({call(site, 'dry_run=True')}.checked)") is None and site.files() == before
    shown = site.machine.value(f"""
        import os, signal, sys, threading
        state = lambda: [dict(os.environ), threading.active_count(), str(signal.getsignal(signal.SIGTERM))]
        before, result = state(), {call(site)}
        imported = [name for name in ("packaging", "pip", "requests", "rich", "tomli") if name in sys.modules]
        show([state() == before, imported, result.packages[0].flavor, result.checked[0].verdict, result.fix.install])
    """)
    assert shown == [True, [], "cu129", "gpu", ["xgboost==3.2.0"]]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [("", "bad-setting"), ("['torch']", "bad-setting"), ("'xgboost', host='cpu', require_gpu=True", "gpu-required")],
)
def test_what_is_refused(machine, arguments, code):
    source = f"try: flavorman.install({arguments}{', ' if arguments else ''}dry_run=True)\n"
    assert machine.value(source + "except flavorman.FlavormanError as error: show(error.code)") == code


def test_progress_is_reported_and_what_it_raises_stops_the_install(on_the_cpu, wheels):
    site, before = on_the_cpu, on_the_cpu.files()
    large = wheels.wheel("helper", "3", {"helper.py": "#" * (1 << 20)})
    with Server(wheels.folder) as server:
        site.machine.set(PIP_FIND_LINKS=" ".join(f"{server.url}/{each.name}" for each in wheels.folder.glob("*.whl")))
        site.machine.set(PIP_NO_CACHE_DIR=1)
        stopping = call(site, "progress=lambda *_: 1 / 0")
        assert site.machine.value(f"try: {stopping}\nexcept ZeroDivisionError: show('stopped')") == "stopped"
        assert site.files() == before
        calls = site.machine.value(
            f"calls = []\n{call(site, 'progress=lambda *each: calls.append(each)')}\nshow(calls)"
        )
    of_the_large = [(done, total) for file, done, total in calls if file == large.name]
    assert of_the_large[0][0] == 0 and of_the_large[-1] == (large.stat().st_size,) * 2


def test_a_notebook_that_has_imported_the_old_package_is_told_to_restart(on_the_cpu):
    site = on_the_cpu
    (site.folder / "ours.pth").write_text(f"{ROOT}\n{Path(sysconfig.get_path('platlib'))}\n")
    source = f"import flavorman, xgboost; result = flavorman.install('xgboost', host={HOST!r})\n"
    source += "print([each.code for each in result.warnings])"
    assert site.output(source) == "['restart-needed']"
    assert site.output("import xgboost; print(xgboost.BUILD)") == "xgboost"
