/* Has no markers, grows steadily, and is killed after three seconds. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void *volatile sink;

int main(void) {
    sink = memset(malloc(20 << 20), 1, 20 << 20);
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    for (int tick = 0; tick < 300; tick++) {
        free(sink = malloc(1 << 20));
        sink = memset(malloc(100000), 1, 100000);  // leak
        next.tv_nsec += 10000000;
        if (next.tv_nsec >= 1000000000) next.tv_sec++, next.tv_nsec -= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
    }
    raise(SIGKILL);
}
