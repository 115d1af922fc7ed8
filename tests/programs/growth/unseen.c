// Grows by 4 MiB an epoch in ways that the count of live malloc bytes does not show.
#define _GNU_SOURCE
#include <leakscan.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EPOCHS = 10, STEP = 4 << 20, ALL = EPOCHS * STEP, HOLE = 64 << 10 };
enum { ACCESS = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

void arena_open(size_t size);
void arena_store(size_t size);

static void *volatile escaped;

// Each block shrinks in place, and leaves a hole that is a little too small for the next.
static void fragment(int epoch) {
    void *blocks[STEP / HOLE];
    for (int i = 0; i < STEP / HOLE; i++) blocks[i] = escaped = memset(malloc(HOLE), epoch + 1, HOLE);
    for (int i = 0; i < STEP / HOLE; i++) escaped = realloc(blocks[i], 8);
}

static void fragment_and_trim(int epoch) {
    fragment(epoch);
    malloc_trim(0);
}

static void copy_on_write(int epoch) {
    static int orders[2], replies[2];
    char byte = 0;
    if (epoch == 0) {
        volatile char *data = escaped = memset(malloc(ALL), 1, ALL);
        if (pipe(orders) || pipe(replies)) abort();
        if (fork() == 0) {
            close(orders[1]);
            for (; read(orders[0], &byte, 1) == 1; data += STEP) {
                for (int at = 0; at < STEP; at += 4096) data[at]++;
                if (write(replies[1], &byte, 1) != 1) break;
            }
            _exit(0);
        }
    }
    if (write(orders[1], &byte, 1) != 1 || read(replies[0], &byte, 1) != 1) abort();
    if (epoch == EPOCHS - 1) {
        close(orders[1]);
        wait(NULL);
    }
}

static void system_call(int epoch) {
    long address;
    // Not through libc, which a preload could intercept.
#ifdef __aarch64__
    register long number __asm__("x8") = SYS_mmap, result __asm__("x0") = 0, length __asm__("x1") = STEP;
    register long access __asm__("x2") = ACCESS, flags __asm__("x3") = PRIVATE, file __asm__("x4") = -1;
    register long offset __asm__("x5") = 0;
    __asm__ volatile("svc 0"
                     : "+r"(result)
                     : "r"(number), "r"(length), "r"(access), "r"(flags), "r"(file), "r"(offset)
                     : "memory");
    address = result;
#else
    register long flags __asm__("r10") = PRIVATE, file __asm__("r8") = -1, offset __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "=a"(address)
                     : "0"((long)SYS_mmap), "D"(0L), "S"((long)STEP), "d"((long)ACCESS), "r"(flags), "r"(file), "r"(offset)
                     : "rcx", "r11", "memory");
#endif
    escaped = memset((void *)address, epoch + 1, STEP);
}

static void library_pool(int epoch) {
    if (epoch == 0) arena_open(ALL);
    arena_store(STEP);
}

static void own_mapping(int epoch) {
    static char *buffer;
    if (epoch == 0) buffer = mmap(NULL, ALL, ACCESS, PRIVATE, -1, 0);  // own mapping
    escaped = memset(buffer + epoch * STEP, 1, STEP);
}

static void reserve(int epoch) {
    escaped = mmap(NULL, 16 * STEP, ACCESS, PRIVATE, -1, 0);  // reserved
    (void)epoch;
}

int main(int count, char **words) {
#define WAY(name) {#name, name}
    const struct {
        const char *name;
        void (*grow)(int epoch);
    } ways[] = {WAY(fragment),     WAY(fragment_and_trim), WAY(copy_on_write), WAY(system_call),
                WAY(library_pool), WAY(own_mapping),       WAY(reserve)};
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
        if (count != 2 || strcmp(words[1], ways[way].name)) continue;
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
            leakscan_epoch(NULL);
            ways[way].grow(epoch);
        }
        return 0;
    }
    return 2;
}
