// Exports a name of Python's without being Python, as a program that binds to libpython by hand does.
#include <stdio.h>

#ifdef STUB
const char *(*volatile bound_later)(void);
const char *Py_GetVersion(void) { return bound_later(); }
#else
const char *(*Py_GetVersion)(void);
#endif

int main(void) { return puts("ran") < 0; }
