// A library for the programs that load one. It allocates as it comes and goes.
#include "host.h"

static __thread char local[4000];

__attribute__((constructor, destructor)) static void come_and_go(void) { churn(3); }

void *plugin_allocate(void) {
    opaque(local);
    churn(5);
    return opaque(malloc(200));
}

void plugin_free(void *block) { free(block); }
