"""--holders in C and C++: what is in reach, what is lost, and whose members the blocks are."""

from support.native import build
from support.product import PROCESSOR, PROGRAMS, blamed, line_of, record

HERE = PROGRAMS / "holders"
# For aarch64, GCC does not say where those variables are.
KNOWS_THREAD_LOCAL_TYPES = PROCESSOR == "x86_64"


class Scanned:
    """The findings of one program, by the marks on their lines."""

    def __init__(self, folder, name, *flags):
        self.source = HERE / name
        self.findings = record(folder, [build(self.source, folder, *flags)], ["--holders"]).report()[
            "findings"
        ]

    def position(self, mark):
        return list(map(blamed, self.findings)).index(line_of(self.source, mark))

    def holder(self, mark):
        return self.findings[self.position(mark)]["holder"]

    def advice(self, mark):
        return " ".join(self.findings[self.position(mark)]["advice"])

    def assert_paths(self, paths):
        found = {mark: (self.holder(mark)["state"], self.holder(mark)["path"]) for mark in paths}
        assert found == {mark: ("reachable", path) for mark, path in paths.items()}

    def assert_state(self, state, *marks):
        assert {mark: self.holder(mark)["state"] for mark in marks} == dict.fromkeys(marks, state)

    def assert_owns(self, owner, *members):
        for member in map(self.position, members):
            assert self.findings[member]["owner"] == self.position(owner) < member


def test_every_kind_of_root_and_container(tmp_path):
    scanned = Scanned(tmp_path, "containers.cpp")
    scanned.assert_paths(
        {
            "session": "g_sessions → vector → Session",
            "map": "g_server → Server.replies → map → Payload",
            "hash table": "g_server → Server.by_name → unordered_map → Payload",
            "deque": "g_backlog → deque → Payload",
            "derived": "g_shapes → list → Polygon",
            "interior": "g_listeners → vector → Widget",
            "expired": "g_watched → vector → expired weak_ptr → Payload",
            "static": "remember::seen → map → vector",
            "thread-local": "t_log (thread-local) → vector" + " → string" * KNOWS_THREAD_LOCAL_TYPES,
            "local": "history in main() → map → string",
            "other thread": "results in work() → list → Payload",
        }
    )
    scanned.assert_owns("session", "body")
    assert scanned.holder("session")["container"]["length"] % 20 == 0
    assert "Erase from its holder" in scanned.advice("map")


def test_cycles_and_lost_objects_among_stale_pointers(tmp_path):
    scanned = Scanned(tmp_path, "lost.cpp")
    scanned.assert_state("garbage", "connection", "parent", "observed")
    assert scanned.holder("parent")["cycle"] == ["Parent", "Child"]
    assert scanned.holder("connection")["note"] == "the cycle is Connection.on_close → function → Connection"
    assert "weak_ptr" in scanned.advice("observed") and "gc.collect" not in scanned.advice("observed")
    scanned.assert_state(
        "unowned", "request", "queue", "behind freed", "dead stack", "ended thread", "own mapping"
    )
    scanned.assert_owns("connection", "connection's header")
    scanned.assert_owns("request", "request's header")
    scanned.assert_owns("queue", "queue's line")


def test_c_structures_and_a_librarys_handles(tmp_path):
    library = build(HERE / "handles.c", tmp_path, "-DLIBRARY", "-shared", "-fPIC", "-g0", name="libstream.so")
    scanned = Scanned(tmp_path, "handles.c", library)
    scanned.assert_paths(
        {
            "job": "g_queue.pending → linked list → job",
            "array": "g_queue.names → array",
            "mapping": "g_maps → array",
            "library's global": "registry in libstream.so",
        }
    )
    assert " in main()" in scanned.holder("register")["path"]
    scanned.assert_state("garbage", "counted")
    scanned.assert_state("unowned", "handle")
    scanned.assert_owns("handle", "first write", "second write")
    scanned.assert_owns("job", "payload")


def test_running_threads_and_a_damaged_heap(tmp_path):
    scanned = Scanned(tmp_path, "threads.c")
    scanned.assert_paths({"behind the damage": "g_kept → linked list → node"})
    # Which frames of a running thread are live is not always known, but its lists are never called lost.
    for mark in ("running thread", "running thread's register"):
        holder = scanned.holder(mark)
        assert holder["note"] if holder["state"] is None else " in spin()" in holder["path"]
