//! Where results and messages go.

use std::fmt::Display;
use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use leakscan_trace::{ReadError, Reader};
use leakscan_views::{self as views, Screen};

use crate::traces;

/// Says one line on stderr. A closed stderr is no reason to fail.
pub fn print_message(message: impl Display) {
    let _ = writeln!(io::stderr(), "leakscan: {}", views::escape_for_terminal(&message.to_string()));
}

/// A file that the user named, or stdout.
pub struct Destination(Option<PathBuf>);

impl Destination {
    /// Refuses a trace: it may be the only evidence of a run that took days.
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let path = path.filter(|path| *path != Path::new("-"));
        if let Some(path) = path {
            ensure!(
                !is_trace(path),
                "{}: this is a trace, which is never overwritten; name another file for the output",
                path.display()
            );
        }
        Ok(Self(path.map(Path::to_owned)))
    }

    /// How text for it is laid out.
    pub fn screen(&self) -> Screen {
        if self.0.is_some() { Screen::FILE } else { Screen::for_stream(io::stdout()) }
    }

    pub fn is_terminal(&self) -> bool {
        self.0.is_none() && io::stdout().is_terminal()
    }

    /// Replaces the file's contents. A reader that left early, as `head` does, is not an error.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.open_and_write(File::options().write(true).truncate(true), bytes)
    }

    /// The same, but a reader sees the old contents or the new, and never a part.
    pub fn write_at_once(&self, bytes: &[u8]) -> Result<()> {
        // A link, a pipe or a device is written to, and not replaced.
        let is_plain = |path: &&PathBuf| path.symlink_metadata().ok().is_none_or(|found| found.is_file());
        let Some(path) = self.0.as_ref().filter(is_plain) else { return self.write(bytes) };
        let replace = || -> io::Result<()> {
            let mut file = tempfile::Builder::new()
                .prefix(".leakscan")
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(path.parent().unwrap_or(path))?;
            file.write_all(bytes)?;
            if let Ok(earlier) = path.metadata() {
                file.as_file().set_permissions(earlier.permissions())?;
            }
            Ok(file.persist(path).map(drop)?)
        };
        replace().with_context(|| format!("{}: cannot write it", path.display()))
    }

    /// Adds to the file's contents.
    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        self.open_and_write(File::options().append(true), bytes)
    }

    fn open_and_write(&self, options: &mut OpenOptions, bytes: &[u8]) -> Result<()> {
        let written = match &self.0 {
            Some(path) => options.create(true).open(path).and_then(|mut file| file.write_all(bytes)),
            None => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            other => other.with_context(|| match &self.0 {
                Some(path) => format!("{}: cannot write it", path.display()),
                None => "cannot write to stdout".to_owned(),
            }),
        }
    }
}

fn is_trace(path: &Path) -> bool {
    // Opening a pipe or a device to look inside could block, or take someone's input.
    path.is_file()
        && File::open(path).is_ok_and(|file| match Reader::new(&file) {
            Ok(_) | Err(ReadError::Newer(_)) => true,
            Err(ReadError::Empty) => traces::Lock::of(&file) == traces::Lock::Held,
            Err(_) => false,
        })
}
