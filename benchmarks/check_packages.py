"""`flavorman check` and `check_packages` with a CUDA torch, beside `import torch`. It downloads about 3 GB."""

from bench import bench, in_turns, medians
from make import build_driver

TIMED = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
CARDS = ["v100", "t4/535", "a100", "h100", "b200", "l4", "a10", "rtx 3090", "rtx 4090", "rtx 5090"]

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

    at_launch = TIMED.format("import flavorman; assert flavorman.check_packages('torch')[0].verdict == 'gpu'")
    b.run(b.python, "-c", at_launch, **driver)
    runs = in_turns(
        9,
        ours=lambda: b.run(b.python, "-c", at_launch, **driver),
        theirs=lambda: b.run(b.python, "-c", TIMED.format("import torch"), **driver),
    )
    inside = medians(runs, lambda run: float(run.output))
    share = inside["theirs"] / inside["ours"]
    print(f"check_packages, unchanged: {inside['ours'] * 1000:.0f} ms, which is 1/{share:.0f} of import torch")

    check = "import sys; from flavorman._cli.main import main; sys.exit(main() > 1)"
    fleet = [word for card in CARDS for word in ("--host", card)]
    seconds = medians(
        in_turns(
            9,
            one=lambda: b.run(b.python, "-c", check, "check", *fleet[:2]),
            ten=lambda: b.run(b.python, "-c", check, "check", *fleet),
        )
    )
    print(f"one machine: {seconds['one']:.2f} s; ten: {seconds['ten']:.2f} s")
    assert share >= 20 and seconds["ten"] <= 2 * seconds["one"]
