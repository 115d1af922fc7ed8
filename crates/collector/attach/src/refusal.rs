//! Why a process was not attached, and what to do about it.

/// Each reads as the end of "cannot attach to process 4242: ".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Refusal {
    #[error("there is no such process, or it has ended")]
    Ended,
    #[error("that is a thread; attach to its process, {0}")]
    Thread(u32),
    #[error("that is leakscan itself")]
    Itself,
    #[error(
        "/proc here shows the processes of another PID namespace; mount this one's, or attach from outside"
    )]
    ForeignProc,
    #[error("it is stopped; let it go on with `kill -CONT`, and attach again")]
    Stopped,
    #[error("process {pid} ({name}) is debugging or tracing it; detach that first")]
    Debugged { pid: u32, name: String },
    #[error("leakscan is already recording it; read that with `leakscan report {0}`")]
    Recorded(String),
    #[error("it was started under leakscan, and that recording has ended; only a restart can begin another")]
    Preloaded,
    #[error("it belongs to another user (uid {0}); run leakscan as that user, or with sudo")]
    OtherUser(u32),
    #[error(
        "it has more rights than the job's user, or other files, as a set-user-id program has; only `leakscan run` \
         can record its total memory"
    )]
    OtherRights,
    #[error(
        "the kernel's Yama module forbids it (kernel.yama.ptrace_scope is {0}); run leakscan with sudo, or allow \
         it with `sudo sysctl kernel.yama.ptrace_scope=0`"
    )]
    Yama(u32),
    #[error(
        "the kernel's Yama module forbids all tracing until the next boot (kernel.yama.ptrace_scope is 3); \
         restart the job with `leakscan run`"
    )]
    YamaForGood,
    #[error(
        "leakscan lacks the SYS_PTRACE capability here, as is usual in a container; attach from the host, or \
         start the container with `--cap-add SYS_PTRACE`"
    )]
    NoCapability,
    #[error(
        "the kernel denies it: the process has changed its user or made itself undumpable, or a seccomp filter or \
         a security module is in the way; try with sudo, and in a container with `--cap-add SYS_PTRACE`"
    )]
    Denied,
    #[error(
        "it is statically linked, so no library can be loaded into it; link it dynamically, or record its total \
         memory with `leakscan run`"
    )]
    Static,
    #[error("it is not a 64-bit program that runs on glibc, which leakscan needs")]
    NotGlibc,
    #[error(
        "it has a seccomp filter of its own, which might kill it for leakscan's system calls; restart it with \
         `leakscan run`"
    )]
    Seccomp,
    #[error(
        "it runs with a shadow stack, so it could not be restored if leakscan were killed; use `leakscan run`"
    )]
    ShadowStack,
    #[error(
        "none of its threads came to a point at which a library can be loaded safely; attach again while it is at \
         work, or restart it with `leakscan run`"
    )]
    NoSafeMoment,
    #[error("one of its threads is still waiting to load the shim, and will go on by itself when it can")]
    Stuck,
    #[error("it could not load the shim ({0}); restart it with `leakscan run`")]
    NotLoaded(String),
    #[error("{0}")]
    Failed(String),
}
