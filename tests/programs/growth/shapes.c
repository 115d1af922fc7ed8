// One line for each shape, over 24 epochs.
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>

enum { EPOCHS = 24, KIB = 1024, MIB = 1024 * KIB };

static void *volatile escaped;

static void *filled(void *block, size_t size) {
    return escaped = memset(block, 1, size);
}

#define TAKE(size) filled(malloc(size), size)

static void release(void **blocks, int count) {
    while (count--) free(blocks[count]);
}

int main(void) {
    void *pool = NULL, *garbage[EPOCHS], *bounded[EPOCHS], *buffers[2] = {0};
    int capacity = 0;
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        leakscan_epoch(NULL);
        TAKE(3 * MIB + 1);  // steady

        if (epoch >= capacity) {
            capacity = capacity ? 2 * capacity : 1;
            free(pool);
            pool = TAKE((size_t)capacity * MIB);  // pool
        }

        if (epoch == 14) release(garbage, 14);
        garbage[epoch % 14] = TAKE(MIB);  // two teeth

        if (epoch && epoch % 5 == 0) release(bounded, 5);
        bounded[epoch % 5] = TAKE(MIB);  // level teeth

        if (epoch < 12) TAKE(MIB);        // cache
        if (epoch == 20) TAKE(16 * MIB);  // step

        free(buffers[epoch % 2]);
        buffers[epoch % 2] = TAKE((size_t)(1 + epoch % 2) * MIB);  // double buffer
    }
}
