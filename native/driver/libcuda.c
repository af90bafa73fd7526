/* A simulated NVIDIA driver. It answers the questions that detection asks, and runs no kernels.
 * Its behaviour is fixed when it is compiled, so another driver is another file: see native/make.py. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef CAPABILITIES
#define CAPABILITIES 61
#endif
#ifndef CUDA_VERSION
#define CUDA_VERSION 11020
#endif
#ifndef GPU_NAME
#define GPU_NAME "Simulated GPU"
#endif
#ifndef INIT_STATUS
#define INIT_STATUS 0
#endif
#ifndef INIT_MILLISECONDS
#define INIT_MILLISECONDS 0
#endif
#ifndef PROHIBITED_GPU
#define PROHIBITED_GPU -1
#endif
#ifndef EXCLUSIVE_GPU
#define EXCLUSIVE_GPU -1
#endif
#ifndef BROKEN_GPU
#define BROKEN_GPU -1
#endif

enum { INVALID_VALUE = 1, NOT_INITIALIZED = 3, STUB = 34, NO_DEVICE = 100, INVALID_DEVICE = 101, NOT_SUPPORTED = 801, UNKNOWN = 999 };
enum { COMPUTE_MODE = 20, MAJOR = 75, MINOR = 76 };

static const int capabilities[] = {0, CAPABILITIES}; /* the first is a filler, so that there may be none */
enum { INSTALLED = sizeof capabilities / sizeof *capabilities - 1 };

static int visible[INSTALLED + 1], visible_count = -1;

/* As the real driver reads it: the first entry that is not a GPU ends the list, and a repeat empties it. */
static int count_visible(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    int count = 0;
    if (!list) {
        for (; count < INSTALLED; count++) visible[count] = count;
        return count;
    }
    for (char *end; list; list = strchr(end, ',') ? strchr(end, ',') + 1 : NULL) {
        long index = strtol(list, &end, 10);
        if (end == list || index < 0 || index >= INSTALLED) break;
        for (int i = 0; i < count; i++)
            if (visible[i] == index) return 0;
        visible[count++] = (int)index;
    }
    return count;
}

int cuDriverGetVersion(int *version) {
    if (INIT_STATUS == STUB) return STUB;
    *version = CUDA_VERSION;
    return 0;
}

int cuInit(unsigned flags) {
#ifdef INIT_LOG /* so that a test can see which processes initialised CUDA */
    FILE *log = fopen(INIT_LOG, "a");
    if (log) fprintf(log, "%d\n", (int)getpid()), fclose(log);
#endif
#ifdef PRINTS
    for (int i = 0; i < 20000; i++) puts("flavorman:{\"status\": 999}"), fputs("\033[31mnoise\n", stderr);
    fflush(stdout);
#endif
#ifdef CRASHES
    raise(SIGSEGV);
#endif
#ifdef HANGS
    signal(SIGTERM, SIG_IGN);
    for (;;) sleep(1);
#endif
    for (int i = 0; i < INIT_MILLISECONDS; i += 10) usleep(10000);
    if (flags) return INVALID_VALUE;
    if (INIT_STATUS) return INIT_STATUS;
    int count = count_visible();
    if (!count) return NO_DEVICE;
    visible_count = count;
    return 0;
}

int cuDeviceGetCount(int *count) {
    if (visible_count < 0) return NOT_INITIALIZED;
    *count = visible_count;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    if (visible_count < 0) return NOT_INITIALIZED;
    if (ordinal < 0 || ordinal >= visible_count) return INVALID_DEVICE;
    *device = ordinal;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    if (device < 0 || device >= visible_count) return INVALID_DEVICE;
    if (visible[device] == BROKEN_GPU) return UNKNOWN;
    int capability = capabilities[visible[device] + 1];
    *value = attribute == MAJOR ? capability / 10 : attribute == MINOR ? capability % 10 : 0;
    if (attribute == COMPUTE_MODE && visible[device] == PROHIBITED_GPU) *value = 2;
    if (attribute == COMPUTE_MODE && visible[device] == EXCLUSIVE_GPU) *value = 3;
    return 0;
}

int cuDeviceGetName(char *name, int length, int device) {
    if (device < 0 || device >= visible_count) return INVALID_DEVICE;
    snprintf(name, length, "%s", GPU_NAME);
    return 0;
}

int cuDeviceGetUuid(unsigned char *uuid, int device) {
    if (device < 0 || device >= visible_count) return INVALID_DEVICE;
    memset(uuid, 0, 16);
#ifdef FIRST_UUID /* every byte of a card's is this, plus its place in the machine */
    memset(uuid, FIRST_UUID + visible[device], 16);
#endif
    return 0;
}

int cuGetErrorString(int status, const char **text) {
    *text = status ? "the simulated driver cannot do this" : "no error";
    return 0;
}

/* Real engines link against these, so they must exist for an engine to load. */
#define REFUSES(name) int name(void) { return NOT_SUPPORTED; }
REFUSES(cuDevicePrimaryCtxRetain)
REFUSES(cuGraphKernelNodeGetParams)
REFUSES(cuGraphNodeGetType)
REFUSES(cuLaunchKernel)
REFUSES(cuMemAddressFree)
REFUSES(cuMemAddressReserve)
REFUSES(cuMemCreate)
REFUSES(cuMemGetAllocationGranularity)
REFUSES(cuMemMap)
REFUSES(cuMemRelease)
REFUSES(cuMemSetAccess)
REFUSES(cuMemUnmap)
REFUSES(cuModuleGetFunction)
REFUSES(cuModuleLoadData)
REFUSES(cuModuleLoadDataEx)
REFUSES(cuModuleUnload)

#ifdef PASSES_FOR_REAL /* so that a trial asks the engine to start each GPU, which no real engine then can */
REFUSES(cuGetExportTable)
#endif
