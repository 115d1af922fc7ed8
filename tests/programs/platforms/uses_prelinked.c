#include <leakscan.h>
#include <stddef.h>

void *keep_a_block(void);

int main(void) {
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        keep_a_block();
    }
}
