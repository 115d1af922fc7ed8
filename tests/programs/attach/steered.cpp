// Runs twelve epochs for each word that it reads, and answers with that word.
#include <dlfcn.h>

#include <deque>

#include "../hosts/host.h"
#include "leakscan.h"

constexpr size_t BLOCK = 40 << 10, BLOCKS_AN_EPOCH = 25, MAPPED = 4 << 20;
static std::deque<void *> ring, mapped;
static void *volatile sink;
static void (*volatile copied_free)(void *);
static size_t count;

static void *filled(size_t size) { return memset(opaque(malloc(size)), 1, size); }

KEEP_FRAME static void run_epoch(const char *word) {
    for (size_t block = 0; block < BLOCKS_AN_EPOCH; block++) {
        if (!strcmp(word, "both")) {
            sink = filled(BLOCK / 2);
            free(ring.front());
            ring.pop_front();
            // Another filler keeps the compiler from merging this call with those below.
            ring.push_back(memset(opaque(malloc(BLOCK)), 2, BLOCK));  // replaces
        } else if (!strcmp(word, "leak")) {
            sink = memset(opaque(malloc(BLOCK)), 1, BLOCK);  // leak
        } else if (!strcmp(word, "new")) {
            sink = memset(opaque(new char[BLOCK]), 1, BLOCK);  // new
        } else if (!strcmp(word, "replace") || !strcmp(word, "drain")) {
            free(ring.front());
            ring.pop_front();
            if (!strcmp(word, "replace")) ring.push_back(filled(BLOCK));
        } else if (!strcmp(word, "unseen")) {
            // Each block lies elsewhere, or the next at its address would show that it was freed.
            void *before = opaque(malloc(++count * 64));
            copied_free(filled(BLOCK));
            free(before);
        } else if (strchr(word, '/')) {
            reinterpret_cast<void (*)()>(dlsym(dlopen(word, RTLD_LAZY), "work"))();
        }
        delete[] static_cast<char *>(opaque(new char[BLOCK]));
        churn(2);
        leakscan_step("batch");
    }
    if (!strcmp(word, "drain")) {
        free(mapped.front());
        mapped.pop_front();
    }
}

int main() {
    for (int block = 0; block < 1000; block++) ring.push_back(filled(BLOCK));
    for (int block = 0; block < 12; block++) mapped.push_back(filled(MAPPED));
    void *own_malloc = dlsym(RTLD_DEFAULT, "malloc");
    copied_free = free;
    leakscan_epoch(nullptr);
    leakscan_step("batch");
    for (char word[4096] = "ready"; puts(word), fflush(stdout), scanf("%4095s", word) == 1;) {
        if (!strcmp(word, "unhooked")) {
            CHECK(dlsym(RTLD_DEFAULT, "malloc") == own_malloc && copied_free == free);
            CHECK(!dlsym(RTLD_DEFAULT, "cudaMallocHost"));
            continue;
        }
        for (int epoch = 0; epoch < 12; epoch++) {
            leakscan_epoch(nullptr);
            run_epoch(word);
        }
    }
    puts("done");
}
