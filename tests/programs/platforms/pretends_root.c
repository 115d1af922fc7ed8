// As fakeroot does, it tells a program that it runs as another user than it does.
#include <sys/syscall.h>
#include <unistd.h>

uid_t geteuid(void) { return syscall(SYS_geteuid) + 1; }
