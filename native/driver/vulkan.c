/* A Vulkan driver that hands all work to a real one (lavapipe), and describes its device as another kind of card.
 *
 * REAL_DRIVER is that driver's library. TYPE, VENDOR, MODEL, UUID and DRIVER replace what it says of itself, and
 * NO_16_BIT_STORAGE takes away a feature that ggml needs. HANGS and CRASHES misbehave at the first question.
 * FAILING names one function, whose body becomes the expression FAILURE, such as -3 or raise(SIGSEGV). */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { NEWEST_INTERFACE = 5 };
enum { IDENTITY_STRUCTURE = 1000071004, VULKAN_11_STRUCTURE = 50, DRIVER_STRUCTURE = 1000196000, VULKAN_12_STRUCTURE = 52 };
enum { STORAGE_FEATURES = 1000083000, VULKAN_11_FEATURES = 49 };

struct properties { uint32_t api_version, driver_version, vendor, device, type; };
struct link { uint32_t kind; struct link *next; unsigned char content[]; };

typedef void (*describe)(void *device, void *answer);
typedef void *(*look_up)(void *owner, const char *name);
static describe real_properties, real_properties_2, real_features_2;
static look_up real_device_function;

static void *from_real_driver(const char *name) { return dlsym(dlopen(REAL_DRIVER, RTLD_NOW), name); }

static void disguise(struct properties *properties) {
    properties->type = TYPE;
#ifdef VENDOR
    properties->vendor = VENDOR;
#endif
#ifdef MODEL
    properties->device = MODEL;
#endif
}

static void properties(void *device, void *answer) {
    real_properties(device, answer);
    disguise(answer);
}

static void properties_2(void *device, void *answer) {
    real_properties_2(device, answer);
    disguise((struct properties *)((struct link *)answer)->content);
    for (struct link *link = answer; link; link = link->next) {
#ifdef UUID
        if (link->kind == IDENTITY_STRUCTURE || link->kind == VULKAN_11_STRUCTURE) memset(link->content, UUID, 16);
#endif
#ifdef DRIVER
        if (link->kind == DRIVER_STRUCTURE || link->kind == VULKAN_12_STRUCTURE) *(uint32_t *)link->content = DRIVER;
#endif
    }
}

static void features_2(void *device, void *answer) {
    real_features_2(device, answer);
#ifdef NO_16_BIT_STORAGE
    for (struct link *link = answer; link; link = link->next)
        if (link->kind == STORAGE_FEATURES || link->kind == VULKAN_11_FEATURES) *(uint32_t *)link->content = 0;
#endif
}

#ifdef FAILING
static int fail(void) { return FAILURE; }
#endif

static void *replaced(const char *name, void *address);

static void *device_function(void *device, const char *name) { return replaced(name, real_device_function(device, name)); }

/* Matches the name of an extension's function too, which ends in KHR. */
static int is_named(const char *name, const char *wanted) {
    size_t length = strlen(wanted);
    return !strncmp(name, wanted, length) && (!name[length] || !strcmp(name + length, "KHR"));
}

static void *replaced(const char *name, void *address) {
    if (!address) return NULL;
#ifdef FAILING
    if (is_named(name, FAILING)) return fail;
#endif
    if (is_named(name, "vkGetPhysicalDeviceProperties")) return real_properties = address, properties;
    if (is_named(name, "vkGetPhysicalDeviceProperties2")) return real_properties_2 = address, properties_2;
    if (is_named(name, "vkGetPhysicalDeviceFeatures2")) return real_features_2 = address, features_2;
    if (is_named(name, "vkGetDeviceProcAddr")) return real_device_function = address, device_function;
    return address;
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
    look_up real_function = from_real_driver(__func__);
    return replaced(name, real_function(instance, name));
}
