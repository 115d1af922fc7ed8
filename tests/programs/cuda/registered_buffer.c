/* Registers more of one buffer in each epoch, from twelve lines. The process's memory stays level. */
#include <assert.h>
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_api.h"

enum { MIB = 1 << 20, EPOCHS = 10, LINES = 12 };

#define REGISTER_NEXT assert(!cudaHostRegister(next, MIB / 4, 0)), next += MIB / 4

int main(void) {
    char *next = memset(malloc(EPOCHS * LINES * MIB / 4), 1, EPOCHS * LINES * MIB / 4);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        leakscan_epoch(NULL);
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
        REGISTER_NEXT;
    }
}
