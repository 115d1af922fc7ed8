// Keeps a mebibyte each epoch.
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>

void *volatile kept;

int main(void) {
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        kept = malloc(1 << 20); // leak
        memset(kept, 1, 1 << 20);
    }
}
