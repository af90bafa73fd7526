"""Chooses the environment variables that the doctor shows.

People paste its output into bug reports, so only values that are known to be harmless are shown.
"""

import os

from flavorman._engines.loader.request import request_variables
from flavorman._ground.accelerators.registry import ACCELERATORS
from flavorman._ground.base import export_note, settings, urls
from flavorman._ground.system import system

# The prefixes of the variables that may be relevant to a problem.
_LISTED = ("FLAVORMAN_", "CUDA_", "NVIDIA_", "HIP_", "HSA_", "ROC", "VK_", "GGML_", "LD_", "DYLD_")
_HARMLESS = (
    *("CONDA_PREFIX", "LIBRARY_PATH", "LD_PRELOAD", "DYLD_FALLBACK_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES"),
    *("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_VERSION", "CUDA_DEVICE_ORDER", "CUDA_MODULE_LOADING"),
    *("CUDA_CACHE_DISABLE", "CUDA_CACHE_MAXSIZE", "CUDA_CACHE_PATH", "CUDA_LAUNCH_BLOCKING"),
    *("CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT", "CUDA_MPS_PIPE_DIRECTORY"),
    *("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "NVIDIA_DISABLE_REQUIRE"),
    *(
        "ROCM_PATH",
        "ROCR_VISIBLE_DEVICES",
        "HSA_OVERRIDE_GFX_VERSION",
        "HSA_XNACK",
        "VK_DRIVER_FILES",
        "VK_ICD_FILENAMES",
    ),
)
_NOT_SHOWN = "(not shown)"


def variables_to_show(engines: list[str]) -> dict[str, str]:
    harmless = {*_HARMLESS, *settings.VARIABLES, system.LOADER_PATH}
    harmless.update(accelerator.visibility_variable for accelerator in ACCELERATORS if accelerator.visibility_variable)
    harmless.update(variable for engine in engines for variable in request_variables(engine))
    return {
        variable: _shown(variable, value) if variable in harmless else _hidden(variable)
        for variable, value in sorted(os.environ.items())
        if (variable in harmless or variable.startswith(_LISTED)) and (value or variable.endswith("_VISIBLE_DEVICES"))
    }


def _shown(variable: str, value: str) -> str:
    """Returns a variable's value in a form that is safe to show.

    The screen removes credentials from a URL, but cannot tell a URL that lacks its scheme from a path.
    """
    if variable in ("FLAVORMAN_MIRROR", "FLAVORMAN_TORCH_INDEX", "FLAVORMAN_AMD_INDEX"):
        entries = [entry.strip(" '\"") for entry in urls.split_at_commas(value)]
        return ",".join(_NOT_SHOWN if urls.is_url_without_scheme(each) else urls.well_formed(each) for each in entries)
    has_a_url = urls.start_of_url(value.strip(" '\""), os.pathsep) is not None
    return os.pathsep.join(settings.paths(variable)) if has_a_url else value


def _hidden(variable: str) -> str:
    return "(set by flavorman)" if export_note.is_note(variable) else _NOT_SHOWN
