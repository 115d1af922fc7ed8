// Obeys one word a line from its input, and echoes each when it is done.
#include "../hosts/host.h"

#include <leakscan.h>
#include <setjmp.h>

struct range {
    char *start;
    size_t bytes;
};

// The memory shared with the collector: the run's page is the small one, the ring follows a page.
static struct range shared(int ring) {
    FILE *maps = fopen("/proc/self/maps", "r");
    struct range found = {0};
    char line[512], *start, *end;
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:leakscan") && sscanf(line, "%p-%p", &start, &end) == 2 && (end - start > 1 << 20) == ring)
            found = (struct range){start, end - start};
    fclose(maps);
    CHECK(found.start);
    return found;
}

static void scribble(struct range range, size_t from) {
    for (size_t at = from; at < range.bytes; at++) range.start[at] = rand();
}

KEEP_FRAME static void epoch(void) {
    leakscan_epoch(NULL);
    sentinel = memset(opaque(malloc(1 << 20)), 1, 1 << 20);
}

static sigjmp_buf landing;

static void leap(int signal) { siglongjmp(landing, signal); }

// The next event gets its place in the ring, and faults as it is written.
static void half_write(int survive) {
    struct range ring = shared(1);
    void *block = opaque(malloc(1 << 20));
    if (survive) signal(SIGSEGV, leap);
    mprotect(ring.start + PAGE, ring.bytes - PAGE, PROT_READ);
    if (!sigsetjmp(landing, 1)) free(block);
    mprotect(ring.start + PAGE, ring.bytes - PAGE, PROT_READ | PROT_WRITE);
}

static void children(int execute) {
    for (int count = 0; count < 20; count++) {
        pid_t child = fork();
        if (child == 0) {
            churn(10);
            if (execute) execlp("true", "true", NULL);
            _exit(0);
        }
        CHECK(status_of(child) == 0);
    }
}

static void *churn_with_the_others(void *barrier) {
    pthread_barrier_wait(barrier);
    churn(1000);
    return NULL;
}

static void flood_from_threads(void) {
    enum { THREADS = 300 };
    pthread_t threads[THREADS];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int at = 0; at < THREADS; at++) CHECK(pthread_create(&threads[at], NULL, churn_with_the_others, &barrier) == 0);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
}

static void obey(const char *word) {
#define ON(name) if (strcmp(word, name) == 0)
    ON("epoch") epoch();
    // In exact mode, several times what a ring holds.
    ON("flood") churn(200000);
    ON("flood-from-threads") flood_from_threads();
    ON("hoard") for (int count = 0; count < 2000000; count++) opaque(malloc(1));
    ON("address") puts(getenv("LEAKSCAN_RUN"));
    ON("fork") children(0);
    ON("spawn") for (int count = 0; count < 20; count++) CHECK(system("true") == 0);
    ON("fork-and-exec") children(1);
    ON("die-in-event") half_write(0);
    ON("abandon-event") half_write(1);
    ON("scribble-channel") scribble(shared(1), 0);
    ON("scribble-flags") scribble((struct range){shared(1).start, 4096}, 264);
    ON("scribble-page") scribble(shared(0), 0);
    ON("zero-page") memset(shared(0).start, 0, shared(0).bytes);
    ON("zero-channel") memset(shared(1).start, 0, shared(1).bytes);
    ON("scribble-events") {
        struct range ring = shared(1);
        churn(100);
        scribble(ring, 4096);
    }
    ON("race")
    for (int count = 1; count <= 60; count++) epoch(), churn(500), usleep(1000), printf("%d\n", count);
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char word[32]; scanf("%31s", word) == 1; puts(word)) obey(word);
    puts("done");
    return 7;
}
