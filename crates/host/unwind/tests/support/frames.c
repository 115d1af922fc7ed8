/* Functions with awkward frames. Each calls `next`, and none does so as a tail call. */
#define _GNU_SOURCE
#include <alloca.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

typedef void (*callback)(void *);
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#ifndef PADDING
#define PADDING 200
#endif

void plain(callback next, void *data, size_t unused) {
    char buffer[PADDING];
    next(data);
    KEEP(buffer);
}

void huge(callback next, void *data, size_t unused) {
    char buffer[200000];
    next(data);
    KEEP(buffer);
}

void with_alloca(callback next, void *data, size_t size) {
    void *buffer = alloca(size);
    next(data);
    KEEP(buffer);
}

/* An over-aligned local beside alloca makes GCC keep the caller's stack pointer in the frame. */
#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void realigned(callback next, void *data, size_t size) {
    _Alignas(128) char aligned[128];
    void *buffer = alloca(size);
    KEEP(aligned);
    ((void (*)(void *, long, long, long, long, long, long, long))next)(data, 1, 2, 3, 4, 5, 6, 7);
    KEEP(buffer);
}

static __thread callback pending;
static __thread void *pending_data;

static void call_pending(int unused) {
    pending(pending_data);
    KEEP(0);
}

/* Runs `next` in a signal handler: on an alternate stack of `size` bytes, unless that is zero. */
void in_handler(callback next, void *data, size_t size) {
    stack_t alternate = {.ss_sp = malloc(size), .ss_size = size, .ss_flags = size ? 0 : SS_DISABLE}, old;
    struct sigaction action = {.sa_handler = call_pending, .sa_flags = SA_ONSTACK};
    pending = next;
    pending_data = data;
    sigaltstack(&alternate, &old);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    sigaltstack(&old, NULL);
    free(alternate.ss_sp);
}

__attribute__((noipa)) static void read_in_leaf(volatile char *byte) { *byte; }

static __thread char *closed_page;

static void call_pending_and_open(int unused) {
    pending(pending_data);
    mprotect(closed_page, 1, PROT_READ);
}

/* Runs `next` in the handler of a fault in a function that makes no call, and so may have no frame. */
void in_fault_of_leaf(callback next, void *data, size_t unused) {
    struct sigaction action = {.sa_handler = call_pending_and_open}, old;
    pending = next;
    pending_data = data;
    closed_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &action, &old);
    read_in_leaf(closed_page);
    sigaction(SIGSEGV, &old, NULL);
    munmap(closed_page, 1);
}

void in_coroutine(callback next, void *data, size_t size) {
    ucontext_t back, context;
    void *stack = calloc(1, size);
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    context.uc_link = &back;
    pending = next;
    pending_data = data;
    makecontext(&context, (void (*)(void))call_pending, 1, 0);
    swapcontext(&back, &context);
    free(stack);
}

#ifdef SAVES_FRAME_POINTER
/* Like the shim's own frame, it saves the frame pointer without using it. */
void saves_frame_pointer(void (*next)(void *), void *argument, unsigned long size) {
    next(argument);
#ifdef __x86_64__
    __asm__ volatile("" ::: "rbp");
#endif
    KEEP(0);
}
#endif
