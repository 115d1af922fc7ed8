/* Counts steps in the way that the argument names. Each keeps 1,000 bytes, unless it says otherwise. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "leakscan.h"

static void *volatile kept;
static volatile sig_atomic_t handled;

__attribute__((noinline)) static void work(int steps, const char *unit) {
    for (int step = 0; step < steps; step++) {
        kept = memset(malloc(1000), 1, 1000); // leak
        errno = EDOM;
        leakscan_step(unit);
        if (errno != EDOM) abort();
    }
}

static void *only_count(void *unused) {
    for (int step = 0; step < 500000; step++) leakscan_step("");
    return unused;
}

static void count_in_handler(int signal) {
    (void)signal;
    leakscan_step(NULL);
    __atomic_fetch_add(&handled, 1, __ATOMIC_RELAXED);
}

/* Keeps nothing, and prints the count. */
static void count_on_threads(void) {
    pthread_t threads[4];
    leakscan_step(NULL);
    signal(SIGALRM, count_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, only_count, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    signal(SIGALRM, SIG_IGN);
    printf("%d\n", 1 + 4 * 500000 + handled);
}

/* After their parent, two children work side by side. One is then killed. */
static void count_in_children(const char *unit) {
    int both_joined[2];
    work(1001, unit);
    if (pipe(both_joined)) abort();
    for (int child = 0; child < 2; child++) {
        if (fork() != 0) continue;
        ((void (*)(void))dlsym(NULL, "leakscan_flush"))();
        close(both_joined[1]);
        if (read(both_joined[0], &(char){0}, 1) != 0) abort();
        work(1001, unit);
        if (child) raise(SIGKILL);
        _exit(0);
    }
    close(both_joined[1]);
    while (wait(NULL) > 0) continue;
}

/* The collector is the parent. It reads nothing until all steps are done. */
static void count_ahead_of_collector(void) {
    kill(getppid(), SIGSTOP);
    work(5000, NULL);
    kill(getppid(), SIGCONT);
}

static void pass_limits(void) {
    char text[5000] = "";
    leakscan_step("a unit whose name is far too long to be a word");
    work(100, "a_unit_with_a_name_of_32_letters");
    for (int unit = 2; unit <= 17; unit++) {
        snprintf(text, sizeof text, "unit%d", unit);
        leakscan_step(text);
    }
    leakscan_epoch(memset(text, 'x', sizeof text - 1));
}

int main(int count, char **arguments) {
    const char *way = arguments[1], *unit = count > 2 ? arguments[2] : NULL;
    if (!strcmp(way, "threads")) count_on_threads();
    if (!strcmp(way, "children")) count_in_children(unit);
    if (!strcmp(way, "ahead")) count_ahead_of_collector();
    if (!strcmp(way, "limits")) pass_limits();
}
