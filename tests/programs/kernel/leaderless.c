// The main thread ends, and another goes on to keep a mapping of 4 MiB in each epoch.
#include <leakscan.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { STEP = 4 << 20, ACCESS = PROT_READ | PROT_WRITE };

static void *work(void *main_thread) {
    pthread_join((pthread_t)main_thread, NULL);
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        memset(mmap(NULL, STEP, ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, STEP);
    }
    exit(0);
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)pthread_self());
    pthread_exit(NULL);
}
