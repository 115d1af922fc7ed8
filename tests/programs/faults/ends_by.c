// Leaks, and then ends through the function that ENDING names.
#include <stdlib.h>
#include <unistd.h>

int leak(void);

int main(void) {
    leak();
    ENDING(7);
}
