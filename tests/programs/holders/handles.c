// Memory of C code, held and lost. With -DLIBRARY it is a library of streams instead.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { EPOCHS = 12, STEPS = 20, BYTES = 3000 };

struct stream;
struct stream *stream_open(void);
void stream_write(struct stream *stream);
void stream_register(void *entry);

#ifdef LIBRARY

struct buffer {
    struct stream *stream;
    struct buffer *next;
    char bytes[BYTES];
};
struct stream {
    struct buffer *buffers;
};
static void *registry[EPOCHS * STEPS];

struct stream *stream_open(void) {
    struct stream *stream = malloc(sizeof *stream);
    stream->buffers = NULL;
    return stream;
}

void stream_write(struct stream *stream) {
    struct buffer *buffer = calloc(1, sizeof *buffer);
    *buffer = (struct buffer){stream, stream->buffers, {1}};
    stream->buffers = buffer;
}

void stream_register(void *entry) {
    static int count;
    ((void *volatile *)registry)[count++] = entry;
}

#else

#include "leakscan.h"

struct job {
    struct job *next;
    char *payload;
};
struct counted {
    int references;
    struct counted *peer;
    char bytes[BYTES];
};
struct {
    int count;
    struct job *pending;
    char **names;
} g_queue;
void *g_maps[EPOCHS];

static void *escape(void *pointer) {
    __asm__ volatile("" : : "r"(pointer) : "memory");
    return pointer;
}

__attribute__((noinline)) static void step(void) {
    struct job *job = malloc(sizeof *job);                     // job
    *job = (struct job){g_queue.pending, calloc(1, BYTES)};    // payload
    g_queue.pending = job;
    g_queue.names = realloc(g_queue.names, (g_queue.count + 1) * sizeof(char *));
    g_queue.names[g_queue.count++] = calloc(1, BYTES);  // array

    struct stream *stream = stream_open();  // handle
    stream_write(stream);                   // first write
    stream_write(stream);                   // second write
    stream_register(calloc(1, BYTES));      // library's global

    struct counted *a = calloc(1, sizeof *a), *b = calloc(1, sizeof *b + 100);  // counted
    a->peer = b, b->peer = a;
    a->references = b->references = 1;
    escape(a);
}

int main(void) {
    // An optimiser keeps this in a register.
    struct job *done = NULL;
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        leakscan_epoch(NULL);
        for (int count = 0; count < STEPS; count++) {
            step();
            struct job *job = calloc(1, BYTES);  // register
            job->next = done;
            done = job;
        }
        g_maps[epoch] = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);  // mapping
        memset(g_maps[epoch], 1, 1 << 20);
    }
    return !escape(done);
}

#endif
