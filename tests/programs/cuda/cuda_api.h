/* The part of CUDA's documented interface that the stand-ins and test programs use. */
#include <stddef.h>
#include <stdint.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, ALREADY_REGISTERED = 712, NOT_REGISTERED = 713 };
enum { LOCATION_DEVICE = 1, LOCATION_HOST_NUMA = 3, ALLOCATION_PINNED = 1, REGISTER_IO_MEMORY = 4 };

typedef struct context *CUcontext;
typedef struct {
    int type, handle_types, location_type, location_id;
    uint64_t unused[2];
} CUmemAllocationProp;

int cuInit(unsigned flags);
int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status);

int cuCtxCreate_v2(CUcontext *context, unsigned flags, int device);
int cuCtxDestroy_v2(CUcontext context);
int cuCtxSetCurrent(CUcontext context);
int cuDevicePrimaryCtxRetain(CUcontext *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset_v2(int device);

int cuMemHostAlloc(void **block, size_t size, unsigned flags);
int cuMemAllocHost_v2(void **block, size_t size);
int cuMemFreeHost(void *block);
int cuMemHostRegister_v2(void *block, size_t size, unsigned flags);
int cuMemHostUnregister(void *block);

int cuMemAddressReserve(uint64_t *address, size_t size, size_t alignment, uint64_t hint, uint64_t flags);
int cuMemCreate(uint64_t *handle, size_t size, const CUmemAllocationProp *properties, uint64_t flags);
int cuMemMap(uint64_t address, size_t size, size_t offset, uint64_t handle, uint64_t flags);
int cuMemUnmap(uint64_t address, size_t size);
int cuMemRetainAllocationHandle(uint64_t *handle, void *address);
int cuMemRelease(uint64_t handle);

int cudaHostAlloc(void **block, size_t size, unsigned flags);
int cudaMallocHost(void **block, size_t size);
int cudaFreeHost(void *block);
int cudaHostRegister(void *block, size_t size, unsigned flags);
int cudaHostUnregister(void *block);
int cudaDeviceReset(void);
