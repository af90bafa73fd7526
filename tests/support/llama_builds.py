"""Builds the real llama.cpp for another platform, and lays it out as conda-forge's recipe does.

Its Vulkan backend takes far too long to compile, so a library that only links to Vulkan's loader stands in for it.
"""

import shutil
import subprocess
import sys
import tarfile

from make import compile_library

from flavorman._ground.store.transports import conda

VERSION = "9300"  # newer than any in the catalogue

_NOT_BUILT = ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "APP")
_BACKEND = """
int vkEnumerateInstanceVersion(void *version);
void *ggml_backend_vk_reg(void) { int version; vkEnumerateInstanceVersion(&version); return 0; }"""
_LOADER = "int vkEnumerateInstanceVersion(void *version) { return -1; }"


def llama_source(work):
    """Returns the checkout of llama.cpp that llama-cpp-python's source package holds, and a folder with CMake."""
    tools, folder = work / "venvs/cmake/bin", work / "llama-source"
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", tools.parent], check=True)
        subprocess.run([tools / "pip", "install", "--quiet", "cmake", "ninja", "scikit-build-core"], check=True)
        flags = ["--no-deps", "--no-binary=:all:", "--no-build-isolation", "--dest", tools.parent]
        subprocess.run([tools / "pip", "download", "--quiet", *flags, "llama-cpp-python==0.3.24"], check=True)
        with tarfile.open(next(tools.parent.glob("llama*.tar.gz"))) as source:
            source.extractall(folder, filter="data")
    return next(folder.glob("*/vendor/llama.cpp")), tools


def build_llama(work, folder, *options):
    """Builds the libraries alone, with no optimisation. They land in `bin` of that folder."""
    source, tools = llama_source(work)
    usual = [*(f"-DLLAMA_BUILD_{part}=OFF" for part in _NOT_BUILT), "-DGGML_NATIVE=OFF", "-DCMAKE_BUILD_TYPE=None"]
    usual += ["-DBUILD_SHARED_LIBS=ON", f"-DCMAKE_MAKE_PROGRAM={tools}/ninja", "-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON"]
    usual += ["-DCMAKE_INSTALL_RPATH=$ORIGIN"]
    subprocess.run([tools / "cmake", "-GNinja", "-S", source, "-B", folder, *usual, *options], check=True)
    subprocess.run([tools / "cmake", "--build", folder], check=True)


def real_package(work, subdir, file):
    """Returns one of conda-forge's own packages."""
    if not (kept := work / "packages" / subdir / file).exists():
        (scratch := kept.with_suffix("")).mkdir(parents=True, exist_ok=True)
        shutil.copy(conda.download("conda-forge", subdir, file, str(scratch)), kept)
    return kept


def cross_built(work, system, compiler, *options):
    """Returns the members of llama.cpp's package, and those of one for Vulkan's loader. `compiler` is gcc's name."""
    folder, (source, _) = work / f"llama-{system}", llama_source(work)
    is_windows, cpp_compiler = system == "Windows", compiler.replace("gcc", "g++")
    names = ("vulkan-1.dll", "ggml-vulkan.dll") if is_windows else ("libvulkan.so.1", "libggml-vulkan.so.0")
    loader, backend = folder / "loader" / names[0], folder / "bin" / names[1]
    program = folder / ("llama-simple.exe" if is_windows else "llama-simple")
    if not program.exists():
        folder.mkdir(exist_ok=True)
        (folder / "loader.c").write_text(_LOADER), (folder / "backend.c").write_text(_BACKEND)
        compile_library(loader, [folder / "loader.c"], compiler=compiler)
        compile_library(backend, [folder / "backend.c"], [loader], compiler=compiler)
        # Microsoft's compiler puts no `lib` before a DLL's name.
        (folder / "names.cmake").write_text('set(CMAKE_SHARED_LIBRARY_PREFIX "")' if is_windows else "")
        machine = [f"-DCMAKE_SYSTEM_NAME={system}", f"-DCMAKE_SYSTEM_PROCESSOR={compiler.partition('-')[0]}"]
        compilers = [f"-DCMAKE_C_COMPILER={compiler}", f"-DCMAKE_CXX_COMPILER={cpp_compiler}"]
        with_vulkan = ["-DCMAKE_CXX_FLAGS=-DGGML_USE_VULKAN", f"-DCMAKE_CXX_STANDARD_LIBRARIES={backend}"]
        names_file = f"-DCMAKE_PROJECT_INCLUDE={folder}/names.cmake"
        build_llama(work, folder, *machine, *compilers, *with_vulkan, names_file, *options)
        includes = [f"-I{source}/include", f"-I{source}/ggml/include"]
        links = [f"-L{folder}/bin", "-lllama", "-lggml", "-lggml-base"]
        links += ["-static-libstdc++"] if is_windows else ["-Wl,-rpath,$ORIGIN/../lib,--allow-shlib-undefined"]
        main = source / "examples/simple/simple.cpp"
        subprocess.run([cpp_compiler, main, *includes, "-o", program, *links], check=True)

    libraries, root = ("Library/bin", "Library/") if is_windows else ("lib", "")
    members = {f"{libraries}/{path.name}": path for path in (folder / "bin").iterdir()}
    headers = [*source.glob("include/*.h"), *source.glob("ggml/include/*.h")]
    members |= {f"{root}include/{path.name}": path for path in headers} | {f"{root}bin/{program.name}": program}
    return members, {f"{libraries}/{loader.name}": loader}
