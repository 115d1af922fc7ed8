// Keeps blocks only through pointers with a tag in their top byte. With -DALLOCATOR, it is a malloc that tags.
#include <leakscan.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define UNTAGGED(pointer) ((void *)((uintptr_t)(pointer) << 8 >> 8))

__attribute__((noipa)) static void *with_tag(void *pointer) {
    static uintptr_t tag;
    return pointer ? (void *)((uintptr_t)UNTAGGED(pointer) | (++tag % 255 + 1) << 56) : NULL;
}

#ifdef ALLOCATOR
#include <sys/prctl.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

void *malloc(size_t size) { return with_tag(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return with_tag(__libc_calloc(count, size)); }
void *realloc(void *block, size_t size) { return with_tag(__libc_realloc(UNTAGGED(block), size)); }
void free(void *block) { __libc_free(UNTAGGED(block)); }

__attribute__((constructor)) static void let_the_kernel_accept_tags(void) {
    prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0);
}
#else
enum { EPOCHS = 12, BYTES = 1 << 20 };

struct node {
    struct node *next;
    char payload[100000 - 8];
} *g_kept;

__attribute__((noipa)) static void *touch(void *block, size_t size) { return memset(block, 1, size); }

int main(int count, char **words) {
    int adds_tags = count > 1;
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        leakscan_epoch(NULL);
        for (int step = 0; step < 10; step++) {
            struct node *node = touch(malloc(sizeof *node), sizeof *node);  // kept
            node->next = g_kept;
            g_kept = adds_tags ? with_tag(node) : node;
            free(touch(realloc(touch(malloc(50000), 50000), 90000), 90000));
        }
        void *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (munmap(with_tag(touch(pages, BYTES)), BYTES)) return 1;
    }
    leakscan_epoch(NULL);
}
#endif
