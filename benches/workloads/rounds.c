/* For each number of seconds that it reads, calls malloc and free for that long.
 * It answers with the rounds that it did, and the seconds that the longest took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SLOTS = 1024 };
static void *volatile slots[SLOTS];

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(void) {
    for (double seconds; scanf("%lf", &seconds) == 1; fflush(stdout)) {
        double began = now(), last = began, longest = 0;
        long rounds = 0;
        for (; last - began < seconds; rounds++) {
            for (int slot = 0; slot < SLOTS; slot++) {
                free(slots[slot]);
                slots[slot] = malloc(16 + (slot * 37 + rounds) % 1025);
            }
            double took = now() - last;
            last += took;
            if (took > longest) longest = took;
        }
        printf("%ld %f\n", rounds, longest);
    }
}
