/* Allocates from stacks that never repeat, beside two leaks and a block that lives throughout. */
#include <leakscan.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void *volatile sink;

__attribute__((noipa)) static void descend(int depth, long path) {
    if (depth == 0) {
        free(sink = malloc(32));
    } else if (path & 1) {
        descend(depth - 1, path >> 1);
        __asm__ volatile("nop");
    } else {
        descend(depth - 1, path >> 1);
        __asm__ volatile("nop; nop");
    }
}

static void *leak_in_thread(void *unused) {
    sink = memset(malloc(50000), 1, 50000);  // thread
    return unused;
}

int main(int argc, char **argv) {
    void *early = malloc(123456);
    for (long epoch = 0, path = 0; argc > 1 && epoch < atol(argv[1]); epoch++) {
        leakscan_epoch(NULL);
        for (int i = 0; i < 30000; i++) descend(24, path++);
        sink = memset(malloc(100000), 1, 100000);  // leak
        pthread_t thread;
        pthread_create(&thread, NULL, leak_in_thread, NULL);
        pthread_join(thread, NULL);
    }
    free(sink = early);
}
