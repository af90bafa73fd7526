"""The smoke script passes here and can fail, and the workflow that runs it is well formed."""

import sys

from support.machine import ROOT

SCRIPT = ROOT / "ci/smoke.py"


def test_every_step_passes(machine):
    report = machine.execute(sys.executable, SCRIPT).stdout
    assert report.count("| ok |") == 11 and str(machine.folder) not in report
    assert list((machine.folder / "tmp").iterdir()) == []


def test_an_engine_that_cannot_load_fails_the_run_and_stops_nothing(machine):
    report = machine.execute(
        sys.executable, SCRIPT, "--engine=xgboost", status=1, XGBOOST_LIBRARY_PATH="/nowhere"
    ).stdout
    assert "| load xgboost | FAILED |" in report and "| undo | ok |" in report


def test_the_workflow(machine, conda):
    linter = conda("actionlint", "actionlint", "shellcheck") / "bin"
    machine.set(PATH=f"{linter}:{machine.env['PATH']}")
    assert machine.execute("actionlint", ROOT / ".github/workflows/test.yml").stdout == ""
