"""Windows' Python under Wine, with the real Windows wheels and a simulated driver built with MinGW."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from make import build_acme, build_driver
from support.llama import generate
from support.llama_builds import VERSION, cross_built, real_package
from support.machine import ROOT, Machine, codes, warning
from support.real_site import UV
from support.shop import at_load
from support.site import files_under, told, words_of

from flavorman._ground.base.onnx_model import small_model

MINGW = "x86_64-w64-mingw32-gcc"


def in_wine(path):
    return "Z:" + str(path).replace("/", "\\")


class Windows(Machine):
    def run(self, *words, **options):
        return self.execute(*self.interpreter, "-m", "flavorman", *words, **options)

    def python(self, source, prefix=(), **options):
        (self.work / "script.py").write_text(source)
        return self.execute(*self.interpreter, "script.py", **options)


@pytest.fixture(scope="module")
def installation(conda, work, tmp_path_factory):
    prefix, builder = (conda("win", "--platform", "win-64", "python=3.12"), Machine(tmp_path_factory.mktemp("wine")))
    site = builder.install_for("3.12", ["win_amd64"], "colorama")
    variables = {
        "WINEPREFIX": work / "wine",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "wbemprox=",  # Wine's WMI aborts under Python's platform module, which pip uses
        "LC_ALL": "C.UTF-8",
        "PYTHONPATH": in_wine(site),
    }
    builder.execute(
        "sh",
        "-c",
        "wineboot --init >/dev/null 2>&1; wineserver -w; wineserver -p >/dev/null 2>&1; wineboot >/dev/null 2>&1",
        **variables,
    )
    yield prefix / "python.exe", variables
    builder.execute("wineserver", "-k", **variables)


@pytest.fixture
def windows(installation, tmp_path):
    windows = Windows(tmp_path)
    windows.interpreter = ["wine", installation[0]]
    windows.cache = tmp_path / "caché 缓存"
    return windows.set(**installation[1], FLAVORMAN_CACHE_DIR=in_wine(windows.cache))


@pytest.fixture
def driver(installation):
    system = installation[1]["WINEPREFIX"] / "drive_c/windows/system32"
    yield lambda host, folder=system, **more: build_driver(folder, host, compiler=MINGW, windows=True, **more)
    for name in ("nvcuda.dll", "nvml.dll"):
        (system / name).unlink(missing_ok=True)


def stock(windows, *engines):
    """Fills a mirror from Linux, as a login node would."""
    (profile := windows.folder / "windows.json").write_text(windows.run("detect", "--json").stdout, "utf-16")
    Machine(windows.folder / "login").run("fetch", *engines, "--host", profile, "--to", windows.folder / "mirror")
    windows.set(FLAVORMAN_MIRROR=in_wine(windows.folder / "mirror"))


def test_the_driver_comes_from_the_system_folder_only(windows, driver):
    driver("cu124/sm_86", windows.work)
    profile = windows.json("detect", WINEPATH=in_wine(windows.work))
    assert (profile["os"], profile["arch"], profile["gpus"], profile["problems"]) == ("windows", "x86_64", [], [])
    driver("cu124/sm_86")
    assert windows.json("detect")["driver"] == {"version": "551.61", "cuda": "12.4"}


@pytest.mark.parametrize(("behaviour", "code"), [({"CRASHES": 1}, "driver-error"), ({"HANGS": 1}, "probe-timeout")])
def test_a_bad_driver(windows, driver, behaviour, code):
    driver("cu124/sm_86", **behaviour)
    assert [problem["code"] for problem in windows.json("detect", FLAVORMAN_PROBE_TIMEOUT=8)["problems"]] == [code]


@pytest.mark.parametrize(
    ("host", "build"), [(None, "3.4.1 cpu"), ("cu124/sm_61", "3.2.0 cu129"), ("cu130/sm_90", "3.4.1 cu133")]
)
def test_xgboost(windows, driver, host, build):
    if host:
        driver(host)
    stock(windows, "xgboost")
    for _ in range(2):
        result = windows.execute(*windows.interpreter, in_wine(ROOT / "examples/xgboost_train.py"), "--cpu")
        assert result.stdout.strip() == f"xgboost {build}: [1.0, 20.0, 33.0]"
    is_cold = "import sys; flavorman.load('xgboost'); show('pickle' in sys.modules)"
    assert [windows.value(is_cold) for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("engine", "example", "answer"),
    [
        ("onnxruntime", "onnxruntime_model", "onnxruntime 1.32.0 cpu: [5.0, 0.0]"),
        ("mxnet", "mxnet_matrix_product", "mxnet 1.7.0.post2 cpu: [58.0, 64.0, 139.0, 154.0]"),
    ],
)
def test_other_engines(windows, engine, example, answer):
    stock(windows, engine)
    assert windows.execute(*windows.interpreter, in_wine(ROOT / f"examples/{example}.py")).stdout.strip() == answer


def test_call_gives_onnxruntime_its_paths_as_utf16(windows):
    stock(windows, "onnxruntime")
    (model := windows.work / "modèle 模型.onnx").write_bytes(small_model())
    script = f"""
        import pathlib
        ort, out, path = flavorman.load("onnxruntime"), flavorman.OUT, {in_wine(model)!a}
        environment = ort.call("CreateEnv", 3, "test", out)
        sessions = [ort.call("CreateSession", environment, each, None, out) for each in (path, pathlib.Path(path))]
        show([ort.call("SessionGetInputCount", session, out) for session in sessions])"""
    assert windows.value(script) == [1, 1]


def test_pip_runs_there(windows):
    stock(windows, "xgboost")
    pip = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": in_wine(windows.folder / "mirror"), "PIP_CERT": None}
    assert windows.json("load", "xgboost", FLAVORMAN_MIRROR=None, **pip)["version"] == "3.4.1"


def test_cards_that_are_planted_in_the_registry(windows):
    cards = {
        "VEN_1002&DEV_747E": "AMD Radeon(TM) Graphics",
        "VEN_8086&DEV_E20B": "Intel(R) Graphics",
        "VEN_8086&DEV_9A49": "Iris Xe",
    }
    keys = {
        rf"HKLM\SYSTEM\CurrentControlSet\Enum\PCI\{ids}&SUBSYS_00000000&REV_C8": name for ids, name in cards.items()
    }
    display = "{4d36e968-e325-11ce-bfc1-08002be10318}"

    def with_the_cards(*words):
        """Wine removes unknown graphics cards whenever it sets up its display, so they are added each time."""
        for key, name in keys.items():
            values = {"ClassGUID": display, "Class": "Display", "DeviceDesc": name, "Driver": rf"{display}\0001"}
            for value, text in values.items():
                windows.execute("wine", "reg", "add", rf"{key}\0001", "/v", value, "/d", text, "/f")
        return windows.json(*words)

    try:
        devices = with_the_cards("detect")["devices"]
        planned = with_the_cards("install", "torch", "--dry-run")
    finally:
        for key in keys:
            windows.execute("wine", "reg", "delete", key, "/f")
    found = [(each["api"], each.get("target"), each["kind"]) for each in devices if each["api"] != "vulkan"]
    assert found == [("rocm", "gfx1101", "discrete"), ("xpu", "bmg", "discrete"), ("xpu", None, "integrated")]
    assert devices[0]["name"] == "AMD Radeon(TM) Graphics" and planned["packages"][0]["accelerator"] == "xpu", planned


def test_check_fix_and_undo_on_real_windows_wheels(windows, driver, work):
    driver("cu129/sm_86")
    windows.execute(*windows.interpreter, "-m", "venv", "--without-pip", "env")
    site, python = windows.work / "env/Lib/site-packages", ["--python", "env"]
    for_windows = ["--python-version=3.12", "--python-platform=x86_64-pc-windows-msvc", "--no-deps", "--no-build"]
    pins = ["torch==2.10.0", "torchvision==0.24.1", "ctranslate2==4.5.0", "onnxruntime-directml==1.24.4"]
    pins += ["xgboost-cpu==3.2.0", "tensorflow-intel==2.18.0"]
    Machine(windows.folder / "linux").execute(
        UV, "pip", "install", "--target", site, *for_windows, *pins, UV_CACHE_DIR=work / "uv"
    )
    windows.set(FLAVORMAN_TORCH_INDEX=in_wine(windows.folder / "no such index"))

    reports = {each["name"]: each for each in windows.json("check", *python, status=1)["packages"]}
    assert {name: told(each) for name, each in reports.items()} == {
        "torch": ("cpu", ["cpu-build"]),
        "torchvision": ("broken", ["companion-mismatch"]),
        "ctranslate2": ("broken", ["missing-library"]),
        "onnxruntime-directml": ("unknown", ["no-gpu-code"]),
        "xgboost-cpu": ("cpu", ["cpu-build"]),
        "tensorflow-intel": ("cpu", ["cpu-build"]),
    }
    assert "cudnn_ops64_9.dll" in words_of(reports["ctranslate2"]) and "WSL" in words_of(reports["tensorflow-intel"])

    index = windows.folder / "index"
    download = [sys.executable, "-m", "pip", "download", "--dest", index, "--only-binary=:all:", "--platform=win_amd64"]
    Machine(windows.folder / "linux").execute(
        *download, "--python-version=3.12", "--no-deps", "xgboost==3.2.0", "numpy", "scipy"
    )
    before = files_under(site)
    pip = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": in_wine(index), "PIP_CERT": None}
    assert [told(each) for each in windows.json("check", "xgboost", "--fix", "--yes", *python, **pip)["packages"]] == [
        ("gpu", [])
    ]
    assert windows.json("install", "--undo", "--yes", *python)["undone"] and files_under(site) == before


@pytest.fixture
def acme(windows, shop):
    def publish(flavor, source="", links=(), **keys):
        (more := shop.scratch() / "more.c").write_text(source)
        library = build_acme(
            more.parent / "acme.dll",
            flavor,
            sources=[more],
            flags=["-static-libgcc", "-static", *links],
            compiler=MINGW,
        )
        archive = shop.pack(f"acme-{flavor}.zip", {"bin/acme.dll": library})
        shop.build(flavor, archive=archive, library="bin/acme.dll", platform="win_amd64", **keys)

    windows.set(FLAVORMAN_MANIFEST_PATH=in_wine(shop.folder))
    return publish


def test_a_runtime_in_another_folder_is_found(windows, shop, acme, driver):
    (source := shop.scratch() / "blas.c").write_text("int blas(void) { return 1; }")
    windows.execute(MINGW, "-shared", "-o", blas := source.parent / "cublasLt64_12.dll", source)
    shop.runtime("cublas.zip", blas, cuda="12.9", platform="win_amd64")
    acme("cu124", "int blas(void); int use(void) { return blas(); }", [blas], needs=["cublasLt64_12.dll"])
    driver("cu124/sm_86")
    assert windows.json("inspect", in_wine(shop.folder / "acme-cu124.zip"))["needs"] == ["cublaslt64_12.dll"]
    assert windows.json("load", "acme")["gpus"] == [0]


def test_a_crashing_build_is_passed_over(windows, acme, driver):
    acme("cpu")
    acme("cu124", at_load("abort()"))
    driver("cu124/sm_86")
    report = windows.json("load", "acme")
    assert (codes(report), "cu124" in warning(report, "build-skipped")) == (["build-skipped", "cpu-fallback"], True)


def test_files_in_use_are_kept_and_run_passes_on_the_status(windows, acme):
    acme("cpu")
    script = """
import subprocess, sys
flavorman.load("acme")
prune = [sys.executable, "-m", "flavorman", "cache", "prune", "--all", "--json"]
print(subprocess.check_output(prune, text=True).replace("\\n", ""))"""
    assert "build" in [entry["kind"] for entry in windows.value(script)["in_use"]]
    windows.run("run", "acme", "--", "cmd", "/c", "exit 7", status=7)
    windows.run("cache", "prune", "--all")
    assert windows.entries() == []


def test_a_need_that_the_system_meets(windows, acme):
    acme("cpu", needs=["winhttp.dll"])
    assert windows.json("load", "acme")["warnings"] == []


def test_real_cudnn_answers(windows, acme, driver):
    acme("cu124", needs=["cudnn64_9.dll"])
    driver("cu124/sm_86")
    (profile := windows.folder / "windows.json").write_text(windows.run("detect", "--json").stdout)
    login = Machine(windows.folder / "login").set(FLAVORMAN_MANIFEST_PATH=windows.folder / "shop")
    login.run("fetch", "acme", "--host", profile, "--to", windows.folder / "mirror")
    script = "import ctypes; flavorman.load('acme'); show(ctypes.WinDLL('cudnn64_9.dll', winmode=0).cudnnGetVersion())"
    assert windows.value(script, FLAVORMAN_MIRROR=in_wine(windows.folder / "mirror")) // 10000 == 9


@pytest.fixture
def llama_for_windows(request, work, tmp_path):
    """Publishes llama.cpp with conda-forge's own MKL, and returns a Linux machine that can reach that channel."""
    files = ["mkl-2025.3.0-hac47afa_455.conda", "llvm-openmp-22.1.5-h4fa8253_1.conda", "openssl-3.6.4-hf411b9b_0.conda"]
    real = [real_package(work, "win-64", file) for file in files]
    if not (blas := work / "blas").exists():
        subprocess.run(["micromamba", "package", "extract", real[0], blas], check=True)
        for header in Path("/usr/include/x86_64-linux-gnu").glob("cblas*.h"):
            shutil.copy(header, blas)
    options = ["-DGGML_BLAS=ON", f"-DBLAS_LIBRARIES={blas}/Library/bin/mkl_rt.2.dll", f"-DBLAS_INCLUDE_DIRS={blas}"]
    options += ["-DGGML_OPENMP=OFF", "-DCMAKE_C_FLAGS=-D_WIN32_WINNT=0x0601"]  # MinGW's headers lack newer calls
    members, loader = cross_built(work, "Windows", f"{MINGW}-posix", *options)
    of_mingw = {}  # which stand for Microsoft's runtime
    for name in ("libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll"):
        path = subprocess.check_output([f"{MINGW}-posix", f"-print-file-name={name}"], text=True)
        of_mingw[f"Library/bin/{name}"] = Path(path.strip())

    channel = request.getfixturevalue("channel")
    for archive in real:
        channel.republish(archive, "win-64")
    channel("libvulkan-loader-1.4-h0_0.conda", loader, subdir="win-64")
    channel("libstdcxx-12-h0_0.conda", of_mingw, subdir="win-64")
    depends = ["mkl", "llvm-openmp", "openssl", "libvulkan-loader", "libstdcxx"]
    channel(f"llama.cpp-{VERSION}-cpu_mkl_h0a1b2c3_0.conda", members, depends, "win-64")
    return request.getfixturevalue("machine")


def test_llama_cpp_generates_the_tokens_that_it_does_on_linux(windows, llama_for_windows, work, tmp_path):
    expected = generate(Machine(tmp_path / "here").set(FLAVORMAN_CACHE_DIR=work / "cache")).tokens
    assert "flavorman update llama" in windows.error("load", "llama", code="no-build")

    # conda's clients do not run under Wine, so Linux fills the cache for it.
    (profile := tmp_path / "windows.json").write_text(windows.run("detect", "--json").stdout)
    added = llama_for_windows.json("update", "llama", "--host", profile, FLAVORMAN_CACHE_DIR=windows.cache)
    assert ([each["flavor"] for each in added["added"]], codes(added)) == (["vulkan"], [])

    for _ in ("cold", "warm"):
        seen = generate(windows)
        assert (seen.accelerator, seen.warnings, seen.tokens) == ("cpu", {}, expected)
    assert "example usage" in windows.run("run", "llama", "--", "llama-simple", status=1).stdout


def test_the_smoke_script(windows, conda):
    # From 3.12 on, Python copies files with a function that Wine 8 lacks, and pip copies files.
    python = conda("win311", "--platform", "win-64", "python=3.11") / "python.exe"
    certificates = {name: in_wine(windows.env[name]) for name in ("PIP_CERT", "SSL_CERT_FILE") if name in windows.env}
    (windows.work / "constraints.txt").write_text("numpy<2")  # numpy 2 also calls a function that Wine 8 lacks
    windows.set(PIP_CONSTRAINT=in_wine(windows.work / "constraints.txt"))
    script = in_wine(ROOT / "ci/smoke.py")
    engines = [f"--engine={name}" for name in ("xgboost", "lightgbm", "onnxruntime", "tensorflow")]
    report = windows.execute("wine", python, script, *engines, PIP_FIND_LINKS=None, **certificates).stdout
    print(report)
    assert report.count("| ok |") == 8 and "| load tensorflow | skipped |" in report
