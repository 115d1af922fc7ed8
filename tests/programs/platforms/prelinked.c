// A library that is linked for an address at which it cannot be loaded, as the vDSO of gVisor and of old kernels is.
#include <stdlib.h>
#include <string.h>

void *keep_a_block(void) {
    return memset(malloc(1 << 20), 1, 1 << 20); // leak
}
