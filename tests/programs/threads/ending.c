// Starts threads in every epoch, and treats them in the way that its argument names.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/stat.h>
#include <threads.h>
#include <unistd.h>

#include "leakscan.h"

static const char *way;
static sem_t has_run;

static int is(const char *name) { return !strcmp(way, name); }

static void *run(void *detaches) {
    if (detaches) pthread_detach(pthread_self());
    sem_post(&has_run);
    while (is("running")) pause();
    return NULL;
}

static int run_c11(void *unused) { return run(unused) ? 1 : -7; }

// Each way of releasing a thread, before or after its end.
static void release(int kind) {
    pthread_t thread;
    pthread_attr_t attributes;
    struct timespec far = {.tv_sec = time(NULL) + 1000};
    int result = 0;
    pthread_attr_init(&attributes);
    // A stack is mapped afresh for a size that the cache lacks, and would otherwise take the old one's place.
    static size_t size = 1 << 20;
    pthread_attr_setstacksize(&attributes, size += 8192);
    if (kind == 0) pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    if (kind < 7) pthread_create(&thread, &attributes, run, kind == 1 ? &thread : NULL);
    else thrd_create(&thread, run_c11, NULL);
    if (kind == 2) pthread_detach(thread);
    sem_wait(&has_run);
    usleep(500);
    if (kind == 3) pthread_detach(thread);
    if (kind == 4) pthread_join(thread, NULL);
    if (kind == 5) pthread_timedjoin_np(thread, NULL, &far);
    while (kind == 6 && pthread_tryjoin_np(thread, NULL)) usleep(500);
    if (kind == 7) thrd_detach(thread);
    if (kind == 8 && (thrd_join(thread, &result) != thrd_success || result != -7)) _exit(1);
}

int main(int argc, char **argv) {
    way = argv[argc - 1];
    sem_init(&has_run, 0, 0);
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        for (int i = 0; i < (is("released") ? 18 : 100); i++) {
            pthread_t thread;
            if (is("released")) release(i % 9);
            else if (is("c11")) thrd_create(&thread, run_c11, NULL); // c11
            else pthread_create(&thread, NULL, run, NULL); // posix
            if (!is("released")) sem_wait(&has_run);
        }
        // Until this epoch's threads are gone.
        for (int tasks = 0; !is("running") && tasks != 3; usleep(1000)) {
            struct stat folder;
            tasks = stat("/proc/self/task", &folder) ? 3 : folder.st_nlink;
        }
    }
}
