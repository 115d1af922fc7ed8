/* Sleeps for as many milliseconds as it is told, and exits with 7. */
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    usleep(argc > 1 ? 1000 * atoi(argv[1]) : 0);
    return 7;
}
