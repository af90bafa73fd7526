"""The manifests' own declarations, held against the makers' headers by the compiler; and real headers' bindings."""

import re

import cffi
import pytest
from c_apis import LIGHTGBM, ONNXRUNTIME, XGBOOST, header_of
from packaging.version import Version
from support.compiler import compare
from support.shop import shipped

from flavorman._ground.model.conda import parse_file_name

# Two function types agree if each part does; an enum is passed as an int.
AGREEMENT = """
#include <cstddef>
#include <cstdint>
#include <type_traits>
template <class T, class = void> struct Plain { using type = T; };
template <class T> struct Plain<T, std::enable_if_t<std::is_enum_v<T> && sizeof(T) == sizeof(int)>>
    { using type = int; };
template <class T> struct Plain<T *, std::enable_if_t<!std::is_function_v<T>>>
    { using type = typename Plain<std::remove_cv_t<T>>::type *; };
template <class R, class... A> auto plain(R (*)(A...)) -> typename Plain<R>::type (*)(typename Plain<A>::type...);
#define AGREE(theirs, ...) \\
    static_assert(std::is_same_v<decltype(plain(theirs)), decltype(plain((__VA_ARGS__) nullptr))>, #theirs);
"""


def compiles(machine, header, checks, include=None):
    (machine.work / "check.cc").write_text(f'#include "{header}"\n{AGREEMENT}' + "\n".join(checks))
    flags = ["-std=c++17", "-fsyntax-only", "-Wno-deprecated-declarations", f"-I{include or header.parent}"]
    return machine.execute("g++", *flags, "check.cc").stderr == ""


def function_checks(declarations):
    found = re.findall(r"^([\w ]+[ *]+)(\w+)(\(.*\));$", declarations, re.MULTILINE)
    assert len(found) == len(re.findall(r"^\S.*\);$", declarations, re.MULTILINE))
    types = {name: f"{result} (*){parameters}" for result, name, parameters in found}
    # C++ sees two functions of this name, and a cast picks the one that has exactly our type.
    overloaded = {"TFE_NewTensorHandle"}
    return [
        f"auto {name}_ = static_cast<{ours}>(&{name});" if name in overloaded else f"AGREE(&{name}, {ours})"
        for name, ours in types.items()
    ]


def constant_checks(declarations, but=""):
    return [
        f'static_assert({name} == {value}, "{name}");'
        for name, value in re.findall(r"#define (\w+) (\d+)", declarations)
        if name != but
    ]


def as_of(name, file):
    return shipped(name).api.as_of(Version(parse_file_name(file).version)).declarations


@pytest.mark.parametrize("file", XGBOOST)
def test_xgboost(machine, work, file):
    header = header_of(file, "c_api.h", work / "headers")
    theirs = set(re.findall(r"^XGB_DLL [^(]*?(\w+)\s*\(", header.read_text(), re.MULTILINE))
    prototypes = re.findall(r"^(?!typedef)\w.*\);$", as_of("xgboost", file), re.MULTILINE)
    ours = {re.search(r"(\w+)\(", line)[1]: line for line in prototypes}
    assert theirs - set(ours) == ({"XGDMatrixCreateFromDataIter"} if "-2." in file else set())
    checks = function_checks("\n".join(ours[name] for name in theirs & set(ours)))
    assert len(checks) > 80 and compiles(machine, header, checks)
    with pytest.raises(AssertionError, match="XGBoosterFree"):
        compiles(machine, header, ["AGREE(&XGBoosterFree, int (*)(long))"])


@pytest.mark.parametrize("file", LIGHTGBM)
def test_lightgbm(machine, work, file):
    header, declarations = header_of(file, "c_api.h", work / "headers"), as_of("lightgbm", file)
    theirs = set(re.findall(r"^[^ ].*? (LGBM_\w+)\(", header.read_text(), re.MULTILINE)) - {"LGBM_SetLastError"}
    ours = {re.search(r"(\w+)\(", line)[1]: line for line in re.findall(r"^\w.*\);$", declarations, re.MULTILINE)}
    assert theirs - set(ours) == ({"LGBM_DatasetCreateFromMats"} if "-4.5" in file else set())
    checks = function_checks("\n".join(ours[name] for name in theirs & set(ours))) + constant_checks(declarations)
    assert len(checks) > 100 and compiles(machine, header, checks, header.parents[1])


@pytest.mark.parametrize("file", ONNXRUNTIME)
def test_onnxruntime(machine, work, file):
    header, declarations = header_of(file, "onnxruntime_c_api.h", work / "headers"), as_of("onnxruntime", file)
    (ffi := cffi.FFI()).cdef(declarations)
    text = header.read_text()
    checks = [
        check
        for check in constant_checks(declarations, but="ORT_API_VERSION")
        if re.search(rf"\b{check[14:].split()[0]}\b", text)
    ]
    for struct in (name for name in ffi.list_types()[1] if re.fullmatch(r"Ort\w*Api(Base)?", name)):
        if not ffi.typeof(f"struct {struct}").fields or f"struct {struct} {{" not in text:
            continue
        checks.append(f'static_assert(sizeof({struct}) == {ffi.sizeof(struct)}, "all of {struct}");')
        body = re.search(rf"^struct {struct} {{[^}}]*", declarations, re.MULTILINE)[0]
        for name, field in ffi.typeof(struct).fields:
            result, parameters = re.search(rf"^ +(.*?)\(\*{name}\)(.*);$", body, re.MULTILINE).groups()
            checks.append(f'static_assert(offsetof({struct}, {name}) == {field.offset}, "{name}");')
            checks.append(f"AGREE({struct}{{}}.{name}, {result} (*){parameters})")
    assert len(checks) > 500 and compiles(machine, header, checks)


@pytest.mark.parametrize("engine", ["mxnet==1.9.1", "mxnet==2.0.0b1", "tensorflow==2.22.0"])
def test_declarations_for_custom_builds_with_no_headers(stocked, engine):
    name = engine.partition("==")[0]
    fetched = stocked.json("fetch", engine, "--host", "cpu")["builds"][0]
    build = next(build for build in shipped(name).builds if build.file == fetched["file"])
    root = stocked.work / fetched["path"].removesuffix(build.library)
    includes = [f'#include "{root / header}"' for header in build.api.headers[1:] if (root / header).exists()]
    checks = [*includes, *function_checks(build.api.declarations), *constant_checks(build.api.declarations)]
    assert compiles(stocked, root / build.api.headers[0], checks, root / name / "include")


@pytest.mark.parametrize(
    ("package", "headers", "least", "unbound"),
    [
        ("zlib", ["zlib.h"], 75, []),
        ("libsqlite", ["sqlite3.h"], 250, []),
        ("zstd", ["zstd.h", "zdict.h"], 65, []),
        ("liblightgbm=*=cpu*", ["LightGBM/c_api.h"], 80, []),
        ("llama.cpp=*=cpu*", ["llama.h", "ggml-backend.h", "gguf.h"], 600, []),
        ("libxgboost=3.4.1=cpu*", ["xgboost/c_api.h"], 80, []),
        ("onnxruntime-cpp=1.24.2=*cpu", ["onnxruntime_c_api.h"], 1, []),
    ],
    ids=lambda value: value.partition("=")[0] if isinstance(value, str) else "",
)
def test_real_headers_against_the_compiler(conda, tmp_path, package, headers, least, unbound):
    include = conda(f"headers-{package.partition('=')[0]}", "--no-deps", package) / "include"
    found = compare([next(include.rglob(header)) for header in headers], tmp_path, [f"-I{include}"])
    assert (found.wrong, list(found.unbound)) == ([], unbound) and len(found.functions) >= least


@pytest.mark.parametrize("engine", ["mxnet==1.9.1", "mxnet==2.0.0b1", "tensorflow==2.22.0"])
def test_the_engines_headers_against_the_compiler(stocked, tmp_path, engine):
    name = engine.partition("==")[0]
    fetched = stocked.json("fetch", engine, "--host", "cpu")["builds"][0]
    build = next(build for build in shipped(name).builds if build.file == fetched["file"])
    root = stocked.work / fetched["path"].removesuffix(build.library)
    headers = [root / header for header in build.api.headers if (root / header).exists()]
    found = compare(headers, tmp_path, [f"-I{root / name / 'include'}"])
    assert (found.wrong, found.unbound) == ([], {}) and len(found.functions) > 200
