// copying MIB WORKERS KIB [patient]: forked workers share MIB of their parent's, and each copies KIB more of it
// in every epoch. A patient job begins each epoch's work only once the collector has counted its pages.
#define _GNU_SOURCE
#include <glob.h>
#include <leakscan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EPOCHS = 10, MOST_WORKERS = 32 };

static void *volatile escaped;

// A thread that has only just started still has the name of the main one.
static int is_collector_counting(void) {
    char pattern[64], name[32];
    glob_t threads;
    int counting = -1;
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/comm", getppid());
    if (glob(pattern, 0, NULL, &threads)) abort();
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "r");
        if (!file) continue;
        counting += fgets(name, sizeof name, file) && (!strcmp(name, "pages\n") || !strcmp(name, "leakscan\n"));
        fclose(file);
    }
    globfree(&threads);
    return counting;
}

int main(int count, char **words) {
    if (count < 4) return 2;
    size_t size = atol(words[1]) << 20, step = atol(words[3]) << 10, page = sysconf(_SC_PAGESIZE);
    int workers = atoi(words[2]), orders[MOST_WORKERS][2], replies[2];
    char byte = 0;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    volatile char *data = escaped = memset(malloc(size), 1, size);
    if (pipe(replies)) return 1;
    for (int worker = 0; worker < workers; worker++) {
        if (pipe(orders[worker])) return 1;
        if (fork()) continue;
        escaped = malloc(1);
        for (; write(replies[1], &byte, 1) == 1 && read(orders[worker][0], &byte, 1) == 1 && !byte; data += step)
            for (size_t at = 0; at < step; at += page) data[at]++;
        _exit(0);
    }
    for (int epoch = 0; epoch <= EPOCHS; epoch++) {
        for (int worker = 0; worker < workers; worker++)
            if (read(replies[0], &byte, 1) != 1) return 1;
        if (epoch < EPOCHS) leakscan_epoch(NULL);
        // While its workers come and go the job is small, and so may be walked. See other_kernel.c.
        if (!unlink("walks.txt") && epoch > 0) puts("waited for a walk");
        while (count > 4 && is_collector_counting()) usleep(2000);
        byte = epoch == EPOCHS;
        for (int worker = 0; worker < workers; worker++)
            if (write(orders[worker][1], &byte, 1) != 1) return 1;
    }
    while (wait(NULL) > 0) {}
    return 0;
}
