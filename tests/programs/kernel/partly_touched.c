// In each epoch, fills one mapping and only reserves another.
#include <leakscan.h>
#include <string.h>
#include <sys/mman.h>

enum { ACCESS = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static void *volatile escaped;

int main(void) {
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        escaped = mmap(NULL, 4 << 20, ACCESS, PRIVATE, -1, 0);  // touched
        memset(escaped, 1, 4 << 20);
        escaped = mmap(NULL, 64 << 20, ACCESS, PRIVATE, -1, 0);  // reserved
    }
    return 0;
}
