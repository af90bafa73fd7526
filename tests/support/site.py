"""Virtual environments, and wheels of real compiled libraries that are laid out as the GPU packages' are."""

import base64
import hashlib
import json
import subprocess
import sys
import sysconfig
import zipfile
from functools import cache
from pathlib import Path

from support.shop import gpu_code

# The version of PTX that tells a toolkit.
ISA = {"11.7": (7, 7), "11.8": (7, 8), "12.6": (8, 5), "12.8": (8, 7), "12.9": (8, 8), "13.0": (9, 0), "13.2": (9, 2)}
OLD_GPUS, NEW_GPUS = (50, 60, 70, 75, 80, 86, 90), (75, 80, 86, 90, 100, 120)
TORCH_FUNCTION = "_ZN3c106Tensor4sizeEv"


class Wheels:
    """Each lands in one folder, which serves as the user's index."""

    def __init__(self, shop):
        self.shop, self.folder = shop, shop.folder
        self.library = cache(self._library)

    def _library(self, name, sass=(), cuda="12.6", ptx=(), source="int something;", links=(), rpath="", tag="RPATH"):
        # PTX for one Jetson alone tells the toolkit, and runs on none of the tests' GPUs.
        code = gpu_code(sass=sass, ptx=ptx or ["87a"], isa=ISA[cuda]) if sass or ptx else ""
        flags = [f"-Wl,--{'disable' if tag == 'RPATH' else 'enable'}-new-dtags,-rpath,{rpath}"] if rpath else []
        return self.shop.library(name, f"{code}\n{source}", links, flags)

    def wheel(self, name, version, files=(), requires=(), extras=(), folder=None, tag="py3-none-any"):
        stem = f"{name.replace('-', '_')}-{version}"
        header = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requires)]
        header += [f"Provides-Extra: {extra}" for extra in extras]
        members = {path: _bytes_of(each) for path, each in dict(files).items()}
        members[f"{stem}.dist-info/METADATA"] = "\n".join(["Metadata-Version: 2.1", *header, ""]).encode()
        members[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
        record = [f"{path},sha256={_digest(data)},{len(data)}" for path, data in members.items()]
        members[f"{stem}.dist-info/RECORD"] = "\n".join([*record, f"{stem}.dist-info/RECORD,,", ""]).encode()
        path = (folder or self.folder) / f"{stem}-py3-none-any.whl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w") as archive:
            for member, data in members.items():
                archive.writestr(member, data)
        return path

    def nvidia(self, family, major, version, soname, source=None):
        library = self.library(soname, source=source or f'const char *{family}Version = "{version} cu{major}";')
        return self.wheel(f"nvidia-{family}-cu{major}", version, {f"nvidia/{family}/lib/{soname}": library})

    def torch(self, version, cuda, sass=(), local=False, function=TORCH_FUNCTION, folder=None):
        """Returns its wheel, then those of the libraries that it needs."""
        flavor = f"cu{cuda.replace('.', '')}" if cuda else "cpu"
        core = self.library("libtorch_cpu.so", source=f"void {function}(void) {{}}")
        files = {"torch/lib/libtorch_cpu.so": core, "torch/__init__.py": "raise SystemExit('torch was imported')"}
        files["torch/version.py"] = f"__version__ = '{version}+{flavor}'\ncuda: 'str | None' = {cuda!r}\n"
        needs, requires = [], []
        if cuda:
            needs = [self.nvidia("nccl", cuda[:2], "2.26.2", "libnccl.so.2")]
            requires = [f"nvidia-nccl-cu{cuda[:2]}==2.26.2"]
            links, rpath = (core, self.library("libnccl.so.2")), "$ORIGIN:$ORIGIN/../../nvidia/nccl/lib"
            files["torch/lib/libtorch_cuda.so"] = self.library("libtorch_cuda.so", sass, cuda, links=links, rpath=rpath)
        return [
            self.wheel("torch", f"{version}+{flavor}" if local else version, files, requires, folder=folder),
            *needs,
        ]

    def extension(self, name, version, cuda, sass=(), requires=("torch",), local=False, folder=None):
        flavor, source = f"cu{cuda.replace('.', '')}" if cuda else "cpu", f"void {TORCH_FUNCTION}(void);"
        source += f" void call(void) {{ {TORCH_FUNCTION}(); }}"
        library = self.library("_C.so", sass, cuda or "12.6", source=source, links=(self.library("libtorch_cpu.so"),))
        files = {f"{name}/_C.so": library, f"{name}/version.py": f"__version__ = '{version}+{flavor}'"}
        return self.wheel(name, f"{version}+{flavor}" if local else version, files, requires, folder=folder)

    def onnxruntime(self, version, cuda=None, sass=()):
        module = self.library("state.so", source=f'const char *build = "for CUDA {cuda}";')
        files = {"onnxruntime/capi/state.cpython-311-x86_64-linux-gnu.so": module}
        if not cuda:
            return self.wheel("onnxruntime", version, files)
        provider = self.library("libonnxruntime_providers_cuda.so", sass, cuda, links=(self.library("libcudnn.so.9"),))
        files[f"onnxruntime/capi/{provider.name}"] = provider
        requires = [f'nvidia-cudnn-cu{cuda[:2]}~=9.3; extra == "cudnn"']
        return self.wheel("onnxruntime-gpu", version, files, requires, ["cuda", "cudnn"])

    def xgboost(self, name, version, cuda=None, sass=()):
        files = {"xgboost/lib/libxgboost.so": self.library("libxgboost.so", sass, cuda or "12.6")}
        return self.wheel(name, version, files, [f"nvidia-nccl-cu{cuda[:2]}"] if cuda else [])


class Site:
    """An environment with neither flavorman nor pip, whose index is a folder."""

    def __init__(self, machine, index, name="an env"):
        self.machine, self.prefix = machine, machine.folder / name
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.prefix], check=True)
        self.python = self.prefix / "bin/python"
        self.folder = next(self.prefix.glob("lib/python*/site-packages"))
        machine.set(PATH="/usr/bin:/bin")
        machine.set(PIP_CONFIG_FILE="/dev/null", PIP_NO_INDEX=1, PIP_FIND_LINKS=index)
        machine.set(UV_OFFLINE=1, UV_NO_CACHE=1, UV_CONFIG_FILE=machine.folder / "uv.toml")
        (machine.folder / "uv.toml").write_text(f"no-index = true\nfind-links = [{json.dumps(str(index))}]\n")

    def add(self, *wheels):
        """Unpacks them in turn, which is all that an installer does with such wheels."""
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(self.folder)
        return self

    def with_uv(self):
        (folder := self.machine.folder / "tools").mkdir()
        (folder / "uv").symlink_to(Path(sysconfig.get_path("scripts")) / "uv")
        self.machine.set(PATH=f"{folder}:{self.machine.env['PATH']}")
        return self

    def installed(self):
        return dict(path.stem.replace("_", "-").rsplit("-", 1) for path in self.folder.glob("*.dist-info"))

    def check(self, host, *names, status=0, **variables):
        """Returns the reports by name."""
        words = ["check", *names, "--python", self.python, *(["--host", host] if host else [])]
        return {each["name"]: each for each in self.machine.json(*words, status=status, **variables)["packages"]}

    def install(self, host, *words, status=0, **variables):
        return self.machine.json("install", *words, "--python", self.python, "--host", host, status=status, **variables)

    def fix(self, host, status=0, **variables):
        words = ["check", "--fix", "--yes", "--python", self.python, *(["--host", host] if host else [])]
        return self.machine.json(*words, status=status, **variables)

    def undo(self, status=0):
        return self.machine.json("install", "--undo", "--yes", "--python", self.python, status=status)

    def files(self):
        return files_under(self.prefix)

    def output(self, source, **variables):
        return self.machine.execute(self.python, "-c", source, **variables).stdout.strip()

    def paste(self, report, then="true", **variables):
        return self.machine.execute("sh", "-c", f"{report['fix']['command']} && {then}", **variables)


def files_under(folder):
    """Returns the mode of every file and folder, with a file's digest or a link's target."""
    found = {}
    for path in Path(folder).rglob("*"):
        content = path.readlink() if path.is_symlink() else _digest(path.read_bytes()) if path.is_file() else None
        found[str(path.relative_to(folder))] = path.lstat().st_mode, content
    return found


def told(report):
    return report["verdict"], [reason["code"] for reason in report["reasons"]]


def words_of(report):
    return " ".join(reason["message"] for reason in report["reasons"])


def _bytes_of(content):
    return (
        content.read_bytes() if isinstance(content, Path) else content.encode() if isinstance(content, str) else content
    )


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
