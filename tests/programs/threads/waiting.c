// Uses the pool of pool.c in the way that its argument names.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "leakscan.h"

void *pool_make(size_t bytes, void *(*make)(size_t));
void pool_submit(size_t bytes);
void pool_team(size_t bytes);
extern void *volatile pool_last;

enum { MIB = 1 << 20 };
static void *volatile kept;
static pthread_barrier_t epoch_ends;
static const char *way;

static int is(const char *name) { return !strcmp(way, name); }

static void *make(size_t bytes) {
    return kept = memset(malloc(bytes), 1, bytes); // callback
}

static void *helper(void *unused) {
    for (;; pthread_barrier_wait(&epoch_ends)) {
        pthread_barrier_wait(&epoch_ends);
        if (is("turns")) kept = pool_make(MIB, NULL); // helper's turn
        if (is("together")) free(pool_make(MIB, NULL));
        if (is("teams")) pool_team(MIB); // helper's team
    }
    return unused;
}

int main(int argc, char **argv) {
    way = argv[argc - 1];
    free(pool_make(1, NULL)); // starts the pool
    pthread_t thread;
    pthread_barrier_init(&epoch_ends, NULL, 2);
    pthread_create(&thread, NULL, helper, NULL);
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        free(pool_make(3 * MIB, NULL));
        if (is("turns")) kept = pool_make(2 * MIB, NULL); // main's turn
        if (is("callback")) kept = pool_make(2 * MIB, make);
        if (is("asleep") || is("busy")) {
            pool_submit(2 * MIB);
            do is("asleep") ? usleep(20000) : rand();
            while (!pool_last);
        }
        pthread_barrier_wait(&epoch_ends);
        if (is("together")) kept = pool_make(2 * MIB, NULL); // main together
        if (is("teams")) pool_team(2 * MIB); // main's team
        pthread_barrier_wait(&epoch_ends);
    }
}
