"""A Python that is linked with musl, built here from the sources of Debian 12."""

import json

import pytest
from support.machine import Machine

BUILD = r"""
mkdir -p lists/partial include
sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources > source.sources
apt="apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=$PWD -o Dir::State::Lists=$PWD/lists"
$apt update
$apt source --download-only python3.11/bookworm libffi zlib/bookworm
for archive in *.orig.tar.gz *.orig.tar.bz2; do tar xf "$archive"; done

# Python's configure holds the compiler's answer against its own, and musl-gcc gives glibc's.
printf '#!/bin/sh\ncase $1 in *-print-multiarch) echo x86_64-linux-musl;; *) exec musl-gcc "$@";; esac\n' > cc
chmod +x cc
ln -sf /usr/include/linux /usr/include/asm-generic /usr/include/x86_64-linux-gnu/asm include
export CC=$PWD/cc CFLAGS="-O0 -fPIC" CPPFLAGS=-I$PWD/include LDFLAGS=-L$PWD/lib PKG_CONFIG_LIBDIR=$PWD/lib/pkgconfig
prefix=$PWD
cd libffi-*/
./configure --prefix="$prefix" --disable-shared --disable-docs --disable-multi-os-directory
make install
cd ../zlib-*/
./configure --prefix="$prefix" --static
make install
cd ../Python-*/
./configure --prefix="$prefix" --without-ensurepip --disable-test-modules --build=x86_64-linux-musl OPT=-O0
make -j2
make install
"""


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    builder = Machine(tmp_path_factory.mktemp("musl"))
    builder.execute("sh", "-ec", f"exec 2>&1; {BUILD}")
    builder.install_for("3.11", ["musllinux_1_2_x86_64"])
    return builder.work


@pytest.fixture
def command(machine, installation):
    machine.set(PYTHONPATH=installation / "site")
    return [installation / "bin/python3", "-m", "flavorman"]


def test_musl_is_recognised(machine, command):
    assert json.loads(machine.execute(*command, "detect", "--json").stdout)["libc"] == {
        "name": "musl",
        "version": "1.2",
    }


def test_glibc_builds_are_refused_before_any_download(machine, command):
    error = json.loads(machine.execute(*command, "load", "xgboost", "--json", status=1).stdout)["error"]
    assert "with glibc; this machine is Linux on x86_64 with musl" in error["message"]
    assert not machine.cache.exists()
