// Prints how many bytes of its stack a thread keeps, on average, when it ends and is never joined.
// The threads' depths spread evenly over a page, so that the mean shows less than a page too.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THREADS = 128, STACK = 256 << 10 };
static sem_t finished;

static void *use_stack(void *bytes) {
    volatile char *used = alloca((size_t)bytes);
    for (size_t at = 0; at < (size_t)bytes; at++) used[at] = 1;
    sem_post(&finished);
    return NULL;
}

int main(void) {
    size_t page = sysconf(_SC_PAGESIZE), resident = 0, size;
    pthread_attr_t attributes, actual;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK);
    sem_init(&finished, 0, 0);
    for (size_t index = 0; index < THREADS; index++) {
        pthread_t thread;
        void *lowest;
        unsigned char pages[STACK / 1024] = {0};
        if (pthread_create(&thread, &attributes, use_stack, (void *)(page + page * index / THREADS))) return 1;
        sem_wait(&finished);
        pthread_getattr_np(thread, &actual);
        pthread_attr_getstack(&actual, &lowest, &size);
        if (mincore(lowest, size, pages)) return 1;
        for (size_t at = 0; at < sizeof pages; at++) resident += pages[at] & 1;
    }
    printf("%zu\n", resident * page / THREADS);
}
