import pytest

from flavorman._binding import ahead
from flavorman._catalogue.find import find_engine
from flavorman._store.cache.cache import Cache

HEADER = b"""\xef\xbb\xbf#pragma once\r
#include <stdint.h>
#include <stdbool.h>
#include "sub/types.h"
#define API __attribute__((visibility("default")))
#define SHIFT 4
#define MASK ((1u << SHIFT) | 0x3L)
#define NEGATIVE (-010)
#define TEXT "no integer; }"
#define TWICE(x) ((x) * 2)
#ifdef __cplusplus
extern "C" {
#endif
static inline int helper(int x) { if (x) { return 1; } return 0; }
typedef struct { char bytes[sizeof(long) - 1]; } Sized;
typedef struct { Sized inner; } Holder;
API int acme_sum(const Pair *pair, Holder *unused);  /* caf\xe9 */
API int acme_sum(const Pair *pair, Holder *unused);
API int acme_promised_only(void);
API unknown_type acme_unreadable(void);
"""
TYPES = b"typedef struct Pair { int32_t a, b; } Pair;\nenum Colour { RED = 1 << 2, GREEN };"
SOURCE = (
    "int acme_sum(const int *pair, void *unused) { return pair[0] + pair[1]; } int acme_secret(void) { return 42; }"
)


@pytest.fixture
def with_headers(shop):
    shop.build(
        source=SOURCE, more={"include/big.h": HEADER, "include/sub/types.h": TYPES}, api={"headers": ["include/big.h"]}
    )


def test_headers_are_bound_whole_with_no_compiler(machine, with_headers):
    names, values = machine.value(
        """
        acme = flavorman.load("acme"); lib = acme.lib
        total = lib.acme_sum(acme.ffi.new("Pair *", [2, 3]), acme.ffi.NULL)
        show([dir(lib), [lib.MASK, lib.NEGATIVE, lib.GREEN, total]])""",
        PATH="",
    )
    assert values == [19, -8, 5, 5]
    assert set(names) == {
        "SHIFT",
        "MASK",
        "NEGATIVE",
        "RED",
        "GREEN",
        "acme_sum",
        "acme_check",
        "acme_error",
        "acme_version",
    }


def test_a_build_is_bound_once(machine, with_headers):
    script = "import sys; flavorman.load('acme', version={!r}); show('pycparser' in sys.modules)"
    assert [machine.value(script.format(version)) for version in ("1", ">0")] == [True, False]


def test_bindings_made_ahead_from_the_archive_are_the_ones_used(machine, shop, with_headers, monkeypatch):
    monkeypatch.setattr(ahead, "_WORTH_IT", 0)
    (build,) = find_engine("acme", str(shop.manifest)).manifest.builds
    ahead.bind_ahead("acme", Cache(), build, str(shop.folder / build.file))
    script = "import sys; show([flavorman.load('acme').lib.GREEN, 'pycparser' in sys.modules])"
    assert machine.value(script) == [5, False]


def test_a_callers_own_declarations(machine, with_headers):
    assert machine.value("""
        more = "int acme_secret(void); int acme_not_there(Pair *);"
        own, plain = flavorman.load("acme", declarations=more), flavorman.load("acme")
        show([own.lib.acme_secret(), own.lib.RED, hasattr(own.lib, "acme_not_there"), hasattr(plain.lib, "acme_secret"),
              own is flavorman.load("acme", declarations=more), own.path == plain.path])
    """) == [42, 4, False, False, True, True]


def test_c_that_is_wrong(machine, shop):
    shop.build()
    assert (
        machine.value("""
        try: flavorman.load("acme", declarations="int oops(")
        except flavorman.FlavormanError as error: show(error.code)""")
        == "bad-setting"
    )
    shop.build(version="2.0", api={"headers": [], "declarations": "int oops("})
    assert "api.declarations" in machine.error("load", "acme", code="bad-manifest")
    assert "api.declarations" in machine.error("manifest", "check", shop.manifest, code="bad-manifest")
