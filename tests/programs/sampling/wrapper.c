/* Keeps 320 blocks an epoch among 1.6 million that die at once. All come from one call of malloc, at one depth.
 * With an argument, the leaking line frees its blocks too until that epoch, and the run is longer. */
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>

#define FRAME __attribute__((noipa))
enum { SIZE = 1000 };
static void *volatile sink;

FRAME static void *allocate(void) { return sink = memset(malloc(SIZE), 1, SIZE); }
FRAME static void scratch(void) { free(allocate()); }

FRAME static void remember(int keeps) {
    sink = allocate();  // leak
    if (!keeps) free(sink);
}

int main(int argc, char **argv) {
    int first = argc > 1 ? atoi(argv[1]) : 0;
    for (int epoch = 0; epoch < 12 + 5 * first; epoch++) {
        leakscan_epoch(NULL);
        for (int i = 0; i < 320 * 5000; i++) {
            if (epoch < first || i % 5000 == 0) remember(epoch >= first);
            else scratch();
        }
    }
}
