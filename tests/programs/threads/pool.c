// A prebuilt library with a pool of one thread, which allocates on its callers' behalf.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct job {
    size_t bytes;
    void *(*make)(size_t);
    void *result;
    int is_awaited, is_done;
    struct job *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct job *jobs;
void *volatile pool_last;

static void *fill(size_t bytes) { return pool_last = memset(malloc(bytes), 1, bytes); }

static void *work(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!jobs) pthread_cond_wait(&changed, &lock);
        struct job *job = jobs;
        jobs = job->next;
        pthread_mutex_unlock(&lock);
        // Callers of real pools take longer to get from one job to the next than a look at them stands.
        nanosleep(&(struct timespec){.tv_nsec = job->is_awaited ? 2000000 : 5000000}, NULL);
        void *result = job->make(job->bytes);
        pthread_mutex_lock(&lock);
        job->result = result;
        job->is_done = 1;
        pthread_cond_broadcast(&changed);
    }
    return unused;
}

static void start(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
}

static void *run(struct job *job) {
    pthread_once(&once, start);
    pthread_mutex_lock(&lock);
    job->next = jobs;
    jobs = job;
    pthread_cond_broadcast(&changed);
    while (job->is_awaited && !job->is_done) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return job->result;
}

// Returns a block that the pool's thread has made, by calling `make` if there is one.
void *pool_make(size_t bytes, void *(*make)(size_t)) {
    return run(&(struct job){.bytes = bytes, .make = make ? make : fill, .is_awaited = 1});
}

// Returns at once. The pool makes the block some time later, and keeps it.
void pool_submit(size_t bytes) {
    static struct job job;
    job = (struct job){.bytes = bytes, .make = fill};
    pool_last = NULL;
    run(&job);
}

// Makes a block on the second thread of the caller's OpenMP team, and keeps it.
void pool_team(size_t bytes) {
#pragma omp parallel for num_threads(2) schedule(static)
    for (int part = 0; part < 2; part++) {
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
        if (part) fill(bytes);
    }
}
