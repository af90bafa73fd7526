"""`Engine.call`, pasted declarations, and stubs."""

import sys

import pytest
from support.machine import ROOT

from flavorman._engines.hooks.backtraces import cause_first

DECLARATIONS = """
const char *acme_error(void);
int acme_dot(const double *a, const double *b, size_t length, int device, double *result);
int join(const char *first, const char **rest, size_t count, const char **text, int *length);
int fill(int32_t *numbers, size_t count);
int is_null(void *pointer);
"""
SOURCE = """
#include <stdint.h>
#include <string.h>
int join(const char *first, const char **rest, size_t count, const char **text, int *length) {
    static char joined[999];
    strcpy(joined, first);
    for (size_t i = 0; i < count; i++) strcat(joined, rest[i]);
    *text = joined, *length = strlen(joined);
    return 0;
}
int fill(int32_t *numbers, size_t count) { while (count--) numbers[count] = count; return 0; }
int is_null(void *pointer) { return pointer ? 0 : 7; }
int twice(int number) { return 2 * number; }
"""
START = """
import numpy as np, pathlib
from flavorman import OUT
acme = flavorman.load("acme")
def failure(*arguments):
    try:
        acme.call(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
"""


@pytest.fixture
def value(machine, shop):
    shop.document["api"] = {"declarations": DECLARATIONS, "last_error": "acme_error"}
    shop.build(source=SOURCE)
    return lambda *expressions: machine.value(START + f"show([{', '.join(expressions)}])")


def test_what_it_converts(value):
    assert value(
        "acme.call('acme_dot', np.array([1.0, 2]), [3, 4], np.int64(2), -1, OUT)",
        "acme.call(acme.lib.join, 'é', [str(n) * 2 for n in range(3)] + [pathlib.Path('/p')], 4, OUT, OUT)",
        "acme.call('join', pathlib.Path('/a'), None, 0, OUT, OUT, check=False)",
        "[acme.call('fill', numbers := np.zeros((2, 2), np.int32), 4), numbers.tolist()]",
        "acme.call('is_null', None, check=False)",
        "acme.call('is_null', b'bytes', check=False)",
    ) == [11, ["é001122/p", 10], [0, "/a", 2], [None, [[0, 1], [2, 3]]], 7, 0]


def test_what_it_refuses(value):
    refused = {
        "'fill', np.zeros(4, np.int64), 4": "TypeError: argument 1 of fill (int32_t *) cannot take elements of int64",
        "'fill', np.zeros(4, np.float32), 4": "cannot take elements of float32",
        "'fill', np.zeros(4, np.uint32), 4": "cannot take elements of uint32",
        "'fill', np.zeros(4, '>i4'), 4": "cannot take elements of >i4",
        "'fill', b'abcd', 1": "cannot take elements of 'B'",
        "'is_null', np.array([None])": "cannot take elements of object",
        "'fill', np.zeros(8, np.int32)[::2], 4": "argument 1 of fill (int32_t *): the array is not contiguous",
        "'fill', np.zeros((2, 2), np.int32, 'F'), 4": "not contiguous",
        "'fill', 'text', 1": "argument 1 of fill (int32_t *) cannot take text",
        "'fill', [1], 1.5": "TypeError: argument 2 of fill (size_t)",
        "'fill', [1], -1": "OverflowError: argument 2 of fill",
        "'fill', [1]": "takes 2 arguments, and was given 1",
        "'is_null', np.zeros(2, '>f4')": "cannot take elements of >f4",
        "'fill', [1], np.float32(1.5)": "cannot take this float32",
        "'join', memoryview(b'abcdef')[:3], None, 0, OUT, OUT": "has no NUL",
        "'is_null', OUT": "OUT cannot be used for it",
        "'join', 'a\\\\0b'.replace('\\\\0', chr(0)), None, 0, OUT, OUT": "ValueError: argument 1 of join",
        "'jion'": "AttributeError: acme 1.0 has no function 'jion' bound. Did you mean 'join'?",
        "[]": "TypeError: [] is neither",
    }
    for (arguments, expected), said in zip(refused.items(), value(*map("failure({})".format, refused)), strict=True):
        assert expected in said, arguments


def test_an_error_has_the_functions_name_and_the_status(machine, value):
    script = "try:\n    acme.call(acme.lib.is_null, None)\n"
    script += "except flavorman.EngineError as error:\n    show([error.function, error.status])"
    assert machine.value(START + script) == ["is_null", 7]


@pytest.mark.parametrize(
    "message",
    [
        "Check failed: no\nStack trace:\n  [bt] (0) libx.so",
        "Check failed: no Stack trace returned 2 entries:\n[bt] (0) libx.so",
        'Traceback (most recent call last):\n  File "libx.so", line 1\nCheck failed: no',
    ],
)
def test_a_backtrace_is_kept_out_of_the_first_line(message):
    first, rest = cause_first(message).split("\n", 1)
    assert first == "Check failed: no" and "libx.so" in rest


def test_declarations_pasted_from_a_header(machine, value):
    pasted = """
        #ifdef __cplusplus
        extern "C" {
        #endif
        #define ACME_RESULT(name) int name
        #define ACME_MOST (1 << 4)
        /** Doubles it. */
        ACME_DLL int twice(_In_ int number) ACME_NOEXCEPT;
        ACME_RESULT(acme_check)(void);
    """
    more = f"(more := flavorman.load('acme', declarations={pasted!r}))"
    assert value(f"{more}.lib.twice(4)", "more.lib.ACME_MOST", "more.lib.acme_check()") == [8, 16, 0]
    script = "try:\n    flavorman.load('acme', declarations='ACME_DLL ACME_NUMBER twice(int);')\n"
    assert "unknown" in machine.value(script + "except flavorman.FlavormanError as error:\n    show(str(error))")


def mypy(machine, *files, status=0):
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--check-untyped-defs", *files]
    return machine.execute(*command, status=status, MYPYPATH=ROOT).stdout


def test_stubs_let_mypy_catch_slips(machine, value):
    machine.run("stubs", "acme", "-o", "typed_acme.py")
    program = "import typed_acme\nacme = typed_acme.load()\nprint(acme.lib.fill([1], 1), acme.call('fill', [1], 1))\n"
    (machine.work / "good.py").write_text(program)
    (machine.work / "bad.py").write_text(program + "acme.lib.fil([1], 1)\nacme.lib.fill([1])\nacme.call('fil')\n")
    assert machine.execute(sys.executable, "good.py").stdout == "0 None\n"
    faults = mypy(machine, "typed_acme.py", "good.py", "bad.py", status=1).splitlines()
    assert [line.split(":")[:2] for line in faults if "error:" in line] == [
        ["bad.py", "4"],
        ["bad.py", "5"],
        ["bad.py", "6"],
    ]


@pytest.mark.real
def test_the_example_framework_passes_mypy_with_its_stubs(machine):
    squares = ROOT / "examples/framework/squares"
    assert machine.run("stubs", "mxnet<2").stdout == (squares / "_mxnet.py").read_text()
    assert "Success" in mypy(machine, "--strict", squares)


@pytest.mark.real
def test_onnxruntime_whose_types_are_opaque(machine):
    machine.run("stubs", "onnxruntime", "-o", "typed_ort.py")
    program = "import typed_ort\napi = typed_ort.load().lib.OrtGetApiBase().GetApi(11)\napi.ReleaseEnv(None)\n"
    (machine.work / "bad.py").write_text(program + "api.ReleaseEnve(None)\n")
    faults = [line for line in mypy(machine, "typed_ort.py", "bad.py", status=1).splitlines() if "error:" in line]
    assert [line.split(":")[:2] for line in faults] == [["bad.py", "4"]]
    assert machine.value("""
        pasted = "ORT_API_STATUS(OrtSessionOptionsAppendExecutionProvider_CPU, _In_ OrtSessionOptions* o, int arena)"
        ort = flavorman.load("onnxruntime", declarations=pasted + "\\nORT_ALL_ARGS_NONNULL;")
        options = ort.call("CreateSessionOptions", flavorman.OUT)
        ort.call("OrtSessionOptionsAppendExecutionProvider_CPU", options, 1)
        try:
            ort.call("SetIntraOpNumThreads", flavorman.OUT, 1)
        except TypeError:
            show(ort.call("GetVersionString") == ort.version)""")
