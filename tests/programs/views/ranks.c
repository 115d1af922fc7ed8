// One rank of a job. Every rank keeps a little at each line of small_leaks.h, which the test writes.
// Ranks 1 and 3 also keep 3 MiB an epoch at one line, and free 1 MiB an epoch that it allocated for another caller.
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))

enum { EPOCHS = 12, MIB = 1 << 20 };
void *volatile kept;
static void *prefetched[EPOCHS];

APART static void load(size_t bytes) {
    kept = memset(malloc(bytes), 1, bytes);  // load
}

APART static void prefetch(void) {
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        load(MIB);
        prefetched[epoch] = kept;
    }
}

int main(void) {
    int leaks = atoi(getenv("RANK")) % 2;
    if (leaks) prefetch();
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        leakscan_epoch(NULL);
#include "small_leaks.h"
        if (leaks) load(3 * MIB);
        free(prefetched[epoch]);
    }
}
