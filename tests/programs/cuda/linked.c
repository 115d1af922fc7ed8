/* Linked with -lcuda. Each marked line leaks a known amount an epoch, and the others leak nothing. */
#include <assert.h>
#include <leakscan.h>
#include <stdlib.h>

#include "cuda_api.h"

#define OK(call) assert((call) == 0)
enum { KIB = 1024, MIB = 1024 * KIB };

static const CUmemAllocationProp ON_HOST = {ALLOCATION_PINNED, 0, LOCATION_HOST_NUMA};
static const CUmemAllocationProp ON_DEVICE = {ALLOCATION_PINNED, 0, LOCATION_DEVICE};

static void blocks(void) {
    void *block, *freed;
    OK(cuMemHostAlloc(&block, MIB, 1));                  // host alloc
    OK(cuMemAllocHost_v2(&block, 768 * KIB + 100));      // alloc host
    assert(cuMemHostAlloc(&block, (size_t)1 << 40, 0) == OUT_OF_MEMORY);
    assert(cuMemHostUnregister(block) == NOT_REGISTERED);
    assert(cuMemHostRegister_v2(block, KIB, 0) == ALREADY_REGISTERED);
    assert(cuMemFreeHost((char *)block + 1) == INVALID_VALUE);
    OK(cuMemHostAlloc(&freed, 3 * MIB, 0));
    OK(cuMemFreeHost(freed));
}

static void looked_up(void) {
    int (*allocate)(void **, size_t, unsigned), (*narrow)(void **, size_t), status;
    void *block, *missing;
    OK(cuGetProcAddress("cuMemHostAlloc", (void **)&allocate, 11030, 0));
    OK(allocate(&block, 640 * KIB, 0));                  // first lookup
    OK(cuGetProcAddress_v2("cuMemAllocHost", (void **)&narrow, 2000, 0, &status));
    /* This version takes a 32-bit size, so the rest of the register means nothing. */
    OK(narrow(&block, (size_t)7 << 32 | 512 * KIB));     // second lookup
    OK(cuGetProcAddress_v2("cuCtxCreate", &missing, 13000, 0, &status));
    assert(!missing && status == 1);
}

static void virtual_memory(void) {
    uint64_t range, handle, again;
    OK(cuMemAddressReserve(&range, 16 * MIB, 0, 0, 0));
    OK(cuMemCreate(&handle, 2 * MIB, &ON_HOST, 0));      // still mapped
    OK(cuMemMap(range, 2 * MIB, 0, handle, 0));
    OK(cuMemRelease(handle));

    OK(cuMemCreate(&handle, 4 * MIB, &ON_HOST, 0));      // still referenced
    OK(cuMemMap(range + 2 * MIB, 4 * MIB, 0, handle, 0));
    OK(cuMemRetainAllocationHandle(&again, (char *)range + 3 * MIB));
    OK(cuMemRelease(again));

    OK(cuMemCreate(&handle, 2 * MIB, &ON_HOST, 0));
    OK(cuMemMap(range + 6 * MIB, 2 * MIB, 0, handle, 0));
    OK(cuMemRetainAllocationHandle(&again, (char *)range + 6 * MIB));
    OK(cuMemRelease(again));
    OK(cuMemUnmap(range + 2 * MIB, 6 * MIB));
    OK(cuMemRelease(handle));

    OK(cuMemCreate(&handle, 8 * MIB, &ON_DEVICE, 0));
    OK(cuMemMap(range + 8 * MIB, 8 * MIB, 0, handle, 0));
}

static void allocate_on_second_device(void) {
    CUcontext context;
    void *block;
    OK(cuDevicePrimaryCtxRetain(&context, 1));
    OK(cuCtxSetCurrent(context));
    OK(cuMemHostAlloc(&block, MIB, 0));
}

static void contexts(void) {
    CUcontext context;
    void *block;
    OK(cuCtxCreate_v2(&context, 0, 0));
    OK(cuMemHostAlloc(&block, MIB, 0));
    OK(cuCtxDestroy_v2(context));

    OK(cuCtxCreate_v2(&context, 0, 1));
    OK(cuMemHostAlloc(&block, 384 * KIB, 0));            // own context
    allocate_on_second_device();
    OK(cuDevicePrimaryCtxReset_v2(1));
    allocate_on_second_device();
    OK(cuDevicePrimaryCtxRelease_v2(1));

    /* Not the last reference, so nothing is freed. */
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuDevicePrimaryCtxRelease_v2(0));
}

int main(void) {
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        OK(cuCtxSetCurrent(context));
        blocks();
        looked_up();
        virtual_memory();
        contexts();
    }
}
