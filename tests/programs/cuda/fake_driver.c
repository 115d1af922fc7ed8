/* A libcuda.so.1 for two imaginary devices, written from the documented API. Link it with -Bsymbolic.
 * Like the real one, it maps shared pages into address space that it has reserved. */
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda_api.h"

enum { DEVICES = 2, CAPACITY = 4096, PAGE = 4096 };
static const size_t RESERVED = (size_t)8 << 30;

struct context { int device, references; };
struct block { char *start; size_t size; CUcontext context; int registered; };
struct allocation { int references, file; };
struct mapping { uint64_t start; size_t size; struct allocation *allocation; };

static struct context primary[DEVICES] = {{0}, {1}}, created[CAPACITY];
static struct block blocks[CAPACITY];
static struct allocation allocations[CAPACITY];
static struct mapping mappings[CAPACITY];
static __thread CUcontext current;
static char *arena;
static size_t arena_used;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&mutex)
#define EACH(item, array) for (__typeof__(&array[0]) item = array; item < array + CAPACITY; item++)

static void *reserve(void *at, size_t size) {
    return mmap(at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
}

int cuInit(unsigned flags) {
    LOCKED;
    if (!arena) arena = reserve(NULL, RESERVED);
    return 0;
}

int cuDriverGetVersion(int *version) { return *version = 13020, 0; }

static int add_block(struct block block) {
    EACH(slot, blocks) if (!slot->start) return *slot = block, 0;
    return OUT_OF_MEMORY;
}

static void drop_block(struct block *block) {
    if (!block->registered) reserve(block->start, block->size);
    block->start = NULL;
}

static int remove_block(void *start, int registered, int error) {
    LOCKED;
    EACH(block, blocks) if (start && block->start == start && block->registered == registered) return drop_block(block), 0;
    return error;
}

int cuMemHostAlloc(void **out, size_t size, unsigned flags) {
    LOCKED;
    if (!current || !current->references) return INVALID_CONTEXT;
    if (size > RESERVED - arena_used) return OUT_OF_MEMORY;
    *out = mmap(arena + arena_used, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0);
    arena_used += (size + PAGE - 1) / PAGE * PAGE;
    return add_block((struct block){*out, size, current, 0});
}

int cuMemAllocHost_v2(void **out, size_t size) { return cuMemHostAlloc(out, size, 0); }
int cuMemAllocHost(void **out, unsigned size) { return cuMemHostAlloc(out, size, 0); }
int cuMemFreeHost(void *start) { return remove_block(start, 0, INVALID_VALUE); }
int cuMemHostUnregister(void *start) { return remove_block(start, 1, NOT_REGISTERED); }

int cuMemHostRegister_v2(void *start, size_t size, unsigned flags) {
    LOCKED;
    if (!current || !current->references) return INVALID_CONTEXT;
    EACH(block, blocks) if (block->start == start) return ALREADY_REGISTERED;
    for (volatile char *byte = start; byte < (char *)start + size; byte += PAGE) *byte = *byte;
    return add_block((struct block){start, size, current, 1});
}

int cuCtxGetCurrent(CUcontext *context) { return *context = current, 0; }
int cuCtxSetCurrent(CUcontext context) { return current = context, 0; }
int cuCtxGetDevice(int *device) { return current ? (*device = current->device, 0) : INVALID_CONTEXT; }

int cuCtxCreate_v2(CUcontext *out, unsigned flags, int device) {
    LOCKED;
    EACH(context, created) if (!context->references) return *context = (struct context){device, 1}, *out = current = context, 0;
    return OUT_OF_MEMORY;
}

int cuCtxDestroy_v2(CUcontext context) {
    LOCKED;
    EACH(block, blocks) if (block->start && block->context == context) drop_block(block);
    context->references = 0;
    return 0;
}

int cuDevicePrimaryCtxRetain(CUcontext *out, int device) {
    LOCKED;
    (*out = &primary[device])->references++;
    return 0;
}

int cuDevicePrimaryCtxReset_v2(int device) { return cuCtxDestroy_v2(&primary[device]); }

int fake_private_reset(int device) { return cuDevicePrimaryCtxReset_v2(device); }

int cuDevicePrimaryCtxRelease_v2(int device) {
    if (!primary[device].references) return INVALID_CONTEXT;
    return --primary[device].references ? 0 : cuCtxDestroy_v2(&primary[device]);
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    return *flags = 0, *active = primary[device].references > 0, 0;
}

int cuMemAddressReserve(uint64_t *address, size_t size, size_t alignment, uint64_t hint, uint64_t flags) {
    return *address = (uint64_t)reserve(NULL, size), 0;
}

/* An allocation on the host is a file in memory. A mapping holds a reference, as a handle does. */
int cuMemCreate(uint64_t *handle, size_t size, const CUmemAllocationProp *properties, uint64_t flags) {
    LOCKED;
    EACH(allocation, allocations) if (!allocation->references) {
        int on_host = properties->location_type != LOCATION_DEVICE;
        *allocation = (struct allocation){1, on_host ? memfd_create("fake-cuda", 0) : -1};
        if (on_host && ftruncate(allocation->file, size)) return OUT_OF_MEMORY;
        return *handle = (uint64_t)allocation, 0;
    }
    return OUT_OF_MEMORY;
}

static int release(struct allocation *allocation) {
    if (!allocation->references) return INVALID_VALUE;
    if (!--allocation->references) close(allocation->file);
    return 0;
}

int cuMemRelease(uint64_t handle) {
    LOCKED;
    return release((struct allocation *)handle);
}

int cuMemMap(uint64_t address, size_t size, size_t offset, uint64_t handle, uint64_t flags) {
    LOCKED;
    struct allocation *allocation = (struct allocation *)handle;
    if (allocation->file >= 0)
        mmap((void *)address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, allocation->file, 0);
    allocation->references++;
    EACH(mapping, mappings) if (!mapping->start) return *mapping = (struct mapping){address, size, allocation}, 0;
    return OUT_OF_MEMORY;
}

int cuMemUnmap(uint64_t address, size_t size) {
    LOCKED;
    EACH(mapping, mappings) if (mapping->start - address < size) release(mapping->allocation), mapping->start = 0;
    reserve((void *)address, size);
    return 0;
}

int cuMemRetainAllocationHandle(uint64_t *handle, void *address) {
    LOCKED;
    EACH(mapping, mappings) if (mapping->start && (uint64_t)address - mapping->start < mapping->size)
        return mapping->allocation->references++, *handle = (uint64_t)mapping->allocation, 0;
    return INVALID_VALUE;
}

#define SAME(name) {#name, 0, name}
#define SINCE(version, name) {#name, version, name##_v2}
static const struct { const char *name; int version; void *function; } FUNCTIONS[] = {
    SINCE(12000, cuGetProcAddress), SAME(cuGetProcAddress), SINCE(3020, cuMemAllocHost), SAME(cuMemAllocHost),
    SAME(cuInit), SAME(cuDriverGetVersion), SAME(cuMemHostAlloc), SAME(cuMemFreeHost), SINCE(0, cuMemHostRegister),
    SAME(cuMemHostUnregister), SAME(cuCtxGetCurrent), SAME(cuCtxSetCurrent), SAME(cuCtxGetDevice), SINCE(0, cuCtxDestroy),
    SAME(cuDevicePrimaryCtxRetain), SINCE(0, cuDevicePrimaryCtxReset), SINCE(0, cuDevicePrimaryCtxRelease),
    SAME(cuDevicePrimaryCtxGetState), SAME(cuMemAddressReserve), SAME(cuMemCreate), SAME(cuMemRelease), SAME(cuMemMap),
    SAME(cuMemUnmap), SAME(cuMemRetainAllocationHandle),
};

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
    *function = NULL;
    for (size_t i = 0; i < sizeof FUNCTIONS / sizeof *FUNCTIONS && !*function; i++)
        if (!strcmp(name, FUNCTIONS[i].name) && version >= FUNCTIONS[i].version) *function = FUNCTIONS[i].function;
    if (status) *status = !*function;
    return 0;
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    enum { NOT_FOUND = 500 };
    cuGetProcAddress_v2(name, function, version, flags, NULL);
    return *function ? 0 : NOT_FOUND;
}
