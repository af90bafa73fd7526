"""Stand-ins for PyTorch's index and AMD's, with builds that are laid out as their makers' notes describe."""

import io
import tarfile
from urllib.parse import quote, unquote

from support.gpus import bundle, hip_code

AMDS = "2.14.0+rocm10.1.0"

# It builds a source distribution by handing over the wheel that lies in it.
_BACKEND = """
import shutil
def build_wheel(folder, *more, **keys):
    return shutil.copy("{0}", folder) and "{0}"
"""


def with_listings(request):
    """Makes a server list each folder, as an index does."""
    folder = request.server.folder / unquote(request.path).strip("/")
    if not folder.is_dir():
        return request.serve()
    links = "".join(f'<a href="{quote(each.name)}">{each.name}</a>' for each in folder.iterdir())
    return request.reply(body=f"<!DOCTYPE html>{links}".encode(), Content_Type="text/html")


class Makers:
    def __init__(self, wheels, folder):
        self.wheels, self.pytorch, self.amd = wheels, folder / "pytorch", folder / "amd"
        self.pytorch.mkdir(), self.amd.mkdir()

    def publish(self, root, name, version, files=(), requires=(), extras=()):
        return self.wheels.wheel(name, version, files, requires, extras, folder=root / name)

    def torch(self, root, version, libraries, requires=(), extras=()):
        files = {f"torch/lib/{each.name}": each for each in (self.wheels.library("libtorch_cpu.so"), *libraries)}
        return self.publish(
            root, "torch", version, files | {"torch/version.py": f"__version__ = '{version}'"}, requires, extras
        )

    def with_rocm_inside(self, version="2.14.1+rocm7.2", targets=("gfx1100", "gfx1101")):
        root, hip = self.pytorch / version.partition("+")[2], self.wheels.library("libamdhip64.so")
        main = self.wheels.library("libtorch_hip.so", source=hip_code(bundle(*targets)), links=(hip,), rpath="$ORIGIN")
        triton = self.publish(root, "triton-rocm", "3.8.0", {"triton/__init__.py": "MAKER = 'AMD'"})
        return self.torch(root, version, [main, hip], ["triton-rocm==3.8.0", "helper"]), triton

    def for_intel(self, version="2.16.0+xpu"):
        root, listed = self.pytorch / "xpu", 'const char *targets = "pvc,bmg,dg2,arl-h,mtl-h,lnl-m";'
        libraries = self.wheels.library("libtorch_xpu.so"), self.wheels.library("libtorch_python.so", source=listed)
        self.publish(root, "triton-xpu", "3.8.0", {"triton/__init__.py": "MAKER = 'Intel'"})
        return self.torch(root, version, libraries, ["triton-xpu==3.8.0", "helper"])

    def of_amds(self, version=AMDS, targets=("gfx1031", "gfx1201")):
        """Returns torch and what it needs for any GPU, and by target the wheels of kernels."""
        rocm, hip, kernels = version.partition("+rocm")[2], self.wheels.library("libamdhip64.so.7"), {}
        core = self.publish(self.amd, "rocm-sdk-core", rocm, {f"_rocm_sdk_core/lib/{hip.name}": hip})
        libraries = self.publish(self.amd, "rocm-sdk-libraries", rocm)
        of_rocm = [f"rocm-sdk-core=={rocm}", f"rocm-sdk-libraries=={rocm}; extra == 'libraries'"]
        meta = self._as_source(self.wheels.wheel("rocm", rocm, {}, of_rocm, ["libraries"], folder=self.amd.parent))
        requires = [f"rocm[libraries]=={rocm}", "helper"]
        for target in targets:
            name, of_libraries = f"amd-torch-device-{target}", f"rocm-sdk-device-{target}"
            pack = {f"torch/.kpack/torch_{target}.kpack": "kernels"}
            kernels[target] = (
                self.publish(self.amd, name, version, pack, [f"{of_libraries}=={rocm}"]),
                self.publish(self.amd, of_libraries, rocm),
            )
            requires.append(f"{name}=={version}; extra == 'device-{target}'")
        main = self.wheels.library("libtorch_hip.so", links=(hip,))
        return [
            self.torch(self.amd, version, [main], requires, [f"device-{each}" for each in targets]),
            meta,
            core,
            libraries,
        ], kernels

    def _as_source(self, wheel):
        stem = "-".join(wheel.name.split("-")[:2])
        project = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
        members = {
            wheel.name: wheel.read_bytes(),
            "pyproject.toml": project.encode(),
            "backend.py": _BACKEND.format(wheel.name).encode(),
        }
        (folder := self.amd / "rocm").mkdir(exist_ok=True)
        with tarfile.open(folder / f"{stem}.tar.gz", "w:gz") as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(f"{stem}/{name}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        return wheel
