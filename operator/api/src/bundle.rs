//! A frozen package as one file, which another product can freeze from.
//!
//! Its seal is the one on the record of its publication, so exporting needs no private key.

use countersign_contract::archive::{self, Archived, Format};
use countersign_contract::{Digest, FrozenPackage};
use serde::{Deserialize, Serialize};

use crate::archives::{self, Archives};
use crate::frozen::Frozen;
use crate::ledger::Event;
use crate::provenance::Provenance;
use crate::resources::{AuditRecordSpec, Product};
use crate::seal::Trust;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a bundle that countersign export wrote: {0}")]
    Parse(#[from] archive::Error),
    #[error("it has no seal; export it from a cluster, not from a directory")]
    FindSeal,
    #[error(
        "it is not sealed by a trusted key; if you trust {0}, add it to the Product's \
         spec.trustedKeys for bundles"
    )]
    Trust(String),
    #[error("its contents are not what was sealed; export it again")]
    Verify,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bundle {
    format: Format<1>,
    /// Where it was published.
    pub namespace: String,
    pub publication: AuditRecordSpec,
    pub package: FrozenPackage,
    pub provenance: Provenance,
}

impl Archived for Bundle {}

impl Bundle {
    pub fn export(
        namespace: &str,
        frozen: &Frozen,
        stored: &Archives,
    ) -> Result<Self, archives::Error> {
        Ok(Self {
            format: Format,
            namespace: namespace.to_owned(),
            publication: frozen.record.spec.clone(),
            package: stored.read(&frozen.digest)?,
            provenance: frozen.provenance.as_ref().clone(),
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.pack().bytes
    }

    /// Reads a bundle, if a key that the product trusts for bundles sealed all of it.
    pub fn open(bytes: &[u8], product: &Product) -> Result<Self, Error> {
        let json = archive::decompress(bytes)?;
        let bundle: Self = serde_json::from_slice(&json).map_err(archive::Error::Parse)?;
        let AuditRecordSpec { entry, seal } = &bundle.publication;
        let seal = seal.as_ref().ok_or(Error::FindSeal)?;
        if !Trust::bundles(&bundle.namespace, product).accepts(seal, entry) {
            return Err(Error::Trust(seal.key.clone()));
        }
        let is_whole = matches!(entry.event(), Some(Event::Published(published))
            if *published.digest == Digest::of(&bundle.package)
                && *published.provenance == Digest::of(&bundle.provenance));
        if is_whole { Ok(bundle) } else { Err(Error::Verify) }
    }
}
