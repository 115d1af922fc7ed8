/* Prints what the real runtime answers. */
#include <stdio.h>

#include "cuda_api.h"

int main(void) {
    static char buffer[4096];
    void *block = buffer;
    printf("%d", cudaHostAlloc(&block, 1 << 20, 0));
    printf(" %d", cudaMallocHost(&block, 1 << 20));
    printf(" %d", cudaHostRegister(buffer, sizeof buffer, 0));
    printf(" %d", cudaHostUnregister(buffer));
    printf(" %d", cudaFreeHost(NULL));
    printf(" %d\n", cudaDeviceReset());
}
