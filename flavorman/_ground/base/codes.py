"""The stable codes that programs may match on. docs/reference/codes.md explains each."""

from typing import Literal

ErrorCode = Literal[
    "unknown-engine",
    "unknown-package",
    "bad-manifest",
    "bad-profile",
    "bad-lock",
    "not-locked",
    "bad-setting",
    "bad-override",
    "bad-binary",
    "no-build",
    "gpu-required",
    "unavailable",
    "load-failed",
    "already-loaded",
    "cache-error",
    "managed-environment",
    "install-failed",
    "install-unfinished",
    "nothing-to-undo",
    "engine-error",
    "system",
]

WarningCode = Literal[
    "cpu-fallback",
    "gpu-left-out",
    "gpu-busy",
    "accelerator-fallback",
    "slow-cpu-build",
    "ptx-jit",
    "forced",
    "yanked",
    "build-skipped",
    "library-skipped",
    "library-shadowed",
    "override-skipped",
    "lock-overridden",
    "engine-setting",
    "package-mismatch",
    "variable-ignored",
    "other-program",
    "versions-differ",
    "files-differ",
    "version-unknown",
    "unknown-hook",
    "unknown-variable",
    "not-bound",
    "release-skipped",
    "gpu-build-removed",
    "needs-preload",
    "files-contested",
    "install-unfinished",
    "disk-space",
    "restart-needed",
    "extras-left-out",
]

# Why a build was rejected. A build's reasons are listed in this order.
ReasonCode = Literal[
    "needs-upgrade",
    "platform",
    "libc",
    "cpu-feature",
    "version",
    "yanked",
    "flavor",
    "no-gpu",
    "driver-too-old",
    "gpu-architecture",
    "missing-library",
    "gpu-required",
    "load-failed",
    "unavailable",
]

# Why an installed package cannot use the GPUs, in addition to the reasons above.
PackageCode = Literal[
    "cpu-build",
    "library-shadowed",
    "files-contested",
    "files-missing",
    "companion-mismatch",
    "needs-preload",
    "ptx-jit",
    "no-gpu-code",
    "not-tested",
    "wrong-vendor",
    "gpu-test-failed",
]

# What is wrong with a machine's driver.
ProblemCode = Literal[
    "stub-driver",
    "driver-mismatch",
    "no-device",
    "gpus-hidden",
    "gpu-prohibited",
    "probe-timeout",
    "driver-error",
    "driver-unusable",
    "wrong-override",
    "unknown-gpu",
    "device-denied",
    "rosetta",
]

# Findings that only the doctor makes. The doctor also passes on the errors, warnings and problems above.
DoctorCode = Literal["other-copy", "other-cuda-copy", "cache-damaged", "gpu-test-failed", "no-self-test", "gpu-idle"]
