// Pins memory for twelve epochs for each word that it reads, and answers with that word.
#include <stdio.h>

#include "../cuda/cuda_api.h"
#include "leakscan.h"

int main(void) {
    CUcontext context;
    if (cuInit(0) || cuCtxCreate_v2(&context, 0, 0)) return 1;
    for (char word[64] = "ready"; puts(word), fflush(stdout), scanf("%63s", word) == 1;) {
        for (int epoch = 0; epoch < 12; epoch++) {
            void *kept, *passing;
            leakscan_epoch(NULL);
            cuMemHostAlloc(&kept, 1 << 20, 0);  // kept
            cuMemHostAlloc(&passing, 1 << 20, 0);
            cuMemFreeHost(passing);
        }
    }
    puts("done");
}
