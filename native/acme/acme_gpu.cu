#include <cuda_runtime.h>

enum { THREADS = 256 };

/* One block: each thread sums its share, and the shares are added in pairs. */
__global__ static void dot(const double *a, const double *b, size_t length, double *result) {
    __shared__ double sums[THREADS];
    double sum = 0;
    for (size_t i = threadIdx.x; i < length; i += THREADS) sum += a[i] * b[i];
    sums[threadIdx.x] = sum;
    for (unsigned half = THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (!threadIdx.x) *result = sums[0];
}

extern "C" const char *acme_dot_on_gpu(const double *a, const double *b, size_t length, int device, double *result) {
    double *memory = nullptr;
    size_t bytes = length * sizeof(double);
    cudaError_t status = cudaSetDevice(device);
    if (!status) status = cudaMalloc(&memory, 2 * bytes + sizeof(double));
    if (!status) status = cudaMemcpy(memory, a, bytes, cudaMemcpyHostToDevice);
    if (!status) status = cudaMemcpy(memory + length, b, bytes, cudaMemcpyHostToDevice);
    if (!status) {
        dot<<<1, THREADS>>>(memory, memory + length, length, memory + 2 * length);
        status = cudaGetLastError();
    }
    if (!status) status = cudaMemcpy(result, memory + 2 * length, sizeof(double), cudaMemcpyDeviceToHost);
    cudaFree(memory);
    return status ? cudaGetErrorString(status) : nullptr;
}
