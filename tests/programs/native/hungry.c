/* Grows by 4 MiB an epoch until it is stopped, or has 400 MiB. */
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>

static void *volatile sink;

int main(void) {
    for (int epoch = 0; epoch < 100; epoch++) {
        leakscan_epoch(0);
        sink = memset(malloc(4 << 20), 1, 4 << 20);  // leak
    }
}
