//! The enums that travel from the ring through the trace to the report, each declared once.
//!
//! The ring and the trace store a value by its position, so variants may only be appended. JSON and
//! the command line use its [`name`](Named::name). There is no `serde` here, because Cargo would build
//! the shim with the same features as the analyzer, `std` included; `leakscan_trace::named` adapts them.

#![no_std]
#![forbid(unsafe_code)]

mod named;

pub use named::{Named, UnknownName};

named_enum! {
    /// Where epochs come from, best first.
    #[derive(Default)]
    EpochSource {
        /// `leakscan_epoch` or `leakscan.epoch`.
        Api = "api",
        /// Calls of the Python function that the user named.
        Function = "function",
        /// Keras.
        Keras = "keras",
        /// Lightning.
        Lightning = "lightning",
        /// The Transformers Trainer.
        Transformers = "transformers",
        /// Passes over PyTorch's training loader.
        Torch = "torch",
        /// Lines that the program printed.
        Output = "output",
        /// Equal windows of work or time, which the analysis makes up. No marker has this source.
        #[default]
        Time = "time",
    }
}

named_enum! {
    /// How a block was allocated.
    #[derive(Default)]
    MemoryKind {
        /// By `malloc` and its family.
        #[default]
        Heap = "heap",
        /// By CPython's own allocator of small objects.
        Python = "python",
        /// By `mmap` or `sbrk`.
        Mapping = "mapping",
        /// As a thread's stack. The call stack is that of `pthread_create`.
        ThreadStack = "thread-stack",
        /// As page-locked memory, by CUDA.
        Pinned = "pinned",
        /// It was only registered with CUDA. Its bytes are also counted under another kind, so they
        /// never add to a total.
        Registered = "registered",
        /// In any way, before the process was attached. Each process has one such block, with no stack.
        Earlier = "earlier",
    }
}

named_enum! {
    /// What keeps a block alive.
    HolderState {
        /// A chain of references from a module, class or running frame.
        Reachable = "reachable",
        /// Only a reference cycle.
        Garbage = "garbage",
        /// No Python reference.
        Unowned = "unowned",
    }
}

named_enum! {
    /// What a notice is about. A trace records the first four, and the analysis adds the others.
    #[derive(Default)]
    NoticeKind {
        /// Anything that has no kind of its own.
        #[default]
        Information = "information",
        /// Events were lost, and a lost free looks like a leak.
        LostEvents = "lost-events",
        /// CPython's free lists may have moved the blame for small objects to another line.
        BlameMayShift = "blame-may-shift",
        /// The kernel counted an out-of-memory kill in the job's control group.
        OutOfMemory = "out-of-memory",
        /// Part of a trace could not be read.
        Damaged = "damaged",
        /// A trace was not closed: it is still being written, or its collector died.
        Cut = "cut",
        /// A process could not be traced.
        Untraced = "untraced",
        /// How the epochs were chosen.
        Epochs = "epochs",
        /// `--holders` would say more.
        SuggestHolders = "suggest-holders",
    }
}
