/* Maps a file twice and zeros once each epoch, and reads them all. Only what it writes is memory. */
#include <fcntl.h>
#include <leakscan.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 1 << 20 };
static volatile int sink;

static void read_all(const char *bytes) {
    for (int i = 0; i < BYTES; i += 4096) sink += bytes[i];
}

int main(int argc, char **argv) {
    int file = open(argv[argc - 1], O_RDONLY);
    for (int epoch = 0; epoch < 8; epoch++) {
        leakscan_epoch(NULL);
        read_all(mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE, file, 0));
        read_all(mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        char *copied = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);  // copied
        read_all(copied);
        memset(copied, 1, BYTES / 4);
    }
}
