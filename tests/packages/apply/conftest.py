import sys

import pytest
from support.site import OLD_GPUS


@pytest.fixture
def on_the_cpu(site, wheels):
    """An environment with xgboost-cpu, whose GPU build has other files, a program and a newer dependency."""
    if sys.version_info[:2] != (3, 11):
        pytest.skip("other Pythons get other releases")

    def xgboost(name, version, library, more, requires):
        files = {"xgboost/__init__.py": f"BUILD = '{name}'", "xgboost/lib/libxgboost.so": library, **more}
        files[f"{name.replace('-', '_')}-{version}.dist-info/entry_points.txt"] = (
            f"[console_scripts]\nxgb = {name[:7]}:BUILD.upper"
        )
        return wheels.wheel(name, version, files, requires)

    headers = {f"xgboost/include/{number}.h": "x" for number in range(5)}
    requires = ["helper>=2", "nvidia-nccl-cu12", "bystander"]
    xgboost("xgboost", "3.2.0", wheels.library("libxgboost.so", OLD_GPUS, "12.9"), headers, requires)
    wheels.wheel("helper", "2", {"helper.py": "VERSION = 2", "shared/new.py": ""})
    wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    site.add(
        xgboost("xgboost-cpu", "3.2.0", wheels.library("libxgboost.so"), {"xgboost/cpu/only.py": ""}, []),
        wheels.wheel("helper", "1", {"helper.py": "VERSION = 1", "shared/old.py": "", "shared/__init__.py": ""}),
        wheels.wheel("bystander", "1", {"shared/__init__.py": ""}, folder=wheels.folder / "not on the index"),
    )
    (site.folder / "xgboost/my notes.txt").write_text("mine")
    (site.folder / "xgboost/lib/libxgboost.so").chmod(0o751)
    site.output("import xgboost, helper")  # The import leaves bytecode.
    return site
