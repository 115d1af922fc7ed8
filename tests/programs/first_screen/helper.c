/* Usage: helper MIB. Touches that much memory, says so, and waits for its input to end. Built statically. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    size_t size = argc > 1 ? (size_t)atoi(argv[1]) << 20 : 0;
    char *block = malloc(size);
    memset(block, 1, size);
    __asm__ volatile("" : : "r"(block) : "memory");
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {}
}
