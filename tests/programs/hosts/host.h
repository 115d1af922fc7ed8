// What the host programs share. Each prints the same with and without the shim.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                      \
    do {                                                                      \
        if (!(condition)) {                                                   \
            printf("line %d: %s (errno %d)\n", __LINE__, #condition, errno);  \
            fflush(stdout);                                                   \
            _exit(99);                                                        \
        }                                                                     \
    } while (0)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define KEEP_FRAME __attribute__((noipa, unused, optimize("no-optimize-sibling-calls")))

// Hides a value from the optimiser, which would remove or fold allocations.
KEEP_FRAME static void *opaque(void *pointer) { return pointer; }

// Frees all that it allocates, so none of it may survive in a report.
KEEP_FRAME static void churn(int rounds) {
    for (int round = 0; round < rounds; round++) {
        void *first = opaque(malloc(1 + round * 37 % 900)), *second = opaque(calloc(3, 40));
        first = opaque(realloc(first, 1 + round * 91 % 5000));
        CHECK(first && second);
        free(first);
        free(second);
    }
}

static void *volatile sentinel;

// A block that the report must show: proof that tracing outlived what the program did.
KEEP_FRAME static int leave_sentinel(void) {
    sentinel = memset(opaque(malloc(314159)), 1, 314159);
    puts("done");
    return 0;
}

KEEP_FRAME static int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// Threads that repeat a step until told to stop.
static struct {
    pthread_t threads[8];
    int count, stop;
} crowd;

KEEP_FRAME static void *repeat(void *step) {
    while (!__atomic_load_n(&crowd.stop, __ATOMIC_RELAXED)) ((void (*)(void))step)();
    return NULL;
}

KEEP_FRAME static void start_crowd(int count, void (*step)(void)) {
    while (count--) CHECK(pthread_create(&crowd.threads[crowd.count++], NULL, repeat, (void *)step) == 0);
}

KEEP_FRAME static void stop_crowd(void) {
    __atomic_store_n(&crowd.stop, 1, __ATOMIC_RELAXED);
    while (crowd.count) pthread_join(crowd.threads[--crowd.count], NULL);
}

// It pauses, so that a busy machine does not turn a short test into a long one.
KEEP_FRAME static void allocate_a_while(void) {
    churn(300);
    usleep(100);
}
