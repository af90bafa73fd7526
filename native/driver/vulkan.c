/* A Vulkan driver that hands all work to a real one (lavapipe), and describes its device as another kind of card.
 * REAL_DRIVER is that driver's library. TYPE, VENDOR and UUID replace what it says; HANGS and CRASHES misbehave. */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { NEWEST_INTERFACE = 5, IDENTITY_STRUCTURE = 1000071004, VULKAN_11_STRUCTURE = 50 };

struct properties { uint32_t api_version, driver_version, vendor, device, type; };
struct link { uint32_t kind; struct link *next; unsigned char content[]; };

typedef void (*describe)(void *device, void *answer);
static describe real_properties, real_properties_2;

static void *from_real_driver(const char *name) { return dlsym(dlopen(REAL_DRIVER, RTLD_NOW), name); }

static void disguise(struct properties *properties) {
    properties->type = TYPE;
#ifdef VENDOR
    properties->vendor = VENDOR;
#endif
}

static void properties(void *device, void *answer) {
    real_properties(device, answer);
    disguise(answer);
}

static void properties_2(void *device, void *answer) {
    real_properties_2(device, answer);
    disguise((struct properties *)((struct link *)answer)->content);
#ifdef UUID
    for (struct link *link = answer; link; link = link->next)
        if (link->kind == IDENTITY_STRUCTURE || link->kind == VULKAN_11_STRUCTURE) memset(link->content, UUID, 16);
#endif
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    int (*negotiate)(uint32_t *) = from_real_driver(__func__);
    if (*version > NEWEST_INTERFACE) *version = NEWEST_INTERFACE;
    return negotiate(version);
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
#ifdef CRASHES
    raise(SIGSEGV);
#endif
#ifdef HANGS
    for (;;) sleep(1);
#endif
    void *(*get_address)(void *, const char *) = from_real_driver(__func__);
    void *address = get_address(instance, name);
    if (address && !strcmp(name, "vkGetPhysicalDeviceProperties")) {
        real_properties = address;
        return properties;
    }
    if (address && (!strcmp(name, "vkGetPhysicalDeviceProperties2") || !strcmp(name, "vkGetPhysicalDeviceProperties2KHR"))) {
        real_properties_2 = address;
        return properties_2;
    }
    return address;
}
