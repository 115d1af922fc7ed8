/* Like TensorFlow, defines a driver function itself, calls it through the PLT, and forwards it by dlsym. */
#include <assert.h>
#include <dlfcn.h>
#include <leakscan.h>

#include "cuda_api.h"

#define FROM_DRIVER(name) ((__typeof__(name) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

static int forwarded;

int cuMemHostAlloc(void **block, size_t size, unsigned flags) {
    forwarded++;
    return FROM_DRIVER(cuMemHostAlloc)(block, size, flags);
}

int main(void) {
    CUcontext context;
    void *block;
    FROM_DRIVER(cuInit)(0);
    FROM_DRIVER(cuDevicePrimaryCtxRetain)(&context, 0);
    FROM_DRIVER(cuCtxSetCurrent)(context);
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        assert(!cuMemHostAlloc(&block, 1 << 20, 0));     // through the trampoline
    }
    return forwarded != 10;
}
