/* A library whose memory comes from generic functions, behind one that only passes calls on. */
#include <stdlib.h>
#include <string.h>

void *new_empty_object(size_t size) { return memset(malloc(size), 1, size); }
void *object_with_defaults(void) { return new_empty_object(200000); }
void *codec_open_stream(void) { return object_with_defaults(); }
void *codec_call(void) { return codec_open_stream(); }
