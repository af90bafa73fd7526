"""What NVIDIA's libraries and driver open by name, later, comes from the right place."""

import shutil

import pytest
from make import build_driver
from support.machine import codes

RUNPATH, RPATH = "-Wl,--enable-new-dtags,-rpath,$ORIGIN", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
ANSWER = "show(flavorman.load('acme', declarations='int answer(void);').lib.answer())"
ASKS = "int number(void); int answer(void) { return number(); }"


def opens(soname, function="number"):
    return f"""#include <dlfcn.h>
        int {function}(void) {{
            void *part = dlopen("{soname}", RTLD_NOW);
            return part ? ((int (*)(void))dlsym(part, "part"))() : -1;
        }}"""


def numbered(shop, soname, number, function="part"):
    return shop.library(soname, f"int {function}(void) {{ return {number}; }}")


@pytest.fixture(params=[("libcudnn.so.9", "libcudnn_ops.so.9"), ("libnvrtc.so.12", "libnvrtc-builtins.so.12.9")])
def front_and_part(request, shop, driver):
    driver("cu124/sm_80")
    front = shop.library(request.param[0], opens(request.param[1]), flags=[RUNPATH])
    part = numbered(shop, request.param[1], 10)
    shop.runtime("whole.zip", front, part, cuda="12.9")
    shop.build("cu124", source=ASKS, links=[front], needs=[front.name])
    return front, part


def test_another_copys_part_on_the_loader_path(machine, shop, front_and_part):
    machine.set(LD_LIBRARY_PATH=f"{machine.env['LD_LIBRARY_PATH']}:{numbered(shop, front_and_part[1].name, 1).parent}")
    assert [machine.value(ANSWER) for _ in range(2)] == [10, 10]


def test_a_copy_that_lacks_a_part_is_no_copy(machine, shop, front_and_part):
    front, part = front_and_part
    machine.set(CUDA_HOME=front.parent)
    assert machine.value(ANSWER) == 10
    shutil.copy(numbered(shop, part.name, 7), front.parent)
    assert machine.value(ANSWER) == 7


def test_a_part_that_only_the_wheels_record_names(machine, shop, tmp_path):
    (folder := tmp_path / "site/nvidia/cudnn/lib").mkdir(parents=True)
    (info := tmp_path / "site/nvidia_cudnn_cu12-9.10.2.dist-info").mkdir()
    shutil.copy(shop.library("libcudnn.so.9"), folder)
    for parts, is_listed in (("", True), ("nvidia/cudnn/lib/libcudnn_heuristic.so.9,,1\n", False)):
        (info / "RECORD").write_text(f"nvidia/cudnn/lib/libcudnn.so.9,,1\n{parts}")
        assert (str(folder) in str(machine.json("detect", PYTHONPATH=tmp_path / "site")["libraries"])) == is_listed


@pytest.mark.parametrize(("flag", "of_a_custom_build"), [(RUNPATH, 1), (RPATH, 2)])
def test_a_bundled_library_and_its_namesake_on_the_loader_path(machine, shop, flag, of_a_custom_build):
    own = numbered(shop, "libhelper.so.0", 2, "number")
    shop.build(source=ASKS, links=[own, flag], more={"lib/libhelper.so.0": own})
    machine.set(LD_LIBRARY_PATH=numbered(shop, "libhelper.so.0", 1, "number").parent)
    assert machine.value(ANSWER) == 2
    assert machine.value(ANSWER, ACME_LIBRARY_PATH=machine.json("load", "acme")["path"]) == of_a_custom_build


def test_a_namesake_in_a_subfolder_for_the_processor(machine, shop):
    own = numbered(shop, "libhelper.so.0", 2, "number")
    shop.build(source=ASKS, links=[own, RUNPATH], more={"lib/libhelper.so.0": own})
    namesake = numbered(shop, "glibc-hwcaps/x86-64-v2/libhelper.so.0", 1, "number")
    assert machine.value(ANSWER, LD_LIBRARY_PATH=namesake.parents[2]) == 2


def test_a_driver_off_the_loader_path_has_its_companions(machine, shop, tmp_path, no_real_driver):
    folder = build_driver(tmp_path / "driver", "cu124/sm_80")
    shutil.copy(numbered(shop, "libnvidia-ptxjitcompiler.so.1", 5), folder)
    (folder / "libnvidia-nvvm.so.4").write_text("damaged")
    shop.build("cu124", source=opens("libnvidia-ptxjitcompiler.so.1", "answer"))
    script = f"import os; os.environ['LD_LIBRARY_PATH'] = {str(folder)!r}; {ANSWER}"
    assert [machine.value(script) for _ in range(2)] == [5, 5]


@pytest.mark.parametrize(
    ("users", "result"),
    [
        (None, "--data_dir=ours"),
        (" ", "--data_dir=ours"),
        ("--dump_to=x", "--dump_to=x --data_dir=ours"),
        ("--data_dir=mine --dump_to=x", "--data_dir=mine --dump_to=x"),
        ("/a/file/of/flags", "/a/file/of/flags"),
    ],
)
def test_a_flag_is_added_to_the_users_own(machine, shop, users, result):
    shop.build(env={"XLA_FLAGS": "--data_dir=ours"})
    machine.set(XLA_FLAGS=users)
    script = "import flavorman, os; flavorman.load('acme'); print(os.environ['XLA_FLAGS'])"
    assert [machine.python(script).stdout.strip() for _ in range(2)] == [result] * 2
    assert machine.run("run", "acme", "--", machine.executable, "-c", script).stdout.strip() == result
    assert codes(machine.json("load", "acme")) == []
