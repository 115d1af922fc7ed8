// Fills a small address space to the brim, and there allocates, forks and starts a thread.
#include "host.h"

#include <sys/resource.h>

static void *nothing(void *unused) { return unused; }

int main(void) {
    // The stack cannot grow later.
    memset(opaque(alloca(1 << 16)), 0, 1 << 16);
    puts("filling");
    fflush(stdout);
    struct rlimit before, tight;
    getrlimit(RLIMIT_AS, &before);
    tight = (struct rlimit){128 << 20, before.rlim_max};
    CHECK(setrlimit(RLIMIT_AS, &tight) == 0);
    void **last = NULL;
    for (size_t size = 1 << 20; size >= 4096; size /= 16)
        for (void **block; (block = malloc(size)); last = block) *block = last;
    CHECK(errno == ENOMEM);

    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, nothing, NULL) == EAGAIN);
    pid_t child = fork();
    for (void **next; last; last = next) next = *last, free(last);
    churn(100);
    if (child == 0) _exit(0);
    CHECK(status_of(child) == 0);
    return leave_sentinel();
}
