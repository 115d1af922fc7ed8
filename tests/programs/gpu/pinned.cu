// Pins 4 MiB an epoch, in the way that its argument names, and prints what the kernel charged for it.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime.h>
#include <fstream>
#include <leakscan.h>
#include <map>
#include <string>

#define OK(call) ok((int)(call), #call)
constexpr size_t SIZE = 4 << 20;

static void ok(int status, const char *call) {
    if (status) fprintf(stderr, "%s gave %d\n", call, status), exit(1);
}

// As NCCL does, it gets the driver's functions from the runtime.
#define DRIVER(name) ((decltype(&name))entry_point(#name))
static void *entry_point(const char *name) {
    void *function;
    OK(cudaGetDriverEntryPointByVersion(name, &function, 12060, cudaEnableDefault, nullptr));
    return function;
}

static void create_and_map() {
    CUmemAllocationProp properties = {};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr range;
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(DRIVER(cuMemCreate)(&handle, SIZE, &properties, 0));                // vmm
    OK(DRIVER(cuMemAddressReserve)(&range, SIZE, 0, 0, 0));
    OK(DRIVER(cuMemMap)(range, SIZE, 0, handle, 0));
    OK(DRIVER(cuMemSetAccess)(range, SIZE, &access, 1));
    OK(DRIVER(cuMemRelease)(handle));
    memset((void *)range, 1, SIZE);
}

static void allocate_from_pool() {
    static cudaMemPool_t pool;
    cudaMemPoolProps properties = {};
    void *block;
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeHostNuma;
    if (!pool) OK(cudaMemPoolCreate(&pool, &properties));
    OK(cudaMallocFromPoolAsync(&block, SIZE, pool, 0));
    OK(cudaStreamSynchronize(0));
    memset(block, 1, SIZE);
}

static void step(const std::string &way) {
    void *block = nullptr;
    if (way == "vmm") return create_and_map();
    if (way == "pool") return allocate_from_pool();
    if (way == "small") {
        for (int i = 0; i < 1024; i++) OK(cudaMallocHost(&block, SIZE / 1024));    // small
    } else if (way == "registered") {
        OK(cudaHostRegister(malloc(SIZE), SIZE, cudaHostRegisterDefault));  // registered
    } else {
        OK(cudaHostAlloc(&block, SIZE, cudaHostAllocDefault));              // large
    }
    if (way == "freed") OK(cudaFreeHost(block));
    if (way == "reset") OK(cudaDeviceReset());
    // If cudaFree refuses a pinned block, cudaFreeHost takes it, and either way nothing leaks.
    if (way == "cudaFree") {
        cudaError_t status = cudaFree(block);
        printf("cudaFree gave %d\n", status);
        if (status) OK(cudaFreeHost(block));
    }
}

static std::map<std::string, long> kernel_figures() {
    std::map<std::string, long> figures;
    std::ifstream status("/proc/self/status");
    for (std::string line; getline(status, line);)
        if (line.rfind("Rss", 0) == 0 || line.rfind("VmLck", 0) == 0 || line.rfind("VmPin", 0) == 0)
            figures[line.substr(0, line.find(':'))] = atol(line.c_str() + line.find(':') + 1);
    return figures;
}

int main(int, char **arguments) {
    OK(cudaFree(nullptr));
    auto before = kernel_figures();
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(nullptr);
        step(arguments[1]);
    }
    for (auto &[name, kib] : kernel_figures()) printf("%s %+ld KiB\n", name.c_str(), kib - before[name]);
}
