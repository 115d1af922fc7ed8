/* Marks as many epochs as it is told, as fast as it can, and leaks 100 bytes in each. */
#include <leakscan.h>
#include <stdlib.h>

static void *volatile sink;

int main(int argc, char **argv) {
    for (long epoch = argc > 1 ? atol(argv[1]) : 0; epoch > 0; epoch--) {
        leakscan_epoch("step");
        sink = malloc(100);  // leak
    }
}
