/* For LD_PRELOAD: lets AMD's real runtime start on a simulated topology, where /dev/kfd is a plain file.
 * It answers the kernel's calls and libdrm's just far enough to list GPUs. Nothing can run on them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define NUMBER(call) _IOC_NR(AMDKFD_IOC_##call)

static unsigned gpu_id(int node) {
    char path[128];
    unsigned id = 0;
    snprintf(path, sizeof path, "/sys/devices/virtual/kfd/kfd/topology/nodes/%d/gpu_id", node);
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%u", &id) != 1) id = 0;
    if (file) fclose(file);
    return id;
}

static void list_apertures(struct kfd_ioctl_get_process_apertures_new_args *call) {
    struct kfd_process_device_apertures *all = (void *)call->kfd_process_device_apertures_ptr;
    unsigned count = 0;
    for (; count < call->num_of_nodes && gpu_id(count + 1); count++)
        all[count] = (struct kfd_process_device_apertures){
            .lds_base = 1UL << 48, .lds_limit = (1UL << 48) | UINT32_MAX,
            .scratch_base = 1UL << 49, .scratch_limit = (1UL << 49) | UINT32_MAX,
            .gpuvm_base = 1 << 24, .gpuvm_limit = (1UL << 47) - 1, .gpu_id = gpu_id(count + 1)};
    call->num_of_nodes = count;
}

int ioctl(int file, unsigned long request, ...) {
    static uint64_t serial, next_offset = 1 << 20;
    va_list rest;
    va_start(rest, request);
    void *call = va_arg(rest, void *);
    va_end(rest);
    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE) return ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(file, request, call);

    unsigned number = _IOC_NR(request);
    if (number == NUMBER(GET_VERSION)) {
        *(struct kfd_ioctl_get_version_args *)call = (struct kfd_ioctl_get_version_args){1, 11};
    } else if (number == NUMBER(GET_CLOCK_COUNTERS)) {
        struct kfd_ioctl_get_clock_counters_args *clocks = call;
        clocks->gpu_clock_counter = clocks->cpu_clock_counter = clocks->system_clock_counter = ++serial;
        clocks->system_clock_freq = 1000000000;
    } else if (number == NUMBER(CREATE_EVENT)) {
        static uint32_t events;
        struct kfd_ioctl_create_event_args *event = call;
        event->event_id = event->event_slot_index = ++events;
        if (!event->event_page_offset) event->event_page_offset = 4096;
    } else if (number == NUMBER(WAIT_EVENTS)) {
        usleep(20000);
        ((struct kfd_ioctl_wait_events_args *)call)->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
    } else if (number == NUMBER(GET_PROCESS_APERTURES_NEW)) {
        list_apertures(call);
    } else if (number == NUMBER(ALLOC_MEMORY_OF_GPU)) {
        struct kfd_ioctl_alloc_memory_of_gpu_args *memory = call;
        memory->handle = ++serial;
        memory->mmap_offset = next_offset;
        next_offset += (memory->size + 4095) / 4096 * 4096;
    } else if (number == NUMBER(MAP_MEMORY_TO_GPU) || number == NUMBER(UNMAP_MEMORY_FROM_GPU)) {
        struct kfd_ioctl_map_memory_to_gpu_args *mapping = call;
        mapping->n_success = mapping->n_devices;
    } else if (number == NUMBER(SET_XNACK_MODE) && *(int *)call < 0) {
        *(int *)call = 0;
    }
    return 0;
}

/* libdrm_amdgpu. A device's handle is its descriptor. */
int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor, intptr_t *device) { return *device = dup(file), 0; }
int amdgpu_device_deinitialize(intptr_t device) { return 0; }
int amdgpu_device_get_fd(intptr_t device) { return (int)device; }
const char *amdgpu_get_marketing_name(intptr_t device) { return "Simulated GPU"; }
int amdgpu_query_gpu_info(intptr_t device, void *answer) { return memset(answer, 0, 400), 0; }
int amdgpu_query_info(intptr_t device, unsigned what, unsigned size, void *answer) { return memset(answer, 0, size), 0; }
