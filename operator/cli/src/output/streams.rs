//! Standard output for the result, and standard error for everything else.

use std::io::{self, Write};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use countersign_contract::visible;

/// Prints a line of the result.
macro_rules! say {
    () => { $crate::output::print("\n") };
    ($($text:tt)+) => { $crate::output::print(&(format!($($text)+) + "\n")) };
}

/// Prints a line that is not part of the result.
macro_rules! note {
    ($($text:tt)+) => { $crate::output::print_aside(&(format!($($text)+) + "\n")) };
}

pub(crate) use {note, say};

static FAILURE: OnceLock<io::Error> = OnceLock::new();

pub(crate) fn print(text: &str) {
    print_bytes(visible(text).as_bytes());
}

/// A reader that has left is no failure: the command still finishes its work, and its exit code
/// keeps its meaning.
pub(crate) fn print_bytes(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(bytes).and_then(|()| stdout.flush());
    if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        FAILURE.get_or_init(|| error);
    }
}

pub(crate) fn print_aside(text: &str) {
    // There is nowhere left to report that stderr cannot be written.
    let _ = io::stderr().write_all(visible(text).as_bytes());
}

/// Fails if any of the result could not be written.
pub(crate) fn finish() -> Result<()> {
    match FAILURE.get() {
        Some(error) => bail!("cannot write the output: {error}"),
        None => Ok(()),
    }
}
