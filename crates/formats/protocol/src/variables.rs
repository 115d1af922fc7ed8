//! The environment variables that both sides read.

use core::ffi::CStr;

use crate::FixedText;

/// The trace's name.
pub const OUTPUT: &CStr = c"LEAKSCAN_OUTPUT";
/// The `leakscan` program.
pub const BINARY: &CStr = c"LEAKSCAN_BIN";
/// Leads descendants to their run. Its value is a [`RunAddress`].
pub const RUN: &CStr = c"LEAKSCAN_RUN";
/// Set to 0, it keeps the shim from writing to Python's objects to bypass the free lists.
pub const FREE_LISTS: &CStr = c"LEAKSCAN_FREE_LISTS";

/// Reads the value of a variable that is on or off. None if it is neither.
pub fn parse_switch(value: &[u8], default: bool) -> Option<bool> {
    let value = value.trim_ascii();
    let is_any = |words: [&str; 4]| words.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    if value.is_empty() {
        Some(default)
    } else if is_any(["1", "true", "yes", "on"]) {
        Some(true)
    } else {
        is_any(["0", "false", "no", "off"]).then_some(false)
    }
}

/// Where launchers put the rank, innermost launcher first.
pub const RANKS: [&CStr; 6] =
    [c"RANK", c"OMPI_COMM_WORLD_RANK", c"PMIX_RANK", c"PMI_RANK", c"MV2_COMM_WORLD_RANK", c"SLURM_PROCID"];

/// FNV-1a.
pub const fn hash_bytes(mut hash: u64, mut bytes: &[u8]) -> u64 {
    hash ^= 0xcbf2_9ce4_8422_2325;
    while let [byte, rest @ ..] = bytes {
        hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
        bytes = rest;
    }
    hash
}

/// The rank that a launcher gave, as text.
pub fn rank<'a>(variable: impl Fn(&CStr) -> Option<&'a [u8]>) -> Option<&'a [u8]> {
    let is_number = |value: &&[u8]| (1..10).contains(&value.len()) && value.iter().all(u8::is_ascii_digit);
    RANKS.iter().find_map(|name| variable(name).filter(is_number))
}

/// The name of a run's abstract socket: `leakscan-<scope>-<random>`.
///
/// The scope is a hash of the machine's name, the output's name and, if that has `%r`, the rank. A process
/// that inherits an address with another scope than its own starts a run of its own.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct RunAddress(FixedText<48>);

impl RunAddress {
    const SCOPE_BYTES: usize = 26;

    /// A new address for a process with that machine and environment.
    pub fn new<'a>(machine: &[u8], variable: impl Fn(&CStr) -> Option<&'a [u8]>, random: u64) -> Self {
        let output = variable(OUTPUT).unwrap_or_default();
        let by_rank = output.windows(2).any(|pair| pair == b"%r");
        let rank = rank(variable).filter(|_| by_rank).unwrap_or(b"0");
        let mut name = FixedText::of(&[b"leakscan-"]);
        name.push_hex([machine, output, rank].iter().fold(0, |hash, part| hash_bytes(hash, part)));
        name.push(b"-");
        name.push_hex(random);
        Self(name)
    }

    /// The inherited address, if it has this one's scope.
    pub fn inherit(&self, inherited: &[u8]) -> Option<Self> {
        let own = self.as_bytes();
        (inherited.len() == own.len() && inherited.get(..Self::SCOPE_BYTES) == own.get(..Self::SCOPE_BYTES))
            .then(|| Self(FixedText::of(&[inherited])))
    }

    /// The socket's name, and the value of [`RUN`].
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}
