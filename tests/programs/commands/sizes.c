// Holds a model throughout, and in the middle of its run briefly needs scratch space.
// Usage: sizes EPOCHS MODEL_MIB SCRATCH_MIB [FATAL_MIB]. With FATAL_MIB, it piles up that much after its last
// epoch and is killed there.

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "leakscan.h"

void *volatile kept;

static void *touched(void *block, size_t bytes) {
    memset(block, 1, bytes);
    return kept = block;
}

static void sort_shard(size_t bytes) {
    void *scratch = touched(malloc(bytes), bytes);  // scratch
    usleep(20000);
    free(scratch);
}

static void evaluate(int mib) {
    for (; mib > 0; mib--) {
        touched(malloc(1 << 20), 1 << 20);  // fatal
        usleep(2000);
    }
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    int epochs = atoi(argv[1]);
    size_t model = atol(argv[2]) << 20, scratch = atol(argv[3]) << 20;
    touched(malloc(model), model);  // model
    for (int epoch = 1; epoch <= epochs; epoch++) {
        leakscan_epoch(NULL);
        usleep(2000);
        if (scratch && epoch == epochs / 2) sort_shard(scratch);
    }
    if (argc > 4) evaluate(atoi(argv[4]));
}
