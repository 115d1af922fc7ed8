//! The processes of a run.

use serde::{Deserialize, Serialize};

use crate::ProcessId;

/// One program image. `exec` ends one and begins another with the same pid.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ProcessImage {
    /// Its pid as the collector sees it.
    pub pid: u32,
    /// The process that started it, when that is part of the run.
    pub parent: Option<ProcessId>,
    /// How it began.
    pub origin: Origin,
    /// When it joined.
    pub time_ns: u64,
    /// Its command line.
    #[serde(deserialize_with = "crate::list::bounded")]
    pub command: Vec<String>,
    /// The rank that its launcher gave it.
    pub rank: Option<u32>,
    /// The library that provides `malloc`, when that is not glibc.
    pub allocator: Option<String>,
    /// Why the shim is not in it, if it is not. Only the kernel's figures are then known.
    pub untraced: Option<Untraced>,
}

/// How a [`ProcessImage`] began.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub enum Origin {
    /// As a new program.
    #[default]
    Spawn,
    /// As a copy of its parent. Its sites count only what it allocated itself.
    Fork,
    /// By replacing that image.
    Exec(ProcessId),
}

/// Why the shim is not in a [`ProcessImage`].
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Untraced {
    /// It is statically linked.
    Static,
    /// It runs as another user or is set-user-id.
    Privileged,
    /// `LD_PRELOAD` or the run's address was removed from its environment.
    EnvironmentCleared,
    /// None of the above could be shown.
    #[serde(other)]
    Unknown,
}

/// The end of a [`ProcessImage`]. All its memory is gone for every later slice; the slice before this
/// record holds its last changes.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Exit {
    /// Which one.
    pub process: ProcessId,
    /// When the collector noticed.
    pub time_ns: u64,
    /// How it ended.
    pub status: ExitStatus,
}

/// How a [`ProcessImage`] ended.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum ExitStatus {
    /// The kernel did not say.
    Unknown,
    /// It exited with this code.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// It called `exec`.
    Replaced,
}
