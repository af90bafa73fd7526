/* A simulated NVML, which flavorman asks only for the driver's version. */
#include <stdio.h>
#include <unistd.h>

#ifndef DRIVER_VERSION
#define DRIVER_VERSION "460.39"
#endif

static int initialised;

int nvmlInit_v2(void) {
#ifdef NVML_HANGS
    for (;;) sleep(1);
#endif
    initialised = 1;
    return 0;
}

int nvmlShutdown(void) { return initialised = 0; }

int nvmlSystemGetDriverVersion(char *version, unsigned length) {
    if (!initialised) return 1;
    snprintf(version, length, "%s", DRIVER_VERSION);
    return 0;
}
