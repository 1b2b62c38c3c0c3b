//! Prints a description's catalog as JSON, and how long discovery took.
//!
//!     cargo run --release -p countersign-discovery --example discover -- openapi.yaml

use std::io::{BufWriter, stdout};
use std::path::PathBuf;
use std::time::Instant;

use countersign_discovery::{Options, from_path};

fn main() -> Result<(), String> {
    let path = PathBuf::from(std::env::args_os().nth(1).ok_or("name a description")?);
    let start = Instant::now();
    let catalog = from_path(&path, &Options::default()).map_err(|error| error.to_string())?;
    eprintln!("{:.3}", start.elapsed().as_secs_f64());
    serde_json::to_writer(BufWriter::new(stdout().lock()), &catalog).map_err(|e| e.to_string())
}
