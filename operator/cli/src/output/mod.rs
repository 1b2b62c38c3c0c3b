//! Everything that reaches the terminal. Descriptions are untrusted, so all text goes through
//! [`visible`] here, and no command prints in any other way.

pub(crate) mod contract;
mod destination;
mod format;
pub(crate) mod prompt;
mod table;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use countersign_contract::changes::Change;
use countersign_contract::{RiskCounts, visible};
pub(crate) use destination::Destination;
pub(crate) use format::{Output, print_json, print_json_line, print_yaml, yaml};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
pub(crate) use table::Table;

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

/// An error and its causes, without those that a message already quotes.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    error.chain().skip(1).fold(error.to_string(), |text, cause| {
        let cause = cause.to_string();
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

/// Keeps untrusted text from starting a line of its own.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(['\n', '\t'], " ")
}

/// `1 tool`, `2 capabilities`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{number} {stem}ies"),
        (_, None) => format!("{number} {noun}s"),
    }
}

pub(crate) fn by_risk(RiskCounts { read, write, destructive }: RiskCounts) -> String {
    format!("{read} read, {write} write, {destructive} destructive")
}

pub(crate) fn say_changes(changes: &[Change]) {
    for Change { message, breaking, cause } in changes {
        let breaking = if *breaking { "breaking, " } else { "" };
        say!("    {} ({breaking}cause {cause})", one_line(message));
    }
}

/// Drawn only on a terminal, and gone once dropped.
pub(crate) fn progress(label: impl Display, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {bar:30} {pos}/{len}");
    ProgressBar::new(total as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(label.to_string())
        .with_finish(ProgressFinish::AndClear)
}

/// The servers log JSON lines to stderr, filtered by `RUST_LOG`.
pub(crate) fn start_logging() {
    use tracing_subscriber::EnvFilter;
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let logs = tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false);
    logs.with_env_filter(filter).with_writer(io::stderr).init();
}
