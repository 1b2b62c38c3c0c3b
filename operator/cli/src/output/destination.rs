use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::print_bytes;
use crate::files::{self, Access};

/// Where a file that is not text goes.
#[derive(clap::Args, Debug)]
pub(crate) struct Destination {
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE", alias = "file", short_alias = 'f')]
    output: Option<PathBuf>,
}

impl Destination {
    pub(crate) fn check(&self) -> Result<()> {
        let is_terminal = self.file().is_none() && std::io::stdout().is_terminal();
        ensure!(!is_terminal, "this is not text; name a file with -o, or redirect the output");
        Ok(())
    }

    pub(crate) fn write(&self, bytes: &[u8], access: Access) -> Result<()> {
        match self.file() {
            Some(file) => files::write(file, bytes, access)?,
            None => print_bytes(bytes),
        }
        Ok(())
    }

    fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|file| *file != "-")
    }
}
