"""The caller's process is part of the machine: what it has loaded, and the loader path that it started with."""

import shutil

import pytest
from support.shop import at_load, gpu_code

LOAD = """
    import ctypes, os
    for path in filter(None, os.environ.get("FIRST", "").split(":")):
        ctypes.CDLL(path)
    {before}
    acme = flavorman.load("acme", declarations="int answer(void);")
    {after}
    warnings = {{}}
    for warning in acme.warnings:
        warnings[warning.code] = warnings.get(warning.code, "") + warning.message
    show(dict(build=f"{{acme.version}} {{acme.flavor}}", answer=acme.lib.answer(), warnings=warnings))"""

ASKS = "int number(void); int answer(void) { return number(); }"
ON_CPU = "int answer(void) { return 0; }"


def load(machine, *first, before="", after="", **variables):
    """Loads twice, since a warm start must agree."""
    script = LOAD.format(before=before, after=after)
    cold, warm = (machine.value(script, FIRST=":".join(map(str, first)), **variables) for _ in range(2))
    assert cold == warm
    return cold


def numbered(shop, soname, number, source="", **options):
    return shop.library(soname, f"int number(void) {{ return {number}; }}{source}", **options)


def install(library, folder, version=None):
    """Copies a library as a package would, with its version in the file's name."""
    folder.mkdir(parents=True, exist_ok=True)
    file = f"{library.name.partition('.so')[0]}.so.{version}" if version else library.name
    shutil.copy(library, folder / file)
    if version:
        (folder / library.name).symlink_to(file)
    return folder / library.name


def install_wheel(site, library, name, version):
    (site / f"nvidia_{name}-{version}.dist-info").mkdir(parents=True)
    return install(library, site / "nvidia" / name.rpartition("_")[0] / "lib")


@pytest.fixture
def cudnn(shop, driver):
    driver("cu124/sm_80")
    shop.build("cpu", "2.0", source=ON_CPU)
    newest = numbered(shop, "libcudnn.so.9", 910)
    shop.runtime("cudnn.zip", newest, version="9.10", cuda="12.9")
    shop.build("cu124", "2.0", source=ASKS, links=[newest], needs=["libcudnn.so.9>=9.3"])
    return newest


def test_a_loaded_copy_that_suits_is_used_and_nothing_is_fetched(machine, shop, cudnn, tmp_path):
    theirs = install(numbered(shop, "libcudnn.so.9", 905), tmp_path / "theirs", "9.5.0")
    assert load(machine, theirs) == {"build": "2.0 cu124", "answer": 905, "warnings": {}}
    assert len(machine.entries()) == 1


def test_a_loaded_copy_that_is_too_old_decides_the_build(machine, shop, cudnn, tmp_path):
    old = install_wheel(tmp_path / "site", numbered(shop, "libcudnn.so.9", 901), "cudnn_cu12", "9.1.0")
    assert load(machine)["answer"] == 910
    on_cpu = load(machine, old)
    assert (on_cpu["build"], list(on_cpu["warnings"])) == ("2.0 cpu", ["build-skipped", "cpu-fallback"])

    shop.build("cu124", "1.0", source=ASKS, links=[cudnn], needs=["libcudnn.so.9"])
    older = load(machine, old)
    assert (older["build"], older["answer"], list(older["warnings"])) == ("1.0 cu124", 901, ["build-skipped"])
    assert f"in place of 2.0 cu124, since this process has already loaded {old}, which is version 9.1.0" in str(older)
    script = f"import ctypes; ctypes.CDLL({str(old)!r}); show(flavorman.resolve('acme').chosen.version)"
    assert machine.value(script) == "1.0"


def test_a_loaded_copy_with_no_code_for_the_gpu(machine, shop, cudnn):
    assert "has no code for sm_80" in str(load(machine, numbered(shop, "libcudnn.so.9", 1, gpu_code(sass=[90]))))


def test_a_loaded_copy_is_known_by_its_soname(machine, shop, cudnn, tmp_path):
    assert load(machine)["answer"] == 910
    disguised = shutil.copy(numbered(shop, "libcudnn.so.9", 1, gpu_code(ptx=[80], isa=(7, 8))), tmp_path / "plugin.bin")
    assert load(machine, disguised)["build"] == "2.0 cpu"
    assert load(machine)["answer"] == 910


def test_the_version_of_any_makers_library_counts(machine, shop, tmp_path):
    helper = numbered(shop, "libhelper.so.3", 35)
    shop.runtime("helper.zip", helper, version="3.5")
    shop.build(version="2.0", source=ASKS, links=[helper], needs=["libhelper.so.3>=3.4"])
    shop.build(version="1.0", source=ASKS, links=[helper], needs=["libhelper.so.3"])
    assert load(machine)["build"] == "2.0 cpu"
    seen = load(machine, install(numbered(shop, "libhelper.so.3", 31), tmp_path / "theirs", "3.1"))
    assert (seen["build"], seen["answer"], list(seen["warnings"])) == ("1.0 cpu", 31, ["build-skipped"])


def test_a_runtime_that_another_engine_loaded_keeps_its_version(machine, shop, driver):
    driver("cu124/sm_80")
    shop.build("cpu", "0.5", source=ON_CPU)
    for version in (1, 10):
        library = numbered(shop, "libcudnn.so.9", version)
        shop.runtime(f"cudnn{version}.zip", library, version=f"9.{version}", cuda="12.9")
    shop.build("cu124", source=ASKS, links=[library], needs=["libcudnn.so.9>=9.3"])
    (shop.folder / "twin.toml").write_text(
        shop.manifest.read_text().replace('"acme"', '"twin"').replace(">=9.3", "<9.3")
    )
    assert load(machine, before="flavorman.load('twin')")["build"] == "0.5 cpu"


def test_a_loaded_toolkit_is_continued_and_an_older_one_is_told(machine, shop, driver, tmp_path):
    driver("cu124/sm_80")
    cudart, cufft = shop.library("libcudart.so.12"), numbered(shop, "libcufft.so.11", 129)
    shop.runtime("toolkit.zip", cudart, cufft, cuda="12.9")
    shop.build("cu124", "2.0", source=ASKS, links=[cudart, cufft], needs=[cudart.name, cufft.name])

    def toolkit(version):
        install(numbered(shop, "libcufft.so.11", version.replace(".", "")), tmp_path / version / "lib")
        return install(cudart, tmp_path / version / "lib", f"{version}.1")

    assert load(machine, toolkit("12.6")) == {"build": "2.0 cu124", "answer": 126, "warnings": {}}
    old = toolkit("12.1")
    assert "is from CUDA 12.1, older than the build's 12.4" in load(machine, old)["warnings"]["library-shadowed"]
    shop.build("cu121", "1.0", source=ASKS, links=[cudart, cufft], needs=[cudart.name, cufft.name])
    seen = load(machine, old)
    assert (seen["build"], seen["answer"], list(seen["warnings"])) == ("1.0 cu121", 121, ["build-skipped"])


def test_a_bundled_library_that_loses_to_a_loaded_one(machine, shop):
    own = numbered(shop, "libhelper.so.0", 2)
    shop.build(source=ASKS, links=[own, "-Wl,-rpath,$ORIGIN"], more={"lib/libhelper.so.0": own})
    assert load(machine) == load(machine, own) == {"build": "1.0 cpu", "answer": 2, "warnings": {}}
    seen = load(machine, theirs := numbered(shop, "libhelper.so.0", 1))
    assert seen["answer"] == 1
    assert "does not get its own libhelper.so.0" in seen["warnings"]["library-shadowed"]
    assert f"has already loaded {theirs}" in seen["warnings"]["library-shadowed"]


@pytest.fixture
def bundling(shop):
    own = numbered(shop, "libhelper.so.0", 2)
    shop.build(source=ASKS, links=[own, "-Wl,-rpath,$ORIGIN"], more={"lib/libhelper.so.0": own})
    return own


def test_of_two_loaded_copies_the_first_counts(machine, shop, bundling):
    theirs = numbered(shop, "libhelper.so.0", 1)
    assert load(machine, bundling, theirs) == {"build": "1.0 cpu", "answer": 2, "warnings": {}}
    seen = load(machine, theirs, bundling)
    assert (seen["answer"], list(seen["warnings"])) == (1, ["library-shadowed"])

    # Memory that is freed between the two puts the later copy at the higher address.
    with_a_hole = f"""import mmap; hole = mmap.mmap(-1, 64 << 20); gaps = [mmap.mmap(-1, 4096) for _ in range(3000)]; \
        ctypes.CDLL({str(theirs)!r}); hole.close(); ctypes.CDLL({str(bundling)!r})"""
    assert load(machine, before=with_a_hole) == seen


@pytest.mark.parametrize("change", ["os.remove(path)", "shutil.copy(own, 'new'); os.replace('new', path)"])
def test_a_loaded_copy_whose_file_is_gone_is_said_to_be_untried(machine, shop, bundling, tmp_path, change):
    theirs, path = numbered(shop, "libhelper.so.0", 1), tmp_path / "libhelper.so.0.1.2"
    names = f"import shutil; theirs, own, path = {str(theirs)!r}, {str(bundling)!r}, {str(path)!r}"
    seen = load(machine, before=f"{names}; shutil.copy(theirs, path); ctypes.CDLL(path); {change}")
    assert seen["answer"] == 1 and "so the engine could not be tested with it" in seen["warnings"]["library-shadowed"]
    assert "loaded that way in a test process" not in seen["warnings"]["library-shadowed"]


def test_the_trial_takes_the_callers_copy_of_a_system_librarys_dependency(machine, shop, tmp_path):
    deep = install(numbered(shop, "libdeep.so.1", 1), tmp_path / "system")
    middle = install(
        shop.library("libmiddle.so.1", "int number(void);" + at_load("if (number() != 1) abort()"), [deep]), deep.parent
    )
    shop.build(version="2.0", source=ON_CPU, links=[middle])
    shop.build(version="1.0", source=ON_CPU)
    assert load(machine, LD_LIBRARY_PATH=deep.parent)["build"] == "2.0 cpu"
    assert load(machine, numbered(shop, "libdeep.so.1", 2), LD_LIBRARY_PATH=deep.parent)["build"] == "1.0 cpu"


def test_a_library_that_is_loaded_during_the_cold_start(machine, shop, cudnn):
    theirs = shop.library("libcudnn.so.9", "int too_old;")
    script = f"""
        import ctypes, logging
        logger = logging.getLogger("flavorman"); logger.setLevel("INFO")
        logger.addFilter(lambda record: not ctypes.CDLL({str(theirs)!r}))
        show(flavorman.load("acme").flavor)"""
    assert machine.value(script) == "cpu"


FINDS_DRIVER = '#include <dlfcn.h>\nint answer(void) { return dlopen("libcuda.so.1", RTLD_NOW) != 0; }'


def test_a_loader_path_that_is_set_late_is_searched_by_flavorman(machine, shop, driver, no_real_driver):
    folder = driver("cu124/sm_80")
    helper = install(numbered(shop, "libhelper.so.3", 3), folder)
    shop.runtime("helper.zip", numbered(shop, "libhelper.so.3", 4))
    shop.build("cu124", source=FINDS_DRIVER, links=[helper], needs=["libhelper.so.3"])
    seen = load(machine, before=f"os.environ['LD_LIBRARY_PATH'] = {str(folder)!r}", LD_LIBRARY_PATH=None)
    assert (seen, len(machine.entries())) == ({"build": "1.0 cu124", "answer": 1, "warnings": {}}, 1)


def test_a_loader_path_that_is_set_late_does_not_help_the_trial(machine, shop):
    helper = numbered(shop, "libunlisted.so.1", 3)
    shop.build(version="2.0", source=ASKS, links=[helper])
    shop.build(version="1.0", source=ON_CPU)
    seen = load(machine, before=f"os.environ['LD_LIBRARY_PATH'] = {str(helper.parent)!r}")
    assert seen["build"] == "1.0 cpu" and "Missing: libunlisted.so.1" in seen["warnings"]["build-skipped"]


def test_a_loader_path_that_is_removed_late_still_counts(machine, shop, driver):
    driver("cu124/sm_80")
    shop.build("cu124", source=FINDS_DRIVER)
    assert load(machine, before="del os.environ['LD_LIBRARY_PATH']")["answer"] == 1


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "CUDA_HOME", "CONDA_PREFIX"])
def test_the_copy_of_this_pythons_packages_comes_first(machine, shop, cudnn, tmp_path, variable):
    other = install(numbered(shop, "libcudnn.so.9", 904), tmp_path / "other/lib", "9.4.0").parent
    install_wheel(tmp_path / "site", numbered(shop, "libcudnn.so.9", 908), "cudnn_cu12", "9.8.0")
    value = f"{machine.env['LD_LIBRARY_PATH']}:{other}" if variable.startswith("LD") else other.parent
    assert load(machine, **{variable: value})["answer"] == 904
    assert load(machine, PYTHONPATH=tmp_path / "site", **{variable: value})["answer"] == 908


@pytest.mark.parametrize(
    ("wheel", "version", "is_told"), [("cudnn_cu13", "9.8.0", True), ("cudnn_cu12", "9.1.0", False)]
)
def test_hiding_a_packages_copy_is_told_where_it_could_break(machine, shop, cudnn, tmp_path, wheel, version, is_told):
    theirs = install_wheel(tmp_path / "site", numbered(shop, "libcudnn.so.9", 1), wheel, version)
    seen = load(machine, PYTHONPATH=tmp_path / "site")
    assert (seen["answer"], f"takes the place of {theirs}" in seen["warnings"].get("library-shadowed", "")) == (
        910,
        is_told,
    )
