/* Built twice, with different names and frame sizes, to be loaded at the same address in turn. */
#include <stdlib.h>
#include <string.h>

static void *volatile sink;

__attribute__((noipa)) static void NAME(void) {
    volatile char padding[PADDING];
    padding[0] = 0;
    sink = memset(malloc(BYTES), 1, BYTES);
    (void)padding[0];
}

void work(void) {
    NAME();
    sink = 0;
}
