// Leaks a known amount each epoch through every entry point, beside memory that is no leak.
#include <leakscan.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

extern "C" void free_sized(void *, size_t) __attribute__((weak));
extern "C" void free_aligned_sized(void *, size_t, size_t) __attribute__((weak));

static const size_t PAGE = sysconf(_SC_PAGESIZE);
constexpr size_t PIECE = 3000, PIECES = 100;
constexpr int RW = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS;

__attribute__((noipa)) static char *touch(void *block, size_t size) {
    return static_cast<char *>(memset(block, 1, size));
}

static void leak_blocks() {
    for (size_t i = 0; i < PIECES; i++) {
        void *block;
        touch(malloc(PIECE), PIECE);  // malloc
        touch(calloc(3, PIECE / 3), PIECE);  // calloc
        block = touch(malloc(10), 10);
        touch(realloc(block, PIECE), PIECE);  // realloc
        touch(reallocarray(nullptr, 3, PIECE / 3), PIECE);  // reallocarray
        if (posix_memalign(&block, 64, PIECE) == 0) touch(block, PIECE);  // posix_memalign
        touch(aligned_alloc(8, PIECE), PIECE);  // aligned_alloc
        touch(memalign(32, PIECE), PIECE);  // memalign
        touch(new char[PIECE], PIECE);  // new
    }
    touch(valloc(300000), 300000);  // valloc
    touch(pvalloc(300000), 300000);  // pvalloc
}

static void leak_mappings() {
    touch(mmap(nullptr, 300000, RW, ANONYMOUS, -1, 0), 300000);  // mmap
    touch(mmap64(nullptr, 300000, RW, ANONYMOUS, -1, 0), 300000);  // mmap64
    char *small = touch(mmap(nullptr, PAGE, RW, ANONYMOUS, -1, 0), PAGE);
    touch(mremap(small, PAGE, 300000, MREMAP_MAYMOVE), 300000);  // mremap

    char *holed = touch(mmap(nullptr, 100 * PAGE, RW, ANONYMOUS, -1, 0), 100 * PAGE);  // holed
    munmap(holed, 5 * PAGE);
    munmap(holed + 40 * PAGE, 10 * PAGE);
    munmap(holed + 95 * PAGE, 5 * PAGE);

    char *replaced = touch(mmap(nullptr, 150 * PAGE, RW, ANONYMOUS, -1, 0), 150 * PAGE);  // replaced
    touch(mmap(replaced + PAGE, 70 * PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0), 70 * PAGE);  // fixed

    touch(sbrk(75 * PAGE), 75 * PAGE);  // sbrk

    // Calls that fail must leave their memory where it was.
    char *kept = touch(malloc(300000), 300000);  // failed realloc
    volatile size_t huge = size_t(1) << 60;
    if (realloc(kept, huge)) abort();
    kept = touch(mmap(nullptr, 300000, RW, ANONYMOUS, -1, 0), 300000);  // failed mremap
    if (mremap(kept, 300000, huge, MREMAP_MAYMOVE) != MAP_FAILED || munmap(kept + 1, PAGE) == 0) abort();
}

static void no_leaks(int epoch) {
    for (int i = 0; i < 20000; i++) free(touch(malloc(16 + i % 4000), 16));

    static char *buffers[2];
    free(buffers[epoch % 2]);
    buffers[epoch % 2] = touch(malloc(1 << 20), 1 << 20);

    if (epoch < 3) touch(malloc(2 << 20), 2 << 20);  // a cache that fills
    if (epoch == 8) touch(malloc(6 << 20), 6 << 20);  // a single late step

    std::vector<char *> handed;
    for (int i = 0; i < 500; i++) handed.push_back(touch(malloc(2000), 2000));
    std::thread([&] {
        for (char *block : handed) free(block);
    }).join();

    if (free_sized) free_sized(touch(malloc(400000), 400000), 400000);
    if (free_aligned_sized) free_aligned_sized(touch(aligned_alloc(64, 6400), 6400), 64, 6400);
    if (realloc(touch(malloc(50000), 50000), 0)) abort();
}

int main(int argc, char **) {
    for (int i = 0; i < 2000; i++) touch(malloc(5000), 5000);  // start-up
    for (int epoch = 0; epoch < 12; epoch++) {
        leakscan_epoch(epoch % 2 ? "odd" : nullptr);
        if (argc == 1) leak_blocks(), leak_mappings();
        no_leaks(epoch);
    }
}
