//! The `leakscan` command.

fn main() {}
