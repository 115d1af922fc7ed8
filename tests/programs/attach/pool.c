// A library with a pool of one thread, and a program that has it keep memory for each word that it reads.
#include <semaphore.h>

#include "../hosts/host.h"
#include "leakscan.h"

void start_pool(void), run_in_pool(void);

#ifdef LIBRARY
static sem_t asked, done;

KEEP_FRAME static void *serve(void *unused) {
    while (sem_wait(&asked) == 0) {
        sentinel = memset(opaque(malloc(1 << 20)), 1, 1 << 20);
        sem_post(&done);
    }
    return unused;
}

void start_pool(void) { CHECK(pthread_create(&(pthread_t){0}, NULL, serve, NULL) == 0); }

KEEP_FRAME void run_in_pool(void) { CHECK(sem_post(&asked) == 0 && sem_wait(&done) == 0); }
#endif

#if !defined LIBRARY || defined PROGRAM
int main(void) {
    start_pool();
    for (char word[64] = "ready"; puts(word), fflush(stdout), scanf("%63s", word) == 1;) {
        for (int epoch = 0; epoch < 12; epoch++) {
            leakscan_epoch(NULL);
            churn(1);
            run_in_pool();  // waits
        }
    }
    puts("done");
}
#endif
