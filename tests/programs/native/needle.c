/* Leaks 2 MB an epoch in 100-byte blocks, among a hundred times as many that are freed. */
#include <leakscan.h>
#include <stdlib.h>

static void *volatile sink;

int main(void) {
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        for (int i = 0; i < 20000; i++) {
            for (int j = 0; j < 100; j++) free(sink = malloc(100));
            sink = malloc(100);  // leak
        }
    }
}
