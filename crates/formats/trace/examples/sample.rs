//! Prints the sample trace in this release's format. Each format version keeps one in `tests/data`.

#[path = "../tests/hostile/sample.rs"]
mod sample;

fn main() -> std::io::Result<()> {
    std::io::Write::write_all(&mut std::io::stdout(), &sample::file(&sample::records()))
}
