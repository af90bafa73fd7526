"""The verdict `gpu` needs every test to be made and passed, and `cpu` needs evidence.

The packages here have no rule of their own.
"""

import json

import pytest
from support.dll import dll
from support.mach_o import dylib
from support.shop import fatbin
from support.site import NEW_GPUS, OLD_GPUS, TORCH_FUNCTION, told, words_of

ADA, WINDOWS = "cu130/sm_89", "windows/cu129/sm_86"
BUILT_HERE = "cp311-cp311-linux_x86_64"
CLEAN, UNTESTED = ("gpu", []), ("unknown", ["not-tested"])


def with_strings(*texts):
    return "".join(f'const char *text{number} = "{text}";' for number, text in enumerate(texts))


def package(wheels, name="acme", version="1.0", more=(), requires=(), tag="py3-none-any", **library):
    files = {f"{name}/_core.abi3.so": wheels.library("_core.abi3.so", **library), **dict(more)}
    return wheels.wheel(name, version, files, requires, tag=tag)


def with_fatbins(*fatbins):
    data = ",".join(map(str, b"".join(fatbins)))
    return f'__attribute__((used, section(".nv_fatbin"))) static const unsigned char code[] = {{{data}}};'


@pytest.fixture
def profile(tmp_path):
    def save(os="linux", arch="x86_64", sm="sm_89", **keys):
        gpu = {"driver": {"cuda": "12.9"}, "gpus": [{"sm": sm}]} if sm else {}
        (tmp_path / "host.json").write_text(json.dumps({"os": os, "arch": arch, **gpu, **keys}))
        return tmp_path / "host.json"

    return save


@pytest.mark.parametrize(
    ("sign", "said", "accelerator"),
    [
        ({"source": with_strings("libOpenCL.so.1")}, "OpenCL", None),
        ({"source": with_strings("clIcdGetPlatformIDsKHR")}, "OpenCL", None),
        ({"source": with_strings("/usr/lib/libcuda.so.1")}, "CUDA", None),
        ({"links": "libvulkan.so.1"}, "Vulkan", "vulkan"),
        ({"links": "libsycl.so.8"}, "oneAPI", "xpu"),
        ({"more": {"acme/kernel.cu": ""}}, ".cu files", None),
        ({"more": {"acme/packed.so": "\0" * 5000}}, "cannot read", None),
        ({"requires": ["cupy-cuda12x"]}, "through cupy-cuda12x", None),
    ],
)
def test_a_sign_of_a_gpu_is_not_a_cpu_build(site, wheels, sign, said, accelerator):
    links = {"links": (wheels.library(sign["links"]),)} if "links" in sign else {}
    report = site.add(package(wheels, **sign | links)).check(ADA, "acme")["acme"]
    assert told(report) == ("unknown", ["no-gpu-code"]) and said in words_of(report)
    assert (report["accelerator"], report["gpus"]) == (accelerator, []) and site.check(ADA) == {}


def test_a_message_or_a_test_dependency_is_no_sign(site, wheels):
    site.add(
        package(
            wheels,
            source=with_strings("cannot open libcuda.so.1"),
            requires=["torch; extra == 'tests'", "jax; extra == 'more'"],
        )
    )
    assert told(site.check(ADA, "acme")["acme"]) == ("cpu", ["cpu-build"])


def test_kernels_that_are_full_of_zeros(site, wheels):
    library = site.add(package(wheels, sass=OLD_GPUS)).folder / "acme/_core.abi3.so"
    code = fatbin(OLD_GPUS, ["87a"], (8, 5))
    library.write_bytes(library.read_bytes().replace(code, bytes(len(code))))
    assert told(site.check(ADA, "acme", status=1)["acme"]) == ("broken", ["files-missing"])
    assert list(site.check(ADA, status=1)) == ["acme"]


def test_a_toolkit_that_cannot_be_told_leaves_an_older_driver_untested(site, wheels):
    site.add(package(wheels, source=with_fatbins(fatbin(NEW_GPUS))))
    assert told(site.check("cu122/sm_89")["acme"]) == UNTESTED and told(site.check(ADA)["acme"]) == CLEAN


def test_a_library_that_it_only_names(site, wheels):
    site.add(
        package(wheels, sass=OLD_GPUS, source=with_strings("libcublas.so.12", "libcufft.so.12", "libcudart.so.12"))
    )
    report = site.check(ADA)["acme"]
    assert told(report) == UNTESTED and report["gpus"] == [] and report["fix"]["install"] == ["nvidia-cublas-cu12"]
    wheels.nvidia("cublas", 12, "12.9.1", "libcublas.so.12")
    assert [told(each) for each in site.fix(ADA)["packages"]] == [CLEAN]


@pytest.mark.parametrize(("version", "part"), [("8.9.7", "libcudnn_ops_infer.so.8"), ("9.1.0", "libcudnn_ops.so")])
def test_the_parts_of_a_cudnn_that_it_brings(site, wheels, version, part):
    front = wheels.library(f"libcudnn-0123abcd.so.{version}", source=with_strings(part, part.replace("ops", "cnn")))
    site.add(package(wheels, sass=OLD_GPUS, links=(front,), more={f"acme.libs/{front.name}": front}))
    report = site.check(ADA, status=1)["acme"]
    assert told(report) == ("broken", ["missing-library"])
    assert report["fix"]["install"] == [f"nvidia-cudnn-cu12=={version[0]}.*"] and report["fix"]["preload"]
    names = [f"{each.partition('.')[0]}.so.{version[0]}" for each in (part, part.replace("ops", "cnn"))]
    site.add(
        wheels.wheel("nvidia-cudnn-cu12", version, {f"nvidia/cudnn/lib/{each}": wheels.library(each) for each in names})
    )
    assert told(site.check(ADA)["acme"]) == ("partly", ["needs-preload"])


@pytest.mark.parametrize(
    ("version", "verdict"), [(None, UNTESTED), ("9.1.0", ("broken", ["missing-library"])), ("9.8.0", CLEAN)]
)
def test_a_profiles_cudnn_is_held_to_its_version(site, wheels, profile, version, verdict):
    requires = ["nvidia-cudnn-cu12>=9.3; extra == 'cudnn'"]
    site.add(package(wheels, sass=OLD_GPUS, links=(wheels.library("libcudnn.so.9"),), requires=requires))
    host = profile(libraries=[{"soname": "libcudnn.so.9", "path": "/usr/lib/libcudnn.so.9", "version": version}])
    assert told(site.check(host, status=int(verdict[0] == "broken"))["acme"]) == verdict


@pytest.mark.parametrize("name", ["libcupti.so.12", "libnvvm.so.4", "libnvrtc.so", "libcudnn.so", "libcutensor.so.2"])
def test_other_libraries_that_it_may_open(site, wheels, name):
    assert told(site.add(package(wheels, sass=OLD_GPUS, source=with_strings(name))).check(ADA)["acme"]) == UNTESTED


def test_the_module_over_a_library_of_kernels_is_judged_too(site, wheels):
    kernels = wheels.library("libkernels.so", OLD_GPUS)
    more, calls = {"acme/libkernels.so": kernels}, "void _ZN3c105otherEv(void); void call(void) { _ZN3c105otherEv(); }"
    site.add(package(wheels, links=(kernels, wheels.library("libcudnn.so.9")), more=more))
    assert told(site.check(ADA, status=1)["acme"]) == ("broken", ["missing-library"])
    site.add(package(wheels, source=calls, links=(kernels, wheels.library("libtorch_cpu.so")), more=more))
    report = site.add(*wheels.torch("2.7.1", "12.6", OLD_GPUS)).check(ADA, status=1)["acme"]
    assert told(report) == ("broken", ["companion-mismatch"])


def test_a_gpu_variant_with_no_kernels_is_held_to_its_libraries(site, wheels, profile):
    site.add(package(wheels, "acme-rocm", links=(wheels.library("libamdhip64.so.7"),)))
    assert told(site.check("gfx1100", status=1)["acme-rocm"]) == ("broken", ["missing-library"])
    card = {"api": "rocm", "index": 0, "target": "gfx1100"}
    host = profile(sm=None, devices=[card], libraries=[{"soname": "libamdhip64.so.7", "path": "/opt/libamdhip64.so.7"}])
    assert told(site.check(host)["acme-rocm"]) == UNTESTED


def test_one_plugin_for_a_gpu_raises_no_alarm(site, wheels):
    plugin = wheels.library("libplugin.so", links=(wheels.library("libcudart.so.12"),))
    assert site.add(package(wheels, more={"acme/libplugin.so": plugin})).check(ADA) == {}


def test_a_back_end_for_another_api_beside_one_that_fails(site, wheels):
    cuda = wheels.library("libmodel-cuda.so", OLD_GPUS, links=(wheels.library("libcublas.so.12"),))
    vulkan = wheels.library("libmodel-kompute.so", source=with_strings("libvulkan.so.1"))
    site.add(wheels.wheel("acme", "1", {f"acme/{each.name}": each for each in (cuda, vulkan)}))
    assert told(site.check(ADA)["acme"]) == ("unknown", ["missing-library", "not-tested"])


def test_gpu_support_that_must_be_asked_for(site, wheels):
    files = {"acme/_cuda.so": wheels.library("_cuda.so", OLD_GPUS, links=(wheels.library("libcublas.so.12"),))}
    report = site.add(wheels.wheel("acme", "1", files, ["pool; extra == 'gpu'"], ["gpu"])).check(ADA)["acme"]
    assert report["verdict"] == "unknown" and "install `acme[gpu]`" in words_of(report)
    assert told(site.add(wheels.wheel("pool", "1")).check(ADA, status=1)["acme"]) == ("broken", ["missing-library"])


@pytest.mark.parametrize(("sign", "verdict"), [("CUSOLVERDN_LOG_MASK", "broken"), ("nothing", "gpu")])
def test_nvidias_statically_linked_kernels_are_not_its_own(site, wheels, sign, verdict):
    code = with_fatbins(fatbin([80, 90], [90]), fatbin(OLD_GPUS, [90]) * 5)
    site.add(package(wheels, source=code + with_strings(sign)))
    assert site.check("cu126/sm_61", status=int(verdict == "broken"))["acme"]["verdict"] == verdict


def test_a_product_of_nvidias_is_judged(site, wheels):
    site.add(package(wheels, "nvidia-loader-cuda120", sass=NEW_GPUS))
    assert told(site.check("cu126/sm_61", status=1)["nvidia-loader-cuda120"]) == ("broken", ["gpu-architecture"])


def test_a_build_from_source_with_no_gpu_code(site, wheels):
    site.add(package(wheels, "speech", more={"speech/libggml.so": wheels.library("libggml.so")}))
    report = site.check("cu130/sm_61")["speech"]
    assert told(report) == ("cpu", ["cpu-build"]) and site.check("cpu") == {}
    assert 'toolkit 12, set CMAKE_ARGS to "-DGGML_CUDA=on -DCMAKE_CUDA_ARCHITECTURES=61"' in words_of(report)
    said = words_of(site.check("cu129/sm_120")["speech"])
    assert "toolkit 12.8 or later" in said and "--no-binary speech speech==1.0`" in said
    assert "-DGPU_TARGETS=gfx1100" in site.machine.run("check", "--python", site.python, "--host", "gfx1100").stdout


def test_a_build_for_vulkan(site, wheels, profile):
    links = wheels.library("libvulkan.so.1"), wheels.library("libggml-base.so")
    libraries = wheels.library("libggml-vulkan.so", links=links), links[1]
    site.add(wheels.wheel("speech", "1", {f"speech/{each.name}": each for each in libraries}))
    report = site.check("gfx1100")["speech"]
    assert (told(report), report["accelerator"]) == (CLEAN, "vulkan") and told(site.check(ADA)["speech"]) == UNTESTED


class TestCompiling:
    def test_jax_needs_cupti_and_libdevice(self, site, wheels):
        names = {
            "cuda-runtime": "cudart.so.12",
            "cublas": "cublas.so.12",
            "cufft": "cufft.so.11",
            "cudnn": "cudnn.so.9",
        }
        names |= {"cusolver": "cusolver.so.11", "cusparse": "cusparse.so.12", "cuda-cupti": "cupti.so.12"}
        *others, cupti = (wheels.nvidia(name, 12, "9.99", f"lib{file}", "int a;") for name, file in names.items())
        site.add(*others, wheels.wheel("jax", "0.7.0"), package(wheels, "jax-cuda12-pjrt", "0.7.0", sass=OLD_GPUS))
        assert "libcupti.so.12" in words_of(site.check(ADA, status=1)["jax"])
        report = site.add(cupti).check(ADA)["jax"]
        assert told(report) == ("partly", ["missing-library"]) and report["fix"]["install"] == ["nvidia-cuda-nvcc-cu12"]
        assert told(site.check(ADA, XLA_FLAGS="--xla_gpu_cuda_data_dir=/opt/cuda")["jax"]) == CLEAN

    def test_cupy_13_needs_the_headers_of_nvrtcs_minor(self, site, wheels):
        site.add(
            package(wheels, "cupy-cuda12x", "13.6.0", sass=OLD_GPUS), wheels.wheel("nvidia-cuda-runtime-cu12", "12.4.1")
        )
        site.add(
            wheels.nvidia("cublas", 12, "12.9", "libcublas.so.12"),
            wheels.nvidia("cuda-nvrtc", 12, "12.9.86", "libnvrtc.so.12", "int a;"),
        )
        assert "nvidia-cuda-runtime-cu12==12.9.*" in site.check(ADA, status=1)["cupy-cuda12x"]["fix"]["install"]

    def test_numba_cuda_needs_nvvm_from_a_wheel_or_a_toolkit(self, site, wheels):
        assert "NVVM" in words_of(site.add(package(wheels, "numba")).check(ADA, "numba")["numba"])
        report = site.add(package(wheels, "numba-cuda")).check(ADA, status=1)["numba-cuda"]
        assert "NVVM" in words_of(report) and "numba-cuda[cu13]" in words_of(report)
        (site.prefix / "conda-meta").mkdir()
        (site.prefix / "lib/libnvvm.so.4").touch()
        assert site.check(ADA) == {}


class TestExtensionsOfTorch:
    def extension(self, wheels, name="acme", calls=TORCH_FUNCTION, needs=(), **keys):
        links = tuple(map(wheels.library, ("libtorch_cpu.so", *needs)))
        return package(
            wheels, name, source=f"void {calls}(void); void call(void) {{ {calls}(); }}", links=links, **keys
        )

    def test_one_that_was_compiled_with_no_gpu_code(self, site, wheels):
        site.add(*wheels.torch("2.7.1", "12.6", OLD_GPUS), self.extension(wheels, tag=BUILT_HERE))
        report = site.check(ADA)["acme"]
        assert told(report) == ("cpu", ["cpu-build"])
        assert 'toolkit 12.6, set FORCE_CUDA to "1" and TORCH_CUDA_ARCH_LIST to "8.9"' in words_of(report)

    def test_one_for_another_cuda_does_not_blame_torch(self, site, wheels):
        needs = ("libtorch_cuda.so", "libcudart.so.13")
        site.add(
            *wheels.torch("2.7.1", "12.6", OLD_GPUS), self.extension(wheels, needs=needs, sass=NEW_GPUS, cuda="13.0")
        )
        reports = site.check(ADA, status=1)
        assert told(reports["torch"]) == CLEAN and told(reports["acme"]) == ("broken", ["companion-mismatch"])
        assert "built with CUDA 13, and torch 2.7.1 with CUDA 12" in words_of(reports["acme"])

    @pytest.mark.parametrize("name", ["acme", "flash-attn"])
    def test_one_for_another_abi_is_rebuilt_unless_that_downloads_it_again(self, site, wheels, name):
        site.add(*wheels.torch("2.6.0", "12.6", OLD_GPUS, function="_ZN3c105ErrorC2ESs"))
        site.add(
            self.extension(wheels, name, "_ZN3c105ErrorC2ENSt7__cxx1112basic_stringE", sass=OLD_GPUS, tag=BUILT_HERE)
        )
        report = site.check(ADA, status=1)[name]
        assert "cxx11abiFALSE" in words_of(report) and bool(report["fix"]) == (name == "acme")
        assert ("FLASH_ATTENTION_FORCE_BUILD" in words_of(report)) == (name == "flash-attn")

    @pytest.mark.parametrize(("version", "verdict"), [("0.42.0", "broken"), ("0.50.0", "gpu")])
    def test_an_old_bitsandbytes_takes_only_torchs_own_minor(self, site, wheels, version, verdict):
        files = {"bitsandbytes/libbitsandbytes_cuda121.so": wheels.library("bnb.so", OLD_GPUS)}
        site.add(*wheels.torch("2.7.1", "12.6", OLD_GPUS), wheels.wheel("bitsandbytes", version, files))
        assert site.check(ADA, status=int(verdict == "broken"))["bitsandbytes"]["verdict"] == verdict


class TestWindows:
    CODE = fatbin(NEW_GPUS, [120], (8, 7))
    LONG_NAME = "?size@" + "Tensor" * 200

    def torch(self, wheels, needs=()):
        files = {
            "torch/lib/torch_cpu.dll": dll(dict.fromkeys(needs, ("f",)), exports=["?dim@at@@", f"{self.LONG_NAME}1"])
        }
        files |= {"torch/lib/torch_cuda.dll": dll({"torch_cpu.dll": ["?dim@at@@"]}, gpu_code=self.CODE)}
        return wheels.wheel("torch", "2.8.0+cu128", files)

    @pytest.mark.parametrize("how", ["imports", "delayed"])
    @pytest.mark.parametrize("called", ["?dim@at@@", "?later@at@@", f"{LONG_NAME}1", f"{LONG_NAME}2"], ids=range(4))
    def test_an_extensions_imports_are_held_against_torchs_exports(self, site, wheels, how, called):
        tables = {how: {"torch_cpu.dll": [called]}}
        site.add(self.torch(wheels), wheels.wheel("acme", "1", {"acme/_C.pyd": dll(**tables, gpu_code=self.CODE)}))
        fits = called.endswith(("dim@at@@", "1"))
        assert told(site.check(WINDOWS, status=int(not fits))["acme"]) == (
            CLEAN if fits else ("broken", ["companion-mismatch"])
        )

    def test_a_delayed_import_is_needed(self, site, wheels):
        site.add(wheels.wheel("acme", "1", {"acme/a.pyd": dll(delayed={"cublas64_12.dll": ["f"]}, gpu_code=self.CODE)}))
        report = site.check(WINDOWS, status=1)["acme"]
        assert told(report) == ("broken", ["missing-library"]) and report["fix"]["install"] == ["nvidia-cublas-cu12"]

    def test_a_dll_that_the_machine_lacks(self, site, wheels, profile):
        host = profile("windows", missing_libraries=["libomp140.x86_64.dll"])
        cpu_torch = wheels.wheel("torch", "2.4.0", {"torch/lib/fbgemm.dll": dll({"libomp140.x86_64.dll": ["f"]})})
        report = site.add(cpu_torch).check(host, status=1)["torch"]
        assert report["verdict"] == "broken" and "libomp140" in words_of(report)
        assert "libomp140" in words_of(site.check("windows/cpu")["torch"])

    def test_a_plugin_that_brings_torch_onto_a_gpu(self, site, wheels):
        site.add(
            wheels.wheel("torch", "2.4.1", {"torch/lib/torch_cpu.dll": dll()}), wheels.wheel("torch-directml", "1")
        )
        site.add(wheels.wheel("torchvision", "0.19.1", {"torchvision/_C.pyd": dll({"torch_cpu.dll": []})}))
        assert {each["verdict"] for each in site.check(WINDOWS).values()} == {"unknown"}

    def test_directml_is_no_cpu_build_and_is_not_replaced_by_one(self, site, wheels):
        module = "onnxruntime/capi/state.pyd"
        site.add(wheels.wheel("onnxruntime-directml", "1.24.4", {module: dll(delayed={"DirectML.dll": ["f"]})}))
        report = site.check("windows/vulkan")["onnxruntime-directml"]
        assert (report["verdict"], report["accelerator"]) == ("unknown", "directml")
        assert site.install("windows/vulkan", "onnxruntime", "--dry-run")["fix"]["uninstall"] == []
        site.add(wheels.wheel("onnxruntime", "1.24.4", {module: dll()}))
        assert site.check("windows/vulkan", status=1)["onnxruntime-directml"]["fix"]["uninstall"] == ["onnxruntime"]

    def test_what_has_no_gpu_build_there_has_a_way_out(self, site, wheels):
        site.add(wheels.wheel("jax", "0.7.0"), wheels.wheel("jaxlib", "0.7.0", {"jaxlib/_jax.pyd": dll()}))
        site.add(wheels.wheel("tensorflow-intel", "2.13.0", {"tensorflow/internal.pyd": dll()}))
        shown = site.machine.run("check", "--python", site.python, "--host", WINDOWS).stdout
        assert "2 packages will run only on the CPU" in shown and shown.count("WSL") == 2
        site.add(wheels.wheel("tensorflow", "2.13.0", requires=["tensorflow-intel"]))
        assert site.check(WINDOWS, "tensorflow")["tensorflow-intel"]["verdict"] == "cpu"


@pytest.mark.parametrize(
    ("macos", "verdict"), [("15.5", CLEAN), ("14.7", ("broken", ["driver-too-old"])), (None, UNTESTED)]
)
def test_torch_on_a_mac_is_held_to_the_macos_that_it_names(site, wheels, profile, macos, verdict):
    library = dylib("libtorch_cpu.dylib", weakly=["Metal"]) + b"\0The MPS backend is supported on macOS 15.0+. \0"
    site.add(wheels.wheel("torch", "2.16.0", {"torch/lib/libtorch_cpu.dylib": library}))
    host = profile(
        "macos", "aarch64", None, os_version=macos, devices=[{"api": "metal", "index": 0, "kind": "integrated"}]
    )
    report = site.check(host, status=int(macos == "14.7"))["torch"]
    assert told(report) == verdict and (report["fix"] and report["fix"]["install"]) == (
        ["torch==2.14.1"] if macos == "14.7" else None
    )


def test_inspect_tells_the_cards_and_drivers_of_a_wheels_module(machine, wheels):
    vendored = wheels.library("libcublas-0123abcd.so.12", OLD_GPUS * 9)
    wheel = package(wheels, sass=(70, 80), ptx=(80,), links=(vendored,), more={f"acme.libs/{vendored.name}": vendored})
    supports = {each.pop("target"): each for each in machine.json("inspect", wheel)["supports"]}
    assert list(supports) == ["sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_103", "sm_120"]
    assert supports["sm_70"] == {"cards": ["V100", "Titan V"], "driver": "525.60.13", "jit": False}
    assert [(supports[name]["driver"], supports[name]["jit"]) for name in ("sm_90", "sm_120")] == [
        ("555.42.02", True),
        ("570.26", True),
    ]
    assert "V100" in machine.run("inspect", wheel).stdout


@pytest.mark.parametrize(("cudnn", "is_too_old"), [("9.1.0", True), ("9.3.0", False)])
def test_a_cudnn_that_is_older_than_the_package_asks_for(site, wheels, cudnn, is_too_old):
    site.add(wheels.onnxruntime("1.26.0", "12.6", OLD_GPUS), wheels.nvidia("cudnn", 12, cudnn, "libcudnn.so.9"))
    (report,) = site.machine.json("check", "--python", site.python, "--host", "v100", status=int(is_too_old))[
        "packages"
    ]
    assert (f"is version {cudnn}, where it needs 9.3" in words_of(report)) == is_too_old
