/* acme: the smallest engine that has a reason to come in flavors. */
#ifndef ACME_H
#define ACME_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ACME_LONGEST (1 << 24)

typedef enum { ACME_OK, ACME_BAD_ARGUMENT, ACME_DEVICE_FAILED } acme_status;
enum { ACME_CPU = -1 };

const char *acme_version(void);
const char *acme_flavor(void);
const char *acme_error(void);
int acme_check(void);

/* `device` is a CUDA ordinal, or ACME_CPU. */
int acme_dot(const double *a, const double *b, size_t length, int device, double *result);

#ifdef __cplusplus
}
#endif
#endif
