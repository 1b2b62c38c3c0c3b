//! The package in memory.
//!
//! Output schemas are most of a package and only the gateway's descriptors show them. They stay in
//! the archive until one is asked for, and are then kept compressed one by one.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use countersign_contract::config::RuntimeConfig;
use countersign_contract::{Digest, FrozenPackage, Pack, Schema, Skill, Snapshot, archive};
use serde::Deserialize;

use super::limits::Limits;
use super::pins::{self, Pins};
use super::tool::Tool;

const FASTEST: i32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the package from {0:?}: {1}")]
    Read(PathBuf, #[source] std::io::Error),
    #[error("the package is not the one that was published: {0}")]
    Unpack(#[from] archive::Error),
    #[error(transparent)]
    Pin(#[from] pins::Error),
}

pub(super) struct Package {
    /// Sorted by name.
    pub(super) tools: Vec<Arc<Tool>>,
    pub(super) packs: Vec<Pack>,
    pub(super) skills: Vec<Skill>,
    archive: archive::Archive,
    details: OnceLock<Vec<Details>>,
}

#[derive(Deserialize)]
#[serde(from = "Snapshot")]
struct WithoutOutput(Snapshot);

impl From<Snapshot> for WithoutOutput {
    fn from(snapshot: Snapshot) -> Self {
        Self(Snapshot { output_schema: None, ..snapshot })
    }
}

#[derive(Deserialize)]
#[serde(from = "Snapshot")]
pub(super) struct Details {
    pub(super) fingerprint: Digest,
    compressed_output: Option<Box<[u8]>>,
}

impl From<Snapshot> for Details {
    fn from(snapshot: Snapshot) -> Self {
        let compressed_output = snapshot.output_schema.as_ref().map(|schema| {
            let bytes = zstd::bulk::compress(schema.as_str().as_bytes(), FASTEST);
            bytes.expect("compressing in memory").as_slice().into()
        });
        Self { fingerprint: snapshot.fingerprint(), compressed_output }
    }
}

impl Details {
    pub(super) fn output_schema(&self) -> Option<Schema> {
        let json = zstd::decode_all(self.compressed_output.as_deref()?).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

impl Package {
    pub(super) fn load(config: &RuntimeConfig, limits: &Limits) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        for file in &config.package_files {
            bytes.extend(std::fs::read(file).map_err(|error| Error::Read(file.clone(), error))?);
        }
        let FrozenPackage { tools, packs, skills, .. } =
            FrozenPackage::unpack_lean(&bytes, &config.digest)?;
        let mut pins = Pins::new(&config.values);
        let tools = tools.into_iter().enumerate().map(|(index, WithoutOutput(snapshot))| {
            let pinned = pins.members(&snapshot)?;
            Ok(Arc::new(Tool::new(index, snapshot, pinned, limits)))
        });
        Ok(Self {
            tools: tools.collect::<Result<_, Error>>()?,
            packs,
            skills,
            archive: archive::Archive { digest: config.digest.clone(), bytes },
            details: OnceLock::new(),
        })
    }

    pub(super) fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        let found = self.tools.binary_search_by(|tool| tool.name.as_str().cmp(name));
        found.ok().map(|index| &self.tools[index])
    }

    pub(super) fn details(&self, tool: &Tool) -> &Details {
        let all = self.details.get_or_init(|| {
            let package = FrozenPackage::unpack_lean(&self.archive.bytes, &self.archive.digest);
            package.expect("these bytes were read once already").tools
        });
        &all[tool.index]
    }
}
