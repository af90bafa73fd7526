"""Tests the engines' published CPU builds, which pip fetches into a cache that these tests share."""

import os
import sys

import pytest
from support.machine import ROOT

pytestmark = pytest.mark.real


@pytest.fixture
def machine(machine, tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    return machine.set(FLAVORMAN_CACHE_DIR=shared / "real-engines", FLAVORMAN_FLAVOR="cpu", TF_CPP_MIN_LOG_LEVEL=2)


@pytest.mark.parametrize(
    ("example", "variables", "answer"),
    [
        ("mxnet_matrix_product", {}, "mxnet 1.9.1 cpu: [58.0, 64.0, 139.0, 154.0]"),
        ("mxnet_matrix_product", {"FLAVORMAN_MXNET_VERSION": "1.4.1"}, "mxnet 1.4.1 cpu: [58.0, 64.0, 139.0, 154.0]"),
        ("xgboost_train", {}, "xgboost 3.4.1 cpu: [1.0, 20.0, 33.0]"),
        ("xgboost_train", {"FLAVORMAN_XGBOOST_VERSION": "3.2.0"}, "xgboost 3.2.0 cpu: [1.0, 20.0, 33.0]"),
        ("lightgbm_train", {}, "lightgbm 4.7.0 cpu: twice 40 is about 82"),
        ("onnxruntime_model", {}, "onnxruntime 1.32.0 cpu: [5.0, 0.0]"),
        ("xgboost_objective", {}, "xgboost 3.4.1 cpu: [0.1, 1.5, 3.0]"),
        ("tensorflow_eager", {}, "tensorflow 2.22.0 cpu: [58.0, 64.0, 139.0, 154.0]"),
    ],
)
def test_examples(machine, example, variables, answer):
    assert machine.execute(sys.executable, ROOT / "examples" / f"{example}.py", **variables).stdout == answer + "\n"


def test_all_four_in_one_process(machine):
    output = machine.python(f"""
        import runpy
        for example in ("mxnet_matrix_product", "onnxruntime_model", "tensorflow_eager", "xgboost_train"):
            runpy.run_path({str(ROOT / "examples")!r} + f"/{{example}}.py")""").stdout
    assert [line.split()[0] for line in output.splitlines()] == ["mxnet", "onnxruntime", "tensorflow", "xgboost"]


@pytest.mark.parametrize(
    ("engine", "functions", "constant", "value"), [("mxnet", 281, None, None), ("tensorflow", 285, "TF_INT64", 9)]
)
def test_the_whole_c_api_is_bound(machine, engine, functions, constant, value):
    assert machine.value(f"""
        lib = flavorman.load({engine!r}).lib
        show([sum(callable(getattr(lib, name)) for name in dir(lib)), getattr(lib, {str(constant)!r}, None)])""") == [
        functions,
        value,
    ]


def test_mxnet_2_has_its_own_signatures(machine):
    script = "mx = flavorman.load('mxnet'); show([mx.version, len(mx.ffi.typeof(mx.lib.MXNDArrayCreate).args)])"
    assert machine.value(script) == ["1.9.1", 6]
    assert machine.value(script, FLAVORMAN_MXNET_VERSION="2.0.0b1") == ["2.0.0b1", 7]


@pytest.mark.parametrize(("version", "parameters"), [("1.9.1", 6), ("2.0.0b1", 7)])
def test_a_bare_custom_mxnet_gets_the_declarations_of_its_version(machine, version, parameters):
    for library in os.scandir(os.path.dirname(machine.json("fetch", f"mxnet=={version}")["builds"][0]["path"])):
        if library.is_file():
            os.link(library, machine.work / library.name)
    script = "mx = flavorman.load('mxnet'); show([mx.flavor, len(mx.ffi.typeof(mx.lib.MXNDArrayCreate).args)])"
    assert machine.value(script, MXNET_LIBRARY_PATH=machine.work) == ["custom", parameters]


@pytest.mark.parametrize(
    ("engine", "call", "words"),
    [
        ("mxnet", "lib.MXSymbolCreateFromFile(b'/no/such.json', ffi.new('void **'))", "/no/such.json"),
        ("xgboost", "lib.XGBSetGlobalConfig(b'{\"nonsense\": 1}')", "nonsense"),
        ("tensorflow", "(status := lib.TF_NewStatus(), lib.TF_LoadLibrary(b'/no/such.so', status))[0]", "/no/such.so"),
        (
            "onnxruntime",
            "lib.OrtGetApiBase().GetApi(11).CreateMemoryInfo(b'Abacus', 0, 0, 0, ffi.new('OrtMemoryInfo **'))",
            "not supported",
        ),
    ],
)
def test_check_gives_the_engines_own_error(machine, engine, call, words):
    assert words in machine.value(f"""
        engine = flavorman.load({engine!r}); lib, ffi = engine.lib, engine.ffi
        try: engine.check({call})
        except flavorman.EngineError as error: show(str(error))""")


def test_mxnet_exports_its_choice_and_a_child_chooses_afresh(machine):
    assert machine.value("""
        import json, os, subprocess, sys
        mx = flavorman.load("mxnet", version="<1.5")
        child = json.loads(subprocess.check_output([sys.executable, "-m", "flavorman", "load", "mxnet", "--json"]))
        show([os.environ["MXNET_LIBRARY_PATH"] == mx.path, flavorman.load("mxnet") is mx,
              child["source"], child["version"]])
    """) == [True, True, "cache", "1.4.1"]


def test_the_example_framework(machine):
    script = "import squares; show(squares.square_all([[[1, 2], [3, 4]], [[3]]]))"
    assert machine.value(script, PYTHONPATH=ROOT / "examples/framework") == [[[7, 10], [15, 22]], [[9]]]


def test_a_hand_written_manifest_for_a_shipped_engine(machine, tmp_path):
    shipped = (ROOT / "manifests/xgboost.toml").read_text()
    api = '[api]\ndeclarations = "void XGBoostVersion(int *, int *, int *);"\n'
    (tmp_path / "mine.toml").write_text(f'schema = 1\nname = "xgboost"\n{api}{shipped[shipped.index("[[build]]") :]}')
    assert machine.value(f"show(dir(flavorman.load('xgboost', manifest={str(tmp_path / 'mine.toml')!r}).lib))") == [
        "XGBoostVersion"
    ]


def test_call_with_each_kind_of_status(machine):
    assert machine.value("""
        from flavorman import OUT, EngineError
        def failure(engine, *arguments):
            try:
                engine.call(*arguments)
            except EngineError as error:
                return [error.function, error.status, "trace" in str(error).splitlines()[0].lower()]
        ort, tf, mx, xgb = map(flavorman.load, ("onnxruntime", "tensorflow", "mxnet", "xgboost"))
        api = ort.lib.OrtGetApiBase().GetApi(ort.lib.ORT_API_VERSION)
        environment, graph = ort.call("CreateEnv", 3, "test", OUT), tf.call("TF_NewGraph")
        operation = tf.call("TF_NewOperation", graph, "NoOp", "nothing")
        show([
            failure(ort, api.CreateSession, environment, "absent.onnx", None, OUT),
            ort.call("GetBuildInfoString")[:3],
            tf.call("TF_OperationName", tf.call("TF_FinishOperation", operation)),
            failure(tf, "TF_FinishOperation", tf.call("TF_NewOperation", graph, "Absent", "other")),
            failure(mx, "NNGetOpHandle", "absent", OUT),
            failure(xgb, "XGBSetGlobalConfig", "{"),
        ])""") == [
        ["CreateSession", 3, False],
        "ORT",
        "nothing",
        ["TF_FinishOperation", 3, False],  # TF_INVALID_ARGUMENT
        ["NNGetOpHandle", -1, False],
        ["XGBSetGlobalConfig", -1, False],
    ]


def test_an_older_release_is_bound_with_what_it_has(machine):
    script = """
        ort, xgb = flavorman.load("onnxruntime", version={!r}), flavorman.load("xgboost", version={!r})
        members = dict(ort.ffi.typeof("OrtApi").fields)
        show(["RunAsync" in members, "CreateLoraAdapter" in members, hasattr(xgb.lib, "XGBoosterReset")])"""
    assert machine.value(script.format("1.19.2", "2.1.4")) == [True, False, False]
    assert machine.value(script.format("", "")) == [True, True, True]
