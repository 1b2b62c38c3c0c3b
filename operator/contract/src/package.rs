use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::archive::{self, Archived, Format};
use crate::{Digest, RiskCounts, Snapshot};

/// The catalog gateway's own tools.
pub const RESERVED_TOOL_NAMES: [&str; 5] =
    ["tools_search", "tools_get", "tools_run", "runs_get", "runs_cancel"];

/// What a Package serves. Its archive's digest is the Package's digest, so it holds nothing about
/// who approved it, or when, or where it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrozenPackage<Tool = Snapshot> {
    format: Format<1>,
    /// Sorted by name.
    pub tools: Vec<Tool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packs: Vec<Pack>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<Skill>,
}

impl Archived for FrozenPackage {}

impl<Tool: DeserializeOwned> FrozenPackage<Tool> {
    /// Reads an archive without ever holding its whole text, so that a `Tool` which keeps only
    /// part of a [`Snapshot`] costs only that part.
    pub fn stream(bytes: &[u8], digest: &Digest) -> Result<Self, archive::Error> {
        let json = || zstd::Decoder::with_buffer(bytes).map(BufReader::new);
        let found = json().and_then(digest_of).map_err(archive::Error::Decompress)?;
        if found != *digest {
            return Err(archive::Error::Verify { expected: digest.clone(), found });
        }
        serde_json::from_reader(json().map_err(archive::Error::Decompress)?)
            .map_err(archive::Error::Parse)
    }
}

fn digest_of(mut reader: impl BufRead) -> io::Result<Digest> {
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    let text = format!("sha256:{}", hex::encode(hasher.finalize()));
    Digest::try_from(text).map_err(io::Error::other)
}

/// Describes a group of capabilities that serve one outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pack {
    /// The name that Capabilities give as `pack`.
    pub name: String,
    /// What the group is for.
    #[serde(default)]
    pub description: String,
}

/// A how-to text that search can return. It grants nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skill {
    /// Unique in the product.
    pub name: String,
    /// When an agent should read it.
    #[serde(default)]
    pub description: String,
    /// The instructions, as Markdown.
    pub text: String,
    /// The pack that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack: Option<String>,
}

impl FrozenPackage {
    /// Leaves out the packs that hold none of the tools, and their skills.
    pub fn new(mut tools: Vec<Snapshot>, mut packs: Vec<Pack>, mut skills: Vec<Skill>) -> Self {
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        let in_use: BTreeSet<_> = tools.iter().map(|tool| &tool.pack).collect();
        packs.retain(|pack| in_use.contains(&pack.name));
        packs.sort_by(|a, b| a.name.cmp(&b.name));
        skills.retain(|skill| skill.pack.as_ref().is_none_or(|pack| in_use.contains(pack)));
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        Self { format: Format, tools, packs, skills }
    }

    pub fn tool(&self, name: &str) -> Option<&Snapshot> {
        let found = self.tools.binary_search_by(|tool| tool.name.as_str().cmp(name));
        found.ok().map(|index| &self.tools[index])
    }

    pub fn risks(&self) -> RiskCounts {
        self.tools.iter().map(|tool| tool.risk).collect()
    }

    /// The Sources whose backends its tools call.
    pub fn sources(&self) -> BTreeSet<&str> {
        self.tools.iter().map(|tool| tool.source.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streaming_checks_the_digest() {
        let package = FrozenPackage::new(Vec::new(), Vec::new(), Vec::new());
        let archive = package.pack();
        assert_eq!(FrozenPackage::stream(&archive.bytes, &archive.digest).unwrap(), package);
        let refused = <FrozenPackage>::stream(&archive.bytes, &Digest::of_bytes(b"other"));
        assert!(matches!(refused, Err(archive::Error::Verify { .. })));
    }
}
