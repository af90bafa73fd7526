"""One reader makes a package's facts, wherever the package is."""

from dataclasses import astuple

from support.site import NEW_GPUS

from flavorman._packages.facts.environment import environment_of
from flavorman._packages.facts.installed import read_environment
from flavorman._packages.facts.metadata import distributions_in
from flavorman._packages.facts.releases import releases_of
from flavorman._packages.facts.wheel import read_wheel
from flavorman._packages.families.torch import companion_versions


def test_a_wheel_has_the_facts_that_it_has_once_installed(site, wheels):
    wheel, _ = wheels.torch("2.14.1", "13.0", NEW_GPUS)
    installed = read_environment(environment_of(site.add(wheel).python)).by_name["torch"]
    assert installed.variant == "cu130" and any(each.code for each in installed.binaries)
    assert astuple(read_wheel(str(wheel), str(site.folder))) == astuple(installed)


def test_metadata_as_tools_write_it(tmp_path):
    (folder := tmp_path / "my_package-1.0.dist-info").mkdir()
    lines = ["Name: My_Package", "Version: 1.0", "License: one", "        ", "        Requires-Dist: not-this"]
    lines += ["Requires-Dist: torch>=2;", '  python_version >= "3"', "", "Requires-Dist: nor-this"]
    (folder / "METADATA").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    (folder / "RECORD").write_bytes(b'"a,b/lib.so",sha256=x,12\r\n')
    (read,) = distributions_in(str(tmp_path))
    assert (read.name, read.requires) == ("my-package", ('torch>=2; python_version >= "3"',))
    assert [(each.inner, each.recorded_size) for each in read.binaries] == [("a,b/lib.so", 12)]


def test_every_torch_has_its_companions():
    assert [each for each in releases_of("torch") if len(companion_versions(str(each.version))) != 2] == []
