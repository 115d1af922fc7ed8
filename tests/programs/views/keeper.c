/* Reads numbers from stdin. Each is an epoch that keeps so many KiB, and is echoed when it is done. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "leakscan.h"

void *volatile kept;

int main(void) {
    size_t kib;
    puts("ready");
    fflush(stdout);
    while (scanf("%zu", &kib) == 1) {
        leakscan_epoch(NULL);
        if (kib) {
            kept = malloc(kib << 10); // keeps
            memset(kept, 1, kib << 10);
        }
        printf("%zu\n", kib);
        fflush(stdout);
    }
    return 0;
}
