import shlex

import pytest
from support.machine import COMMAND
from support.terminal import on_a_terminal

import flavorman
from flavorman._cli.examples import EXAMPLES
from flavorman._cli.parser import build_parser

HOSTILE = "[bold]x[/]\x1b]0;title\x07\x9b2J"


def test_version(machine):
    assert machine.run("--version").stdout == f"flavorman {flavorman.__version__}\n"


@pytest.mark.parametrize(
    "words", ["-x", "lod", "resolve", "cache", "cache prune --older-than soon", "manifest add x.toml"]
)
def test_wrong_usage(machine, words):
    result = machine.run(*words.split(), status=2)
    assert (result.stdout, result.stderr.startswith("usage:")) == ("", True)


@pytest.mark.parametrize("example", [example for examples in EXAMPLES.values() for example in examples])
def test_the_examples_in_the_help_parse(example):
    words = shlex.split(example.split(" >")[0].split(" | ")[0].split(" -- ")[0])
    assert build_parser().parse_args(words).command == words[0]


@pytest.mark.parametrize(
    "words",
    [
        "--help",
        "fetch --help",
        "manifest add --help",
        "detect",
        "list",
        "list xgboost",
        "resolve mxnet",
        "doctor",
        "cache list",
    ],
)
def test_screens_fit_80_columns_and_honour_no_color(machine, driver, words):
    driver("cu130/sm_90")
    machine.set(FLAVORMAN_MXNET_VERSION="<2")
    status = 1 if words == "doctor" else 0  # MXNet has no build for that GPU
    screen = on_a_terminal(
        machine, *COMMAND, *words.split(), status=status, NO_COLOR=1, COLUMNS=80, FLAVORMAN_CACHE_DIR="/no/cache"
    )
    too_long = [line for line in screen.splitlines() if len(line) > 80 and max(map(len, line.split())) < 60]
    assert (too_long, "\x1b" in screen, len(screen) > 20) == ([], False, True)


def test_a_terminal_gets_colour_and_a_bar(machine, shop):
    shop.build()
    screen = on_a_terminal(machine, *COMMAND, "load", "acme")
    assert "\x1b[1;32macme 1.0 cpu" in screen and "━" in screen


def test_foreign_text_is_neither_markup_nor_control_codes(machine, shop, driver):
    shop.build(yanked=HOSTILE)
    driver(GPU_NAME='"[red]GPU\\033[2J"')
    for words in (["list", "acme"], ["resolve", "acme"], ["load", "acme==1.0"], ["detect"], ["inspect", HOSTILE]):
        screen = on_a_terminal(
            machine, *COMMAND, *words, status=int(words[0] in ("resolve", "inspect")), NO_COLOR=1, TERM="dumb"
        )
        assert not {"\x1b", "\x07", "\x9b"} & set(screen)
        assert "[bold]x[/]\\x1b" in screen or "[red]GPU\\x1b" in screen


def test_resolve_leads_with_the_answer_and_folds_other_platforms(machine):
    screen = machine.run("resolve", "xgboost", "--host", "cu130/sm_61").stdout
    assert screen.startswith("xgboost 3.2.0 cu129, on GPU 0") and "Windows" not in screen
    assert "Windows" in machine.run("resolve", "xgboost", "-v").stdout


def test_a_failed_resolve_still_lists_the_rejected(machine):
    document = machine.json("resolve", "xgboost>99", status=1)
    assert (document["chosen"], document["error"]["code"], len(document["rejected"]) > 5) == (None, "no-build", True)


def test_a_closed_pipe_ends_quietly(machine):
    with machine.start(*COMMAND, "list", "--json") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_deleted_working_folder(machine, shop):
    shop.build()
    prefix = ["sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; exec "$@"', "-"]
    assert machine.value('show(flavorman.load("acme").lib.ACME_CPU)', prefix=prefix) == -1


def test_the_public_surface():
    assert [name for name in dir(flavorman) if not name.startswith("_")] == sorted(flavorman.__all__)
    assert all(getattr(flavorman, name).__doc__ for name in flavorman.__all__)
