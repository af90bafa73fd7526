"""`flavorman check` on a whole CUDA torch environment, beside `import torch`. It downloads about 3 GB."""

from bench import bench, in_turns, medians
from make import build_driver

with bench("uv") as b:
    b.run(
        b.bin / "uv",
        "pip",
        "install",
        "--compile-bytecode",
        "--python",
        b.python,
        "torch==2.14.1",
        "torchvision==0.29.1",
    )
    driver = {"LD_LIBRARY_PATH": build_driver(b.folder / "driver", "cu130/sm_89"), "VK_DRIVER_FILES": "no-vulkan.json"}
    assert "nothing is wrong" in b.run(b.flavorman, "check", **driver).output
    runs = in_turns(
        9,
        ours=lambda: b.run(b.flavorman, "check", **driver),
        theirs=lambda: b.run(b.python, "-c", "import torch", **driver),
    )
    seconds, memory = medians(runs), medians(runs, lambda run: run.mebibytes)
    print(f"check: {seconds['ours']:.2f} s, {memory['ours']:.0f} MiB")
    print(f"import torch: {seconds['theirs']:.2f} s, {memory['theirs']:.0f} MiB")
