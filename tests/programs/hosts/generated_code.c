// Callers that mislead an unwinder: code with no tables, tables that lie, and garbage frame pointers.
#include "host.h"

// Calls a function with its other argument as the frame pointer. Its tables say that this leads to its caller.
__asm__(".text\n"
        ".globl lying_call, lying_call_end\n"
        "lying_call: .cfi_startproc\n"
#ifdef __aarch64__
        "  stp x29, x30, [sp, -16]!\n"
        "  mov x29, x1\n"
        "  .cfi_def_cfa x29, 16\n"
        "  .cfi_offset x29, -16\n"
        "  .cfi_offset x30, -8\n"
        "  blr x0\n"
        "  ldp x29, x30, [sp], 16\n"
#else
        "  push %rbp\n"
        "  mov %rsi, %rbp\n"
        "  .cfi_def_cfa %rbp, 16\n"
        "  .cfi_offset %rbp, -16\n"
        "  call *%rdi\n"
        "  pop %rbp\n"
#endif
        "  ret\n"
        "  .cfi_endproc\n"
        "lying_call_end:\n");
typedef void Caller(void (*)(void), uintptr_t);
extern Caller lying_call;
extern char lying_call_end[];

static void callee(void) { churn(5); }

int main(void) {
    char *code = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, lying_call, lying_call_end - (char *)lying_call);
    CHECK(mprotect(code, PAGE, PROT_EXEC) == 0 && mprotect(code + PAGE, PAGE, PROT_NONE) == 0);
    // A frame that names itself as its caller.
    uintptr_t loop[2] = {(uintptr_t)loop, (uintptr_t)lying_call_end - 2};
    uintptr_t garbage[] = {0, 1, -1, -8, 1UL << 47, (uintptr_t)code + PAGE, (uintptr_t)code + PAGE - 6,
                           (uintptr_t)loop, (uintptr_t)loop + 3, (uintptr_t)loop + (8 << 20), (uintptr_t)environ};
    for (size_t index = 0; index < sizeof garbage / sizeof *garbage; index++) {
        lying_call(callee, garbage[index]);
        ((Caller *)code)(callee, garbage[index]);
    }
    for (int offset = -4096; offset < 4096; offset += 8) lying_call(callee, (uintptr_t)loop + offset);
    return leave_sentinel();
}
