"""GPUs that are not NVIDIA's: lavapipe posing as a card, and a kernel topology with AMD's."""

import glob
import json
import os
import platform
import shlex
import struct
import zlib

import pytest
from make import HERE, compile_library

from flavorman._ground.base.zstd import zstd_module

TYPES = {"integrated": 1, "discrete": 2, "software": 4}


def posing_vulkan(folder, kind="discrete", links=(), **macros):
    """Returns the path of a driver's manifest, for VK_DRIVER_FILES."""
    found = glob.glob(f"/usr/lib*/{platform.machine()}-linux-gnu/libvulkan_lvp.so") + glob.glob(
        "/usr/lib64/libvulkan_lvp.so"
    )
    if not found:
        pytest.skip("Mesa's lavapipe is not installed")
    macros |= {"REAL_DRIVER": json.dumps(found[0]), "TYPE": TYPES[kind]}
    flags = ["-ldl", "-Wl,--no-as-needed", *links]
    library = compile_library(folder / f"libvulkan_{kind}.so", [HERE / "driver/vulkan.c"], flags, macros)
    manifest = {"file_format_version": "1.0.0", "ICD": {"library_path": str(library), "api_version": "1.3.0"}}
    (path := folder / f"{kind}.json").write_text(json.dumps(manifest))
    return path


def several_vulkan_drivers(folder, *each_ones_macros):
    """Returns the variables under which the loader lists one device for each, in an order of its own."""
    manifests = [posing_vulkan(folder / f"icd{number}", **macros) for number, macros in enumerate(each_ones_macros)]
    return {"VK_DRIVER_FILES": ":".join(map(str, manifests)), "VK_LOADER_DISABLE_SELECT": 1, "NODEVICE_SELECT": 1}


def index_of(uuid, profile):
    """Finds the Vulkan device that was given this UUID macro."""
    return next(each["index"] for each in profile["devices"] if f"{uuid:02x}" * 4 in each["uuid"])


def failing(function, failure):
    """Returns the macros for a Vulkan driver in which that function does nothing but this."""
    return {"FAILING": json.dumps(function), "FAILURE": failure}


class AmdMachine:
    """`prefix` starts a command that sees this topology and these device nodes, in mounts of its own."""

    def __init__(self, folder, unshare, *versions):
        self.topology, self.nodes = folder / "virtual/kfd/kfd/topology", folder / "dev"
        self._write("generation_id", 1)
        self._write("system_properties", platform_oem=0, platform_id=0, platform_rev=0)
        self._node(0, 0, links=range(1, len(versions) + 1), cpu_cores_count=os.cpu_count(), simd_count=0)
        (self.nodes / "dri").mkdir(parents=True)
        for number, version in enumerate(versions, 1):
            self._gpu(number, version)
        for node in ["kfd", *(f"dri/renderD{127 + number}" for number in range(1, len(versions) + 1))]:
            with open(self.nodes / node, "wb") as file:
                file.truncate(1 << 36)  # the runtime maps it
        binds = []
        for name in ("null", "zero", "urandom"):
            (self.nodes / name).touch()
            binds.append(f"mount --bind /dev/{name} {shlex.quote(str(self.nodes / name))}")
        (self.nodes / "shm").mkdir()
        binds += [f"mount --rbind {shlex.quote(str(self.nodes))} /dev"]
        binds += [f"mount --bind {shlex.quote(str(folder / 'virtual'))} /sys/devices/virtual"]
        # With no capabilities, root too is refused a node that has no permissions.
        start = 'exec setpriv --bounding-set=-all --inh-caps=-all "$@"'
        self.prefix = [*unshare, "sh", "-ec", "; ".join([*binds, start]), "sh"]

    def _gpu(self, number, version):
        shape = {
            "simd_count": 64,
            "array_count": 4,
            "simd_arrays_per_engine": 2,
            "cu_per_simd_array": 8,
            "simd_per_cu": 2,
        }
        shape |= {"max_waves_per_simd": 16, "lds_size_in_kb": 64, "wave_front_size": 32 if version >= 100000 else 64}
        shape |= {
            "max_slots_scratch_cu": 32,
            "num_sdma_engines": 2,
            "num_sdma_queues_per_engine": 6,
            "num_cp_queues": 8,
        }
        shape |= {
            "max_engine_clk_fcompute": 2000,
            "fw_version": 2000,
            "sdma_fw_version": 20,
            "capability": 0x2280,
            "num_xcc": 1,
        }
        identity = {
            "gfx_target_version": version,
            "vendor_id": 0x1002,
            "device_id": 0x7400 + number,
            "unique_id": 0xA0 + number,
        }
        place = {
            "location_id": (number + 2) << 8,
            "domain": 0,
            "drm_render_minor": 127 + number,
            "simd_id_base": 2**31 + number * 4096,
        }
        self._node(number, 5000 + number, [0], cpu_cores_count=0, **shape, **identity, **place)

    def _node(self, number, gpu_id, links, **properties):
        node = f"nodes/{number}"
        self._write(f"{node}/properties", mem_banks_count=1, caches_count=0, io_links_count=len(links), **properties)
        self._write(f"{node}/gpu_id", gpu_id)
        self._write(f"{node}/name", "")
        self._write(f"{node}/mem_banks/0/properties", heap_type=int(bool(gpu_id)), size_in_bytes=16 << 30, width=64)
        for index, other in enumerate(links):
            self._write(
                f"{node}/io_links/{index}/properties", type=2, node_from=number, node_to=other, weight=20, flags=1
            )

    def _write(self, name, value=None, **values):
        (path := self.topology / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            f"{value}\n" if value is not None else "".join(f"{key} {each}\n" for key, each in values.items())
        )


def bundle(*targets, version=None):
    """An offload bundle with a byte of code for each target; compressed, if a version of that format is given."""
    names = [b"host-x86_64-unknown-linux-gnu-", *(f"hipv4-amdgcn-amd-amdhsa--{each}".encode() for each in targets)]
    start = 32 + sum(24 + len(name) for name in names)
    entries = b"".join(struct.pack("<QQQ", start + index, 1, len(name)) + name for index, name in enumerate(names))
    plain = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + entries + b"\1" * len(names)
    if not version:
        return plain
    packed = zstd_module().compress(plain) if version == 3 else zlib.compress(plain)
    layout = struct.Struct("<4sHHQQ8x" if version == 3 else "<4sHHII8x")
    return layout.pack(b"CCOB", version, int(version == 3), layout.size + len(packed), len(plain)) + packed


def hip_code(*bundles):
    values = ",".join(map(str, b"".join(each.ljust(4096, b"\0") for each in bundles)))
    return (
        f'__attribute__((used, aligned(4096), section(".hip_fatbin"))) static const unsigned char hip[] = {{{values}}};'
    )
