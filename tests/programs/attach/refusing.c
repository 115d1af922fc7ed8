// Gets into the state that its argument names, says so, and waits for its input to end.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#include "../hosts/host.h"

static void wait_for_end(int unused) {
    (void)unused;
    CHECK(write(1, "ready\n", 6) == 6 && read(0, &(char){0}, 1) == 0 && write(1, "done\n", 5) == 5);
}

int main(int count, char **words) {
    const char *state = words[count - 1];
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (!strcmp(state, "debugged")) CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
    if (!strcmp(state, "undumpable")) CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    if (!strcmp(state, "raised")) CHECK(seteuid(65534) == 0);
    if (!strcmp(state, "root-child")) {
        // As `sudo` would leave it: the child is root, and its parent is not.
        if (fork() == 0) _exit(read(0, &(char){0}, 1));
        CHECK(setresgid(65534, 65534, 65534) == 0 && setresuid(65534, 65534, 65534) == 0);
    }
    if (!strcmp(state, "filtered")) {
        CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
    }
    signal(SIGUSR1, wait_for_end);
    !strcmp(state, "in-handler") ? (void)raise(SIGUSR1) : wait_for_end(0);
}
