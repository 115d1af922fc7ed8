// registers MODE: gives every register a value of its own, and checks that it keeps that until SIGTERM.
// The modes are those of `hold`. In "sleeping" and "reading" the signal must end the wait with EINTR.
#include <sys/syscall.h>
#include <time.h>

#include "../hosts/host.h"

struct State {
    uint64_t general[31], flags, control, unused;
    // Room for 32 vectors and 16 predicates of the longest kind.
    unsigned char vectors[34 * 256];
};

// Each loads a state, counts x0 down or makes the system call in x8, and stores the state.
typedef void Hold(const struct State *before, struct State *after);
Hold hold_counting, hold_scalable, hold_streaming, hold_waiting;

__asm__(
    ".arch armv8-a+sve+sme\n"
    ".macro each_vector move, kind\n"
    "  add x2, x0, 272\n"
    "  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "    .ifc \\kind,simd; \\move q\\n, [x2, 16 * \\n]; .else; \\move z\\n, [x2, \\n, mul vl]; .endif\n"
    "  .endr\n"
    "  .ifnc \\kind,simd\n"
    "    add x2, x2, 32 * 256\n"
    "    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; \\move p\\n, [x2, \\n, mul vl]; .endr\n"
    "  .endif\n"
    ".endm\n"
    ".macro each_general move\n"
    "  .irp n,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
    "    \\move x\\n, [x0, 8 * \\n]\n"
    "  .endr\n"
    ".endm\n"
    ".macro each_preserved move\n"
    "  .irp n,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
    "    \\move x\\n, [sp, 8 * \\n]; .cfi_rel_offset \\n, 8 * \\n\n"
    "  .endr\n"
    "  .irp n,8,9,10,11,12,13,14,15; \\move d\\n, [sp, 8 * \\n]; .endr\n"
    ".endm\n"
    ".macro hold name, kind, work\n"
    "  .text; .balign 4; .globl \\name; \\name: .cfi_startproc\n"
    "  sub sp, sp, 256; .cfi_def_cfa_offset 256; each_preserved str; str x1, [sp]\n"
    "  .ifc \\kind,streaming; smstart; .endif\n"
    "  each_vector ldr, \\kind\n"
    "  ldp x2, x3, [x0, 248]; msr nzcv, x2; msr fpcr, x3; each_general ldr; ldr x0, [x0]\n"
    "  .ifc \\work,wait; svc 0; .else; 1: sub x0, x0, 1; cbnz x0, 1b; .endif\n"
    "  str x0, [sp, 8]; ldr x0, [sp]; each_general str; ldr x1, [sp, 8]; str x1, [x0]\n"
    "  mrs x2, nzcv; mrs x3, fpcr; stp x2, x3, [x0, 248]; msr fpcr, xzr\n"
    "  each_vector str, \\kind\n"
    "  .ifc \\kind,streaming; smstop; .endif\n"
    "  each_preserved ldr; add sp, sp, 256; .cfi_def_cfa_offset 0; .cfi_same_value 30; ret\n"
    "  .cfi_endproc\n"
    ".endm\n"
    "hold hold_counting, simd, count\n"
    "hold hold_scalable, scalable, count\n"
    "hold hold_streaming, streaming, count\n"
    "hold hold_waiting, simd, wait\n");

static volatile sig_atomic_t has_ended;
static struct State before, after;
static char signal_stack[1 << 16];

static void end(int unused) { (void)unused, has_ended = 1; }

static void wait_in(long number, uint64_t first, uint64_t second, uint64_t third) {
    uint64_t *general = before.general;
    general[8] = number, general[0] = first, general[1] = second, general[2] = third, general[3] = 0;
}

int main(int count, char **words) {
    const char *mode = words[count - 1];
    Hold *hold = !strcmp(mode, "counting")    ? hold_counting
                 : !strcmp(mode, "scalable")  ? hold_scalable
                 : !strcmp(mode, "streaming") ? hold_streaming
                                              : hold_waiting;
    for (size_t byte = 0; byte < sizeof before; byte++) ((unsigned char *)&before)[byte] = rand();
    // Two of the four flags, and rounding upwards.
    before.general[0] = 20000000, before.flags = 0xa0000000, before.control = 1 << 22;
    struct timespec hour = {3600, 0};
    if (!strcmp(mode, "sleeping")) wait_in(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, (uint64_t)&hour);
    if (!strcmp(mode, "reading")) wait_in(SYS_read, 0, (uint64_t)&hour, 1);

    stack_t stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
    CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGTERM, &(struct sigaction){.sa_handler = end}, NULL) == 0);
    CHECK(write(1, "ready\n", 6) == 6);
    while (!has_ended) {
        // What the registers cannot hold is then equal too.
        after = before;
        hold(&before, &after);
        CHECK(after.general[0] == (hold == hold_waiting ? (uint64_t)-EINTR : 0));
        CHECK(hold != hold_waiting || has_ended);
        after.general[0] = before.general[0];
        if (after.general[8] == SYS_restart_syscall) after.general[8] = before.general[8];
        CHECK(!memcmp(&before, &after, sizeof before));
    }
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_sp == signal_stack);
    puts("done");
}
