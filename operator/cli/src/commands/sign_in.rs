use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use countersign_contract::config::SignInConfig;

use super::runtime::{LINGER, listen};
use crate::files;
use crate::output::start_logging;

#[derive(clap::Args, Debug)]
pub(super) struct SignIn {
    /// The configuration that the operator wrote
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Where to serve
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    listen: String,
}

impl SignIn {
    pub(super) fn run(self) -> Result<()> {
        start_logging();
        let config = read(&self.config)?;
        super::executor::allow_many_connections()?;
        let server = countersign_signin::serve(config, listen(&self.listen)?, LINGER);
        super::executor::wait(async { Ok(server.await?) })
    }
}

pub(super) fn read(file: &Path) -> Result<SignInConfig> {
    serde_json::from_slice(&files::read(file)?)
        .with_context(|| format!("{} is not a sign-in configuration", file.display()))
}
