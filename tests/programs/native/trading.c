/* More threads than lanes resize and free each other's blocks, and each leaks just before a marker. */
#include <leakscan.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 8, EPOCHS = 10, TRADES = 40000, SLOTS = 64 };

static void *_Atomic market[SLOTS];
static void *volatile sink;
static pthread_barrier_t barrier;

static void *trade(void *seed) {
    unsigned state = (size_t)seed;
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        if (pthread_barrier_wait(&barrier)) leakscan_epoch(NULL);
        pthread_barrier_wait(&barrier);
        for (int count = 0; count < TRADES; count++) {
            void *theirs = atomic_exchange(&market[rand_r(&state) % SLOTS], malloc(16 + rand_r(&state) % 2000));
            free(count % 4 ? theirs : realloc(theirs, 16 + rand_r(&state) % 4000));
        }
        for (int slot = 0; slot < SLOTS; slot++) free(atomic_exchange(&market[slot], NULL));
        sink = memset(malloc(50000), 1, 50000);  // leak
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (size_t index = 0; index < THREADS; index++) pthread_create(&threads[index], NULL, trade, (void *)index);
    for (size_t index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
}
