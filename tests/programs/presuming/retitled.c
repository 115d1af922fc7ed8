// Changes its title in `ps` as many daemons do. It takes all from its first argument to the end of its last variable
// for one piece of memory, which is how the kernel laid them out.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern char **environ;

int main(int count, char **words) {
    size_t entries = 0;
    while (environ[entries]) entries++;
    char *end = environ[entries - 1] + strlen(environ[entries - 1]);
    for (size_t i = 0; i < entries; i++) environ[i] = strdup(environ[i]);
    size_t room = end - words[0];
    if (room > 1 << 20) abort();
    strncpy(words[0], "retitled", room);
    printf("%s %s\n", words[0], getenv("LD_PRELOAD"));
    return count != 1;
}
