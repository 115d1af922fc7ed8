// Forks, and leaks in a child that runs this program again. With a user's number as its argument, it also
// runs a program as that user, which must not get into the trace.
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

static int leak(void) {
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        kept = memset(malloc(1 << 20), 1, 1 << 20); // leak
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "again")) return leak();
    if (fork() == 0) return 0;
    wait(NULL);
    if (argc > 1) {
        if (fork() == 0) return setuid(atoi(argv[1])) || execl("/bin/true", "stranger", NULL);
        int status;
        if (wait(&status) < 0 || status) return 1;
    }
    if (fork() == 0) return execl(argv[0], argv[0], "again", NULL);
    wait(NULL);
    return 7;
}
