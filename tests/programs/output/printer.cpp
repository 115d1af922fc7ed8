// Prints six epochs with the function that its argument names, and leaks 1 MiB in each.
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <sys/uio.h>
#include <unistd.h>

static void with_list(int (*print)(const char *, va_list), const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments);
    va_end(arguments);
}

static std::string heading(int n) { return "Epoch " + std::to_string(n) + "/6\n"; }

static FILE *log_file = fopen("log.txt", "w");

static const std::map<std::string, std::function<void(int)>> PRINTERS = {
    {"write", [](int n) { (void)!write(1, heading(n).data(), heading(n).size()); }},
    {"writev", [](int n) {
         std::string line = heading(n);
         iovec parts[] = {{&line[0], 3}, {nullptr, 0}, {&line[3], line.size() - 3}};
         (void)!writev(2, parts, 3);
     }},
    {"printf", [](int n) { printf("Epoch %d/%d\n", n, 6); }},
    {"fprintf", [](int n) { fprintf(stderr, "%s: %03zu\n", "epoch", (size_t)n); }},
    {"dprintf", [](int n) { dprintf(1, "Epoch %.0f\n", (double)n); }},
    {"many arguments", [](int n) {
         printf("%d %ld %p %f %e %g %f %f %f %f %f %f %Lf %c %*d%% %s %.5s %hhu\n", -1, 2L, (void *)16, .1, .2, .3, .4,
                .5, .6, .7, .8, .9, 1.L, 'x', 4, 5, "", "epochs", n + 256);
     }},
    {"vprintf", [](int n) { with_list(vprintf, "%f Epoch %d\n", .5, n); }},
    {"vfprintf", [](int n) { with_list([](auto f, auto a) { return vfprintf(stderr, f, a); }, "Epoch %d\n", n); }},
    {"puts", [](int n) { puts(("Epoch " + std::to_string(n)).c_str()); }},
    {"fputs", [](int n) { fputs(heading(n).c_str(), stdout); }},
    {"fwrite", [](int n) { fwrite(heading(n).data(), 2, heading(n).size() / 2, stdout); }},
    {"putchar", [](int n) { for (char letter : heading(n)) putchar(letter); }},
    {"cout", [](int n) { std::cout << "Epoch " << n << '/' << 6 << std::endl; }},
    {"unsynchronised cout", [](int n) {
         std::ios::sync_with_stdio(false);
         std::cout << "Epoch " << n << std::endl;
     }},
    {"rounds", [](int n) { printf("Epoch 1/1\n[sim] round %d done\n", 10 * n); }},
    {"file", [](int n) {
         fprintf(log_file, "Epoch %d/6\n", n);
         (void)!write(fileno(log_file), heading(n).data(), heading(n).size());
     }},
};

int main(int, char **arguments) {
    for (int n = 1; n <= 6; n++) {
        // glibc sets errno when it first looks at the stream.
        errno = EDOM;
        PRINTERS.at(arguments[1])(n);
        if (n > 1 && errno != EDOM) return 1;
        void *volatile block = malloc(1 << 20);
        memset(block, 1, 1 << 20);
    }
}
