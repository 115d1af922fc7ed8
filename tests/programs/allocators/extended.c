/* Uses jemalloc's own interface. */
#include <leakscan.h>
#include <stddef.h>
#include <string.h>

void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
size_t xallocx(void *block, size_t size, size_t extra, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);

enum { KIB = 1024 };

int main(void) {
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        memset(mallocx(110 * KIB, 0), 1, 110 * KIB);                    // mallocx
        void *block = mallocx(KIB, 0);
        memset(rallocx(block, 120 * KIB, 0), 1, 120 * KIB);             // rallocx
        block = mallocx(150 * KIB, 0);
        if (rallocx(block, (size_t)1 << 60, 0)) return 1;
        memset(block, 1, xallocx(block, 160 * KIB, 0, 0));              // xallocx
        dallocx(mallocx(200 * KIB, 0), 0);
        sdallocx(mallocx(200 * KIB, 0), 200 * KIB, 0);
    }
}
