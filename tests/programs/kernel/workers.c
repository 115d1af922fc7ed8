// workers MODE: twelve forked workers each keep 1 MiB an epoch, in step with their parent. In the mode
// "cramped" they have no descriptor left to reach the collector with.
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 12, EPOCHS = 10, BLOCK = 16 << 10 };

static void *volatile escaped;

int main(int count, char **words) {
    int orders[2], replies[2];
    char bytes[WORKERS] = {0};
    struct rlimit usual, none;
    if (count != 2 || pipe(orders) || pipe(replies) || getrlimit(RLIMIT_NOFILE, &usual)) return 2;
    none = (struct rlimit){0, usual.rlim_max};
    if (!strcmp(words[1], "cramped")) setrlimit(RLIMIT_NOFILE, &none);
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork()) continue;
        close(orders[1]);
        while (read(orders[0], bytes, 1) == 1) {
            for (int i = 0; i < (1 << 20) / BLOCK; i++) escaped = memset(malloc(BLOCK), 1, BLOCK);
            if (write(replies[1], bytes, 1) != 1) break;
        }
        _exit(0);
    }
    setrlimit(RLIMIT_NOFILE, &usual);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        leakscan_epoch(NULL);
        if (write(orders[1], bytes, WORKERS) != WORKERS) return 1;
        for (int worker = 0; worker < WORKERS; worker++)
            if (read(replies[0], bytes, 1) != 1) return 1;
    }
    close(orders[1]);
    while (wait(NULL) > 0) {}
    return 0;
}
