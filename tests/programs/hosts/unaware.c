// Looks for any sign of a guest: a child, a thread, a descriptor, a signal or a loader's error.
#include "host.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>

static int entries(const char *folder) {
    DIR *list = opendir(folder);
    int count = -2;
    while (readdir(list)) count++;
    closedir(list);
    return count;
}

static void describe(const char *who) {
    churn(100);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    printf("%s: %d threads, %d descriptors\n", who, entries("/proc/self/task"), entries("/proc/self/fd"));
    sigset_t blocked, pending;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigpending(&pending);
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        sigaction(signal, NULL, &action);
        if (action.sa_handler != SIG_DFL || sigismember(&blocked, signal) || sigismember(&pending, signal))
            printf("%s: signal %d is not at its default\n", who, signal);
    }
    fflush(stdout);
}

int main(void) {
    int first_errno = errno;
    size_t heap = mallinfo2().uordblks;
    printf("errno %d, %zu bytes of heap, dlerror %p\n", first_errno, heap, (void *)dlerror());
    describe("parent");
    errno = EDOM;
    pid_t child = fork();
    CHECK(errno == EDOM);
    if (child == 0) describe("child"), _exit(0);
    CHECK(status_of(child) == 0);
    return leave_sentinel();
}
