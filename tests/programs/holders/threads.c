// Threads that keep lists while the main one marks epochs, and a heap whose headers a bug has overwritten.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "leakscan.h"

enum { EPOCHS = 12, STEPS = 20, BYTES = 3000 };

struct node {
    struct node *next;
    char bytes[BYTES];
};
static atomic_int asked, done;
struct node *g_kept;

#ifdef __aarch64__
#define SAVED_REGISTER "x28"
#define RELAX "yield"
#else
#define SAVED_REGISTER "r15"
#define RELAX "pause"
#endif

// It never blocks, so the kernel cannot say where its stack ends.
static void *spin(void *unused) {
    struct node *volatile on_stack = NULL;
    register struct node *in_register __asm__(SAVED_REGISTER) = NULL;
    for (int epoch = 0; epoch <= EPOCHS; epoch++) {
        while (asked <= epoch) __asm__ volatile(RELAX : "+r"(in_register));
        for (int step = 0; step < STEPS; step++) {
            struct node *node = calloc(1, sizeof *node);  // running thread
            node->next = on_stack;
            on_stack = node;
            node = calloc(1, sizeof *node);  // running thread's register
            node->next = in_register;
            in_register = node;
        }
        done++;
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, spin, NULL);
    char *volatile small = malloc(24), *volatile overrun = malloc(24);
    memset(small, 0xf0, overrun - small);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        leakscan_epoch(NULL);
        for (int step = 0; step < STEPS; step++) {
            struct node *node = calloc(1, sizeof *node);  // behind the damage
            node->next = g_kept;
            g_kept = node;
        }
        for (asked++; done < asked;) usleep(500);
    }
    leakscan_epoch(NULL);
    _exit(0);
}
