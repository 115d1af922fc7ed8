/* Calls that a hook which reads output could get wrong. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>
#include <wchar.h>

static void note_cleanup(void *cleaned) { *(int *)cleaned = 1; }

static void *write_until_cancelled(void *cleaned) {
    pthread_cleanup_push(note_cleanup, cleaned);
    for (;;) (void)!write(1, "", 0);
    pthread_cleanup_pop(0);
}

int main(void) {
    size_t size = sysconf(_SC_PAGESIZE);
    char *page = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *bad = page + size;
    char *volatile null = NULL;
    int count, cleaned = 0;
    pthread_t thread;
    mprotect(bad, size, PROT_NONE);

    /* The kernel refuses these politely. */
    printf("%zd", write(1, bad, 10));
    printf(" %m %zd", writev(1, (struct iovec *)bad, 2));
    printf(" %m %zd", writev(1, &(struct iovec){bad, 10}, 1));
    printf(" %m %zd\n", writev(1, &(struct iovec){page, 1}, count = -1));

    memcpy(bad - 3, "abc", 3);
    printf("%.3s %.*s %s %ls%n\n", bad - 3, 2, bad - 2, null, L"wide", &count);
    printf("%2$s %1$d\n", count, "positional");
    printf("%a %Lg %jd %#x %-5s| %y %s\n", 1.5, 2.5L, (long)-3, 255, "ab", "after");

    pthread_create(&thread, NULL, write_until_cancelled, &cleaned);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
    printf("cleaned up: %d\n", cleaned);
}
