// Memory that C++ code still reaches, by every kind of root and container. It marks its epochs.
#include <condition_variable>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include <unistd.h>

#include "leakscan.h"

constexpr int kEpochs = 12, kSteps = 20;
constexpr size_t kBytes = 3000;

struct Payload {
    char bytes[kBytes] = {1};
};
struct Session {
    int id = 0;
    std::vector<char> body;
};
struct Shape {
    virtual ~Shape() = default;
};
struct Polygon : Shape {
    Payload corners;
};
struct Tagged {
    virtual ~Tagged() = default;
    Payload payload;
};
struct Listener {
    virtual ~Listener() = default;
};
struct Widget : Tagged, Listener {};
struct Server {
    long requests = 0;
    std::map<int, Payload> replies;
    std::unordered_map<std::string, std::unique_ptr<Payload>> by_name;
};

std::vector<std::shared_ptr<Session>> g_sessions;
std::unique_ptr<Server> g_server;
std::deque<Payload *> g_backlog;
std::list<std::unique_ptr<Shape>> g_shapes;
std::vector<Listener *> g_listeners;
std::vector<std::weak_ptr<Payload>> g_watched;
thread_local std::vector<std::string> t_log;

__attribute__((noinline)) void remember() {
    static std::map<int, std::vector<char>> seen;
    seen[seen.size()].resize(kBytes);  // static
}

__attribute__((noinline)) void serve(int number) {
    auto session = std::make_shared<Session>();  // session
    session->body.resize(kBytes);                // body
    g_sessions.push_back(session);
    g_server->replies[number];                                                // map
    g_server->by_name[std::to_string(number)] = std::make_unique<Payload>();  // hash table
    g_backlog.push_back(new Payload);                                         // deque
    g_shapes.push_back(std::make_unique<Polygon>());                          // derived
    g_listeners.push_back(new Widget);                                        // interior
    g_watched.push_back(std::make_shared<Payload>());                         // expired
    t_log.emplace_back(kBytes, 'x');                                          // thread-local
    remember();
}

std::mutex g_lock;
std::condition_variable g_changed;
int g_asked, g_done;

__attribute__((noinline)) void work() {
    std::list<Payload> results;
    for (std::unique_lock<std::mutex> lock(g_lock); g_done < kEpochs; g_done++, g_changed.notify_all()) {
        g_changed.wait(lock, [] { return g_asked > g_done; });
        for (int step = 0; step < kSteps; step++) results.emplace_back();  // other thread
    }
    for (;;) pause();
}

int main() {
    g_server = std::make_unique<Server>();
    std::thread(work).detach();
    std::map<int, std::string> history;
    for (int epoch = 0; epoch < kEpochs; epoch++) {
        leakscan_epoch(nullptr);
        for (int step = 0; step < kSteps; step++) {
            serve(epoch * kSteps + step);
            history[epoch * kSteps + step].resize(kBytes);  // local
        }
        std::unique_lock<std::mutex> lock(g_lock);
        g_asked++;
        g_changed.notify_all();
        g_changed.wait(lock, [] { return g_asked == g_done; });
    }
    leakscan_epoch(nullptr);
    _exit(0);
}
