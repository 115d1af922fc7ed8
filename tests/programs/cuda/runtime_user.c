/* Uses the runtime API, as a program or as a plugin. */
#include <assert.h>
#include <leakscan.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_api.h"

#define OK(call) assert((call) == 0)
enum { MIB = 1 << 20 };

int main(int count, char **arguments) {
    int reset = count > 1 && !strcmp(arguments[1], "reset");
    /* Called straight from libc, whose dependencies do not include the runtime. */
    pthread_t thread;
    void *status;
    pthread_create(&thread, NULL, (void *(*)(void *))cudaFreeHost, NULL);
    pthread_join(thread, &status);
    OK((int)(intptr_t)status);

    for (int epoch = 0; epoch < 10; epoch++) {
        void *block;
        leakscan_epoch(NULL);
        OK(cudaHostAlloc(&block, MIB, 0));               // host alloc
        OK(cudaMallocHost(&block, 2 * MIB));             // malloc host
        OK(cudaMallocHost(&block, 4 * MIB));
        OK(cudaFreeHost(block));
        if (reset) OK(cudaDeviceReset());
    }
    return 0;
}
