//! The files of one description, as they came, and their form in storage: a line of JSON that
//! lists them, and then their bytes.

use std::collections::BTreeMap;

use countersign_contract::Catalog;
use countersign_contract::archive::{self, Archive, Format};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::description::Description;
use crate::document::{Lookup, Wanted};
use crate::{Error, Limit, MAX_BYTES, Options};

pub(crate) struct Fetched {
    /// Where the root file's relative references start.
    location: Url,
    root: Vec<u8>,
    /// By their paths from the root file's folder.
    siblings: BTreeMap<String, Lookup>,
    bytes: usize,
}

/// A description that is parsed, with the files that it came from.
pub(crate) struct Opened {
    pub(crate) fetched: Fetched,
    pub(crate) description: Description,
}

pub(crate) struct Reading {
    pub(crate) catalog: Catalog,
    pub(crate) description: Archive,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: Format<1>,
    /// Those of the first reading. With other words, a risk that rose would look unchanged.
    options: Options,
    location: Url,
    /// The length of each sibling, in the order in which they are stored. The root comes last.
    siblings: BTreeMap<String, usize>,
}

impl Fetched {
    pub(crate) fn new(root: Vec<u8>, location: Url) -> Self {
        Self { location, bytes: root.len(), root, siblings: BTreeMap::new() }
    }

    pub(crate) fn parse_root(&self) -> Result<Description, Error> {
        Description::parse(&self.root, self.location.clone())
    }

    pub(crate) fn add(&mut self, file: &Wanted, lookup: Lookup) -> Result<(), Limit> {
        if let Lookup::Found(bytes) = &lookup {
            self.bytes += bytes.len();
        }
        self.siblings.insert(file.name.clone(), lookup);
        if self.bytes > MAX_BYTES { Err(Limit::Bytes) } else { Ok(()) }
    }

    /// Parses all of it. `find` is asked for the siblings that are not here yet.
    pub(crate) fn open(mut self, mut find: impl FnMut(&Wanted) -> Lookup) -> Result<Opened, Error> {
        let mut description = self.parse_root()?;
        loop {
            let wanted = description.take_wanted()?;
            if wanted.is_empty() {
                return Ok(Opened { fetched: self, description });
            }
            for file in wanted {
                if !self.siblings.contains_key(&file.name) {
                    self.add(&file, find(&file))?;
                }
                description.add(&file, &self.siblings[&file.name])?;
            }
        }
    }

    /// Parses the files that are here.
    pub(crate) fn open_as_it_is(self) -> Result<Opened, Error> {
        self.open(|_| Lookup::Absent("was not given with the description"))
    }

    pub(crate) fn siblings(&self) -> impl Iterator<Item = (&String, &[u8])> {
        self.siblings.iter().filter_map(|(name, lookup)| match lookup {
            Lookup::Found(bytes) => Some((name, bytes.as_slice())),
            Lookup::Absent(_) | Lookup::Failed(_) => None,
        })
    }

    fn pack(self, options: &Options) -> Archive {
        // A query may hold a credential.
        let mut location = self.location.clone();
        location.set_query(None);
        let siblings = self.siblings().map(|(name, bytes)| (name.clone(), bytes.len())).collect();
        let header = Header { format: Format, options: options.clone(), location, siblings };
        Archive::written_by(|out| {
            serde_json::to_writer(&mut *out, &header)?;
            out.write_all(b"\n")?;
            self.siblings().try_for_each(|(_, bytes)| out.write_all(bytes))?;
            out.write_all(&self.root)
        })
    }

    fn unpack(Archive { bytes, digest }: &Archive) -> Option<(Self, Options)> {
        let stored = archive::verified_json(bytes, digest).ok()?;
        let (header, rest) = stored.split_at(stored.iter().position(|byte| *byte == b'\n')?);
        let Header { options, location, siblings, .. } = serde_json::from_slice(header).ok()?;
        let mut rest = &rest[1..];
        let mut take =
            |(name, length)| Some((name, Lookup::Found(rest.split_off(..length)?.into())));
        let siblings = siblings.into_iter().map(&mut take).collect::<Option<_>>()?;
        Some((Self { siblings, ..Self::new(rest.into(), location) }, options))
    }
}

impl Opened {
    pub(crate) fn into_catalog(self, options: &Options) -> Result<Catalog, Error> {
        drop(self.fetched);
        self.description.into_catalog(options)
    }

    pub(crate) fn read(self, options: &Options) -> Result<Reading, Error> {
        let description = self.fetched.pack(options);
        Ok(Reading { catalog: self.description.into_catalog(options)?, description })
    }
}

/// This reader's catalog of a stored description, unless it is damaged or refused.
pub(crate) fn read_again(stored: &Archive) -> Option<Catalog> {
    let (fetched, options) = Fetched::unpack(stored)?;
    fetched.open_as_it_is().and_then(|opened| opened.into_catalog(&options)).ok()
}
