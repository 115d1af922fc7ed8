/* Registers heap blocks. Those of the marked lines are neither unregistered nor freed. */
#include <assert.h>
#include <leakscan.h>
#include <stdlib.h>

#include "cuda_api.h"

enum { MIB = 1 << 20 };

int main(void) {
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        void *kept = malloc(2 * MIB);                    // allocated
        assert(!cudaHostRegister(kept, 2 * MIB, 0));     // registered
        void *returned = malloc(MIB);
        assert(!cudaHostRegister(returned, MIB, 0));
        assert(!cudaHostUnregister(returned));
        free(returned);
    }
}
