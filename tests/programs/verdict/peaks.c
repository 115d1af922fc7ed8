// peaks STEP_MIB: each epoch holds 64 MiB and that much more than the last, for a moment.
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 64 << 10, PER_MIB = 16 };

static void *volatile blocks[4096];

int main(int argc, char **argv) {
    for (int epoch = 0; epoch < 8; epoch++) {
        leakscan_epoch(NULL);
        int count = (64 + epoch * atoi(argv[argc - 1])) * PER_MIB;
        for (int i = 0; i < count; i++) blocks[i] = memset(malloc(BLOCK), 1, BLOCK);  // spike
        while (count--) free(blocks[count]);
    }
}
