#include "acme.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#ifndef ACME_VERSION
#define ACME_VERSION "1.0"
#endif
#ifndef ACME_FLAVOR
#define ACME_FLAVOR "cpu"
#endif

#ifdef ACME_WITH_CUDA
/* Returns NULL, or CUDA's words for what went wrong. */
const char *acme_dot_on_gpu(const double *a, const double *b, size_t length, int device, double *result);
#else
#define acme_dot_on_gpu(...) "this flavor has no GPU code"
#endif

static _Thread_local const char *last_error = "";

const char *acme_version(void) { return ACME_VERSION; }
const char *acme_flavor(void) { return ACME_FLAVOR; }
const char *acme_error(void) { return last_error; }

static double dot_on_cpu(const double *a, const double *b, size_t length) {
    double sum = 0;
    size_t i = 0;
#ifdef __AVX2__
    __m256d sums = _mm256_setzero_pd();
    for (; i + 4 <= length; i += 4)
        sums = _mm256_add_pd(sums, _mm256_mul_pd(_mm256_loadu_pd(a + i), _mm256_loadu_pd(b + i)));
    sum = sums[0] + sums[1] + sums[2] + sums[3];
#endif
    for (; i < length; i++) sum += a[i] * b[i];
    return sum;
}

int acme_dot(const double *a, const double *b, size_t length, int device, double *result) {
    if (!a || !b || !result || length > ACME_LONGEST) {
        last_error = "acme_dot: a null pointer, or too long a vector";
        return ACME_BAD_ARGUMENT;
    }
    if (device == ACME_CPU) {
        *result = dot_on_cpu(a, b, length);
        return ACME_OK;
    }
    const char *failure = acme_dot_on_gpu(a, b, length, device, result);
    if (failure) last_error = failure;
    return failure ? ACME_DEVICE_FAILED : ACME_OK;
}

int acme_check(void) {
    const double values[] = {1, 2, 3, 4, 5};
    return dot_on_cpu(values, values, 5) != 55;
}
