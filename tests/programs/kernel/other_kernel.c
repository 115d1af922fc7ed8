// Preloaded into the collector, to give it the /proc that $OTHER_KERNEL names:
//   4.18   smaps_rollup lacks the lines that Linux 5.3 added, and there are no ioctls on pagemap
//   3.10   the same, with no smaps_rollup at all
//   stuck  a walk of another process's pages never ends, except on the main thread, where it is noted in walks.txt
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_kernel(const char *name) {
    return !strcmp(getenv("OTHER_KERNEL"), name);
}

static int real_open(const char *path, int flags, int mode) {
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static int without_kinds_of_pss(int original) {
    int copy = syscall(SYS_memfd_create, "rollup", 1);
    FILE *lines = fdopen(original, "r");
    for (char line[256]; fgets(line, sizeof line, lines);)
        if (strncmp(line, "Pss_", 4)) dprintf(copy, "%s", line);
    fclose(lines);
    lseek(copy, 0, SEEK_SET);
    return copy;
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int file = real_open(path, flags, va_arg(rest, int));
    va_end(rest);
    if (file < 0 || !strstr(path, "/smaps")) return file;
    if (is_kernel("stuck") && !strstr(path, "/self/")) {
        while (syscall(SYS_gettid) != getpid()) pause();
        close(real_open("walks.txt", O_CREAT | O_WRONLY, 0600));
    }
    if (is_kernel("stuck") || !strstr(path, "_rollup")) return file;
    if (is_kernel("4.18")) return without_kinds_of_pss(file);
    close(file);
    errno = ENOENT;
    return -1;
}

int ioctl(int file, unsigned long request, void *argument) {
    if (is_kernel("stuck") || request != 0xc0606610) return syscall(SYS_ioctl, file, request, argument);
    errno = ENOTTY;
    return -1;
}
