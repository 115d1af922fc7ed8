// unmapped WAY keep|drop: each epoch fills 4 MiB of shared memory and unmaps it. Files go in the working folder.
#define _GNU_SOURCE
#include <fcntl.h>
#include <leakscan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EPOCHS = 10, STEP = 4 << 20, ACCESS = PROT_READ | PROT_WRITE };

static int keeps, segments[EPOCHS];
static char name[32], ones[1 << 16];

static int sized(int file) {
    if (file < 0 || ftruncate(file, STEP)) abort();
    return file;
}

static void fill_and_unmap(void *memory, size_t length) {
    munmap(memset(memory, 1, length), length);
}

static void write_all(int file) {
    for (size_t at = 0; at < STEP; at += sizeof ones)
        if (write(file, ones, sizeof ones) != sizeof ones) abort();
}

static void named(int epoch) {
    int file = sized(open(name, O_CREAT | O_RDWR, 0600));
    fill_and_unmap(mmap(NULL, STEP, ACCESS, MAP_SHARED, file, 0), STEP);  // named
    close(file);
    if (!keeps) unlink(name);
}

static void renamed(int epoch) {
    int file = sized(open("new", O_CREAT | O_RDWR, 0600));
    fill_and_unmap(mmap(NULL, STEP, ACCESS, MAP_SHARED, file, 0), STEP);  // renamed
    close(file);
    if (rename("new", keeps ? name : "latest")) abort();
}

static void by_worker(int epoch) {
    if (fork() == 0) {
        int file = sized(open(name, O_CREAT | O_RDWR, 0600));
        fill_and_unmap(mmap(NULL, STEP, ACCESS, MAP_SHARED, file, 0), STEP);  // by_worker
        _exit(0);
    }
    wait(NULL);
    if (!keeps) unlink(name);
}

static void appended(int epoch) {
    int file = open("log", O_CREAT | O_RDWR, 0600);
    off_t end = keeps ? epoch * STEP : 0;
    if (ftruncate(file, end + STEP)) abort();
    fill_and_unmap(mmap(NULL, STEP, ACCESS, MAP_SHARED, file, end), STEP);  // appended
    close(file);
}

static void memfd(int epoch) {
    int file = sized(memfd_create("batch", 0));  // memfd
    fill_and_unmap(mmap(NULL, STEP, ACCESS, MAP_SHARED, file, 0), STEP);
    if (!keeps) close(file);
}

static void written_and_duplicated(int epoch) {
    int file = memfd_create("batch", 0);  // written_and_duplicated
    write_all(file);
    if (keeps && dup2(file, 100 + epoch) < 0) abort();
    close(file);
}

static void segment(int epoch) {
    int id = segments[epoch] = shmget(IPC_PRIVATE, STEP, 0600);  // segment
    shmdt(memset(shmat(id, NULL, 0), 1, STEP));
    if (!keeps) shmctl(id, IPC_RMID, NULL);
}

// The files were there before the job.
static void staged(int epoch) {
    int file = open(name, O_RDWR);
    fill_and_unmap(mmap(NULL, STEP, ACCESS, MAP_SHARED, file, 0), STEP);
    close(file);
}

int main(int count, char **words) {
#define WAY(name) {#name, name}
    const struct {
        const char *name;
        void (*grow)(int epoch);
    } ways[] = {WAY(named), WAY(renamed),  WAY(by_worker), WAY(appended), WAY(written_and_duplicated),
                WAY(memfd), WAY(segment), WAY(staged)};
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
        if (count != 3 || strcmp(words[1], ways[way].name)) continue;
        keeps = !strcmp(words[2], "keep");
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
            leakscan_epoch(NULL);
            snprintf(name, sizeof name, "batch%d", epoch);
            ways[way].grow(epoch);
        }
        for (int epoch = 0; epoch < EPOCHS && keeps && ways[way].grow == segment; epoch++)
            shmctl(segments[epoch], IPC_RMID, NULL);
        return 0;
    }
    return 2;
}
