"""Lists the macros and types that this system's C compiler and standard headers would define.

An engine's headers choose their own types by these.
"""

import os
import platform
import re
import struct
import sys

from flavorman._ground.system import system

_ARCH = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine().lower())
_IS_WINDOWS = system.NAME == "windows"

POINTER_BITS, LONG_BITS = 8 * struct.calcsize("P"), 8 * struct.calcsize("l")
CHAR_IS_SIGNED = system.NAME != "linux" or _ARCH not in ("aarch64", "ppc64le", "s390x", "riscv64")
NAME = f"{system.NAME} {_ARCH} {POINTER_BITS}"

_GCC = ("__GNUC__ 12", "__GNUC_MINOR__ 2", "__GNUC_PATCHLEVEL__ 0", "__ELF__ 1")
_CLANG = ("__GNUC__ 4", "__GNUC_MINOR__ 2", "__GNUC_PATCHLEVEL__ 1", "__clang__ 1", "__clang_major__ 15")
_OF_SYSTEMS = {
    "linux": ("__linux__ 1", "__linux 1", "__gnu_linux__ 1", "__unix__ 1", "__unix 1", *_GCC),
    "macos": ("__APPLE__ 1", "__MACH__ 1", "TARGET_OS_MAC 1", "TARGET_OS_OSX 1", *_CLANG),
    "windows": ("_WIN32 1", "_MSC_VER 1930", "__int8 char", "__int16 short", "__int32 int", "__int64 long long"),
}
_OF_PROCESSORS = {
    "x86_64": ("__x86_64__ 1", "__x86_64 1", "__amd64__ 1", "__amd64 1", "__SSE__ 1", "__SSE2__ 1"),
    "aarch64": ("__aarch64__ 1", "__ARM_ARCH 8", "__ARM_64BIT_STATE 1", "__ARM_NEON 1"),
    "ppc64le": ("__powerpc__ 1", "__powerpc64__ 1", "__PPC64__ 1"),
    "s390x": ("__s390__ 1", "__s390x__ 1"),
    "riscv64": ("__riscv 1", "__riscv_xlen 64"),
}
_OF_PROCESSORS_ON_WINDOWS = {"x86_64": ("_M_X64 100", "_M_AMD64 100"), "aarch64": ("_M_ARM64 1",)}

# The system's own headers are never read, even where an engine's lie among them.
STANDARD_HEADER = re.compile(
    r"(assert|complex|ctype|errno|fcntl|fenv|float|inttypes|limits|locale|math|pthread|setjmp|signal|std(align|arg"
    r"|atomic|bool|def|int|io|lib|noreturn)|string|time|uchar|unistd|wchar|windows|features|endian|alloca|byteswap|dirent|dlfcn"
    r"|malloc|memory|strings|wctype|TargetConditionals|\w*intrin|arm_neon|(sys|bits|netinet|arpa)/.*)\.h"
)
OF_STANDARD_HEADERS = {
    "stdbool.h": ("bool _Bool", "true 1", "false 0", "__bool_true_false_are_defined 1"),
    "stdio.h": ("EOF (-1)", "SEEK_SET 0", "SEEK_CUR 1", "SEEK_END 2"),
    "float.h": ("FLT_RADIX 2", "FLT_MANT_DIG 24", "DBL_MANT_DIG 53", "FLT_DIG 6", "DBL_DIG 15"),
    "stdalign.h": ("alignas _Alignas", "alignof _Alignof"),
    "stdnoreturn.h": ("noreturn _Noreturn",),
}

# Macros of the compiler and the standard headers that are not defined here. A header that tests one of them may choose
# wrongly.
NOT_GIVEN = re.compile(
    r"(FLT|DBL|LDBL|WCHAR|WINT|U?INT_FAST[0-9]+|U?INT_LEAST[0-9]+)_[A-Z_]+|(PATH|NAME|FILENAME|SSIZE|RAND)_MAX|BUFSIZ"
    r"|__\w+_(MAX|TYPE)__|__SIZEOF_\w+|__GLIBC_MINOR__"
)

# The types that cffi does not know itself. As a parameter, a va_list is a pointer on each of these systems.
_EVERYWHERE = {"va_list": "struct _va_list[1]", "__builtin_va_list": "struct _va_list[1]"}
_POSIX = {"time_t": "long", "pid_t": "int", "uid_t": "unsigned", "gid_t": "unsigned", "socklen_t": "unsigned"}
_POSIX |= {"off_t": "int64_t", "ino_t": "uint64_t", "useconds_t": "unsigned", "u_char": "unsigned char"}
_POSIX |= {"u_short": "unsigned short", "u_int": "unsigned", "u_long": "unsigned long"}
_TYPES = {
    "linux": _POSIX | {"off64_t": "int64_t", "mode_t": "unsigned", "dev_t": "uint64_t", "clock_t": "long"},
    "macos": _POSIX | {"mode_t": "unsigned short", "dev_t": "int", "clock_t": "unsigned long"},
    "windows": {"time_t": "long long", "off_t": "long", "clock_t": "long", "errno_t": "int"},
}
# On a 32-bit system these types depend on the flags that the library was built with, so they are left out.
SYSTEM_TYPES = _EVERYWHERE | (_TYPES[system.NAME] if POINTER_BITS == 64 else {})


def predefined_macros() -> list[str]:
    """Lists the macros that this system's compiler would define, each as a name, a space and a body."""
    macros = ["__STDC_VERSION__ 201710L", "__STDC_HOSTED__ 1", "CHAR_BIT 8", *_OF_SYSTEMS[system.NAME], *_limits()]
    if _IS_WINDOWS:
        return [*macros, *_OF_PROCESSORS_ON_WINDOWS.get(_ARCH, ()), *(["_WIN64 1"] if POINTER_BITS == 64 else [])]
    sizes = {"SHORT": 16, "INT": 32, "LONG": LONG_BITS, "LONG_LONG": 64, "FLOAT": 32, "DOUBLE": 64, "WCHAR_T": 32}
    sizes |= dict.fromkeys(("POINTER", "SIZE_T", "PTRDIFF_T"), POINTER_BITS)
    macros += [f"__SIZEOF_{name}__ {bits // 8}" for name, bits in sizes.items()]
    macros += ["__ORDER_LITTLE_ENDIAN__ 1234", "__ORDER_BIG_ENDIAN__ 4321", "__CHAR_BIT__ 8", "__STDC__ 1"]
    macros += [f"__BYTE_ORDER__ __ORDER_{sys.byteorder.upper()}_ENDIAN__", f"__WORDSIZE {POINTER_BITS}"]
    macros += [
        "__has_attribute(x) 1",
        "__SIZE_TYPE__ size_t",
        "__PTRDIFF_TYPE__ ptrdiff_t",
        "__UINTPTR_TYPE__ uintptr_t",
    ]
    macros += [f"__{name}_MAX__ {name}_MAX" for name in ("SHRT", "INT", "LONG", "SIZE", "INTPTR", "UINTPTR", "PTRDIFF")]
    if POINTER_BITS == 64:
        macros += ["__LP64__ 1", "_LP64 1", "__SIZEOF_INT128__ 16"]
    if system.NAME == "linux":
        for start in ("__", ""):
            macros += [f"{start}LITTLE_ENDIAN 1234", f"{start}BIG_ENDIAN 4321", f"{start}BYTE_ORDER __BYTE_ORDER__"]
        macros += ["linux 1", "unix 1", "PATH_MAX 4096", "_POSIX_C_SOURCE 200809L", "__LONG_LONG_MAX__ LLONG_MAX"]
    if "CS_GNU_LIBC_VERSION" in getattr(os, "confstr_names", ()):
        macros += ["__GLIBC__ 2", "__GNUC_PREREQ(major, minor) (major < 12 || (major == 12 && minor <= 2))"]
    if not CHAR_IS_SIGNED:
        macros.append("__CHAR_UNSIGNED__ 1")
    if (system.NAME, _ARCH) == ("macos", "aarch64"):
        macros.append("__arm64__ 1")
    return [*macros, *_OF_PROCESSORS.get(_ARCH, ())]


def macros_of_each_platform() -> list[list[str]]:
    """Returns this system's predefined macros, and for each supported platform the macros that identify it."""
    common = ["__STDC_VERSION__ 201710L", *_limits()]
    platforms = [predefined_macros()]
    for arch in ("x86_64", "aarch64"):
        on_unix = [*common, *_OF_PROCESSORS[arch], "__LP64__ 1"]
        platforms.append([*on_unix, *_OF_SYSTEMS["linux"]])
        platforms.append([*on_unix, *_OF_SYSTEMS["macos"], *(["__arm64__ 1"] if arch == "aarch64" else [])])
        platforms.append([*common, *_OF_PROCESSORS_ON_WINDOWS[arch], *_OF_SYSTEMS["windows"], "_WIN64 1"])
    return platforms


def _limits() -> list[str]:
    """Lists the macros of limits.h and stdint.h, which nearly every header includes in one way or another."""
    widths = {"SCHAR": 8, "SHRT": 16, "INT": 32, "LONG": LONG_BITS, "LLONG": 64, "INTMAX": 64, "INTPTR": POINTER_BITS}
    widths |= {f"INT{bits}": bits for bits in (8, 16, 32, 64)}
    macros = ["SIZE_MAX UINTPTR_MAX", "PTRDIFF_MAX INTPTR_MAX", "PTRDIFF_MIN INTPTR_MIN"]
    macros += ["CHAR_MAX 127", "CHAR_MIN (-128)"] if CHAR_IS_SIGNED else ["CHAR_MAX 255", "CHAR_MIN 0"]
    for name, bits in widths.items():
        suffix = "LL" if bits == 64 else ""
        unsigned, unsigned_suffix = f"U{name}".replace("USCHAR", "UCHAR"), f"U{suffix}" if bits >= 32 else ""
        macros += [f"{name}_MAX {2 ** (bits - 1) - 1}{suffix}", f"{name}_MIN (-{name}_MAX - 1)"]
        macros.append(f"{unsigned}_MAX {2**bits - 1}{unsigned_suffix}")
        if name[-1].isdigit() or name == "INTMAX":
            macros.append(f"{name}_C(x) x" + (f"##{suffix}" if suffix else ""))
            macros.append(f"{unsigned}_C(x) x" + (f"##{unsigned_suffix}" if unsigned_suffix else ""))
    return macros
