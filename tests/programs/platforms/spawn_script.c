// Spawns a script that has no #! line. glibc's old posix_spawn hands it to the shell, and the new one fails.
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#ifdef OLD
__asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");
__asm__(".symver posix_spawnp, posix_spawnp@GLIBC_2.2.5");
#endif

extern char **environ;

static const char *outcome(int error, const pid_t *child) {
    int status;
    return !error && waitpid(*child, &status, 0) == *child && status == 7 << 8 ? "ran" : "refused";
}

int main(int argc, char **argv) {
    pid_t child;
    puts(outcome(posix_spawn(&child, argv[1], NULL, NULL, argv + 1, environ), &child));
    puts(outcome(posix_spawnp(&child, argv[1], NULL, NULL, argv + 1, environ), &child));
}
