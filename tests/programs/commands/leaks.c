// Leaks a chosen amount at each of two lines and maps some more.
// Usage: leaks EPOCHS FIRST_KIB SECOND_KIB [MAPPED_KIB [LABEL]]. With the label "wait", it then
// says "ready" and waits for the end of its input.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "leakscan.h"

void *volatile kept;

static void keep(void *block, size_t bytes) {
    memset(block, 1, bytes);
    kept = block;
}

static void load_batch(size_t bytes) {
    keep(malloc(bytes), bytes);  // first
}

static void log_step(size_t bytes) {
    keep(aligned_alloc(64, bytes), bytes);  // second
}

static void map_shard(size_t bytes) {
    keep(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes);  // mapped
}

int main(int argc, char **argv) {
    size_t first = atol(argv[2]) << 10, second = atol(argv[3]) << 10;
    size_t mapped = argc > 4 ? atol(argv[4]) << 10 : 0;
    const char *label = argc > 5 ? argv[5] : NULL;
    keep(malloc(3 << 20), 3 << 20);  // start-up
    for (int epoch = atoi(argv[1]); epoch > 0; epoch--) {
        leakscan_epoch(label);
        if (first) load_batch(first);
        if (second) log_step(second);
        if (mapped) map_shard(mapped);
    }
    if (label && strcmp(label, "wait") == 0) {
        puts("ready");
        fflush(stdout);
        while (getchar() != EOF) continue;
    }
}
