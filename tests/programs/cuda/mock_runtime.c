/* The CUDA runtime calls that PyTorch needs to pin memory. It reaches the driver as the real runtime does:
 * one dlsym, and cuGetProcAddress for the rest. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_api.h"

static int look_up(const char *name, void **function, int version, int *status) {
    __typeof__(cuGetProcAddress_v2) *first = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"), *second;
    first("cuGetProcAddress", (void **)&second, 12000, 0, NULL);
    return second(name, function, version, 0, status);
}

static void *driver(const char *name) {
    void *function;
    if (look_up(name, &function, 13000, NULL) || !function) abort();
    return function;
}
#define DRIVER(name, suffix) ((__typeof__(name##suffix) *)driver(#name))

static CUcontext context;

static void enter(void) {
    DRIVER(cuInit, )(0);
    if (!context) DRIVER(cuDevicePrimaryCtxRetain, )(&context, 0);
    DRIVER(cuCtxSetCurrent, )(context);
}

int cudaHostAlloc(void **out, size_t size, unsigned flags) { return enter(), DRIVER(cuMemHostAlloc, )(out, size, flags); }
int cudaMallocHost(void **out, size_t size) { return enter(), DRIVER(cuMemHostAlloc, )(out, size, 0); }
int cudaFreeHost(void *block) { return block ? DRIVER(cuMemFreeHost, )(block) : 0; }
int cudaHostRegister(void *block, size_t size, unsigned flags) { return enter(), DRIVER(cuMemHostRegister, _v2)(block, size, flags); }
int cudaHostUnregister(void *block) { return DRIVER(cuMemHostUnregister, )(block); }

/* The real runtime may have a private way to do this, so the mock takes one that cannot be watched. */
int cudaDeviceReset(void) {
    context = NULL;
    return ((int (*)(int))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "fake_private_reset"))(0);
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, uint64_t flags, int *status) {
    return look_up(name, function, version, status);
}

int cudaGetDeviceCount(int *count) { return *count = 1, 0; }
int cudaGetDevice(int *device) { return *device = 0, 0; }
int cudaSetDevice(int device) { return 0; }
int cudaGetLastError(void) { return 0; }
int cudaThreadExchangeStreamCaptureMode(int *mode) { return 0; }
int cudaStreamIsCapturing(void *stream, int *status) { return *status = 0, 0; }
int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { return *least = 0, *greatest = -1, 0; }

/* Says "unregistered" of every pointer. */
int cudaPointerGetAttributes(int *attributes, const void *pointer) { return attributes[0] = attributes[1] = 0, 0; }

int cudaGetDeviceProperties(char *properties, int device) {
    enum { KNOWN_BYTES = 400, MAJOR_VERSION = 360 }; /* of CUDA 13's cudaDeviceProp */
    memset(properties, 0, KNOWN_BYTES);
    strcpy(properties, "mock");
    *(int *)(properties + MAJOR_VERSION) = 9;
    return 0;
}
