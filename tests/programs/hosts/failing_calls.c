// Prints the result and errno of calls that fail, overflow or have nothing to do.
#include "host.h"

#include <malloc.h>

#define SHOW(call)                                                  \
    do {                                                            \
        errno = EDOM;                                               \
        intptr_t result = (intptr_t)opaque((void *)(intptr_t)call); \
        int error = errno;                                          \
        printf("%s: %d, errno %d\n", #call, result > 4096 ? 1 : (int)result, error); \
    } while (0)

KEEP_FRAME static void errno_survives(void) {
    for (int round = 0; round < 100000; round++) {
        *(int *)opaque(&errno) = EDOM;
        free(opaque(realloc(opaque(malloc(round % 300)), 400)));
        CHECK(*(int *)opaque(&errno) == EDOM);
    }
}

int main(void) {
    volatile size_t huge = SIZE_MAX, half = SIZE_MAX / 2 + 2, zero = 0, three = 3;
    void *block = NULL;
    char *kept = strcpy(opaque(malloc(100)), "kept");
    SHOW(malloc(huge));
    SHOW(malloc(huge / 4));
    SHOW(malloc(zero));
    SHOW(calloc(half, 2));
    SHOW(calloc(huge, huge));
    SHOW(calloc(zero, huge));
    SHOW(realloc(opaque(kept), huge));
    SHOW(reallocarray(opaque(kept), half, 2));
    SHOW(realloc(opaque(NULL), zero));
    SHOW(realloc(opaque(malloc(10)), zero));
    SHOW(posix_memalign(&block, three, 10));
    SHOW(posix_memalign(&block, 64, huge));
    SHOW(aligned_alloc(three, 10));
    SHOW(memalign(half, 10));
    SHOW(valloc(huge));
    SHOW(pvalloc(huge));
    SHOW(sbrk(huge / 4));
    for (size_t size = 1; size < 1 << 20; size *= 7) {
        block = malloc(size);
        printf("%zu holds %zu\n", size, malloc_usable_size(block));
        free(block);
    }

    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, flags, -1, 0);
    SHOW(mmap(NULL, zero, PROT_READ, flags, -1, 0));
    SHOW(mmap(NULL, huge, PROT_READ, flags, -1, 0));
    SHOW(mmap(NULL, 4096, PROT_READ, MAP_SHARED, 999, 0));
    SHOW(mmap(NULL, (size_t)1 << 45, PROT_NONE, flags | MAP_NORESERVE, -1, 0));
    SHOW(munmap(pages + 1, 4096));
    SHOW(munmap(pages, zero));
    SHOW(munmap(pages, huge));
    SHOW(munmap((void *)-4096L, 8192));
    SHOW(mremap(pages, 8192, huge, MREMAP_MAYMOVE));
    SHOW(mremap(pages, 4096, 65536, 0));
    SHOW(write(1, opaque((void *)8), 10));
    pages[8191] = 1;
    puts(kept);
    errno_survives();
    return leave_sentinel();
}
