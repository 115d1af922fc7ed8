/* Makes a given amount of one thing that the collector has to keep up with.
 * Run: load children|blocks|stacks|threads|epochs AMOUNT */
#include <leakscan.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *volatile sink;

/* Each value of `path` takes its own way through the two calls. */
__attribute__((noipa)) static void descend(int depth, long path) {
    if (depth == 0) {
        sink = malloc(32);
    } else if (path & 1) {
        descend(depth - 1, path >> 1);
        __asm__ volatile("nop");
    } else {
        descend(depth - 1, path >> 1);
        __asm__ volatile("nop; nop");
    }
}

static void *allocate(void *unused) {
    sink = malloc(32);
    return unused;
}

static void make(const char *kind, long index) {
    pthread_t thread;
    if (!strcmp(kind, "children")) {
        if (fork() == 0) _exit(execl("/bin/true", "true", NULL));
        wait(NULL);
    } else if (!strcmp(kind, "stacks")) {
        descend(20, index);
    } else if (!strcmp(kind, "threads")) {
        pthread_create(&thread, NULL, allocate, NULL);
        pthread_join(thread, NULL);
    } else {
        if (!strcmp(kind, "epochs")) leakscan_epoch(NULL);
        allocate(NULL);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: load KIND AMOUNT\n", stderr), 2;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long index = 0, amount = atol(argv[2]); index < amount; index++) make(argv[1], index);
    clock_gettime(CLOCK_MONOTONIC, &end);
    fprintf(stderr, "loop_seconds=%.4f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}
