// Each way to end a process, taken while other threads are inside the hooks.
#include "host.h"

// Unlike those of `churn`, its blocks may be alive at the end.
static void without_pause(void) { free(opaque(malloc(64))); }

static void *last_thread(void *unused) {
    churn(100);
    return unused;
}

__attribute__((destructor)) static void very_late(void) { churn(10); }

int main(int argc, char **argv) {
    if (argc > 1) return 4;
    for (int way = 0; way < 6; way++) {
        pid_t child = fork();
        if (child == 0) {
            pthread_t thread;
            if (way == 5) pthread_create(&thread, NULL, last_thread, NULL), pthread_exit(NULL);
            start_crowd(2, without_pause);
            usleep(2000);
            if (way == 0) exit(1);
            if (way == 1) _exit(2);
            if (way == 2) quick_exit(3);
            if (way == 3) execl(argv[0], argv[0], "again", NULL);
            raise(SIGKILL);
        }
        printf("%d\n", status_of(child));
        fflush(stdout);
    }
    start_crowd(2, without_pause);
    return leave_sentinel() + 42;
}
