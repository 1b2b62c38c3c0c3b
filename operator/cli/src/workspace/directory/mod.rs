//! A product in a directory of manifests. With no operator, each command does the operator's part:
//! it discovers, decides, and keeps what it decided in `.countersign/`.

mod document;
mod local;
mod manifests;
mod memory;
mod schema;
mod sources;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use countersign_api::resources::{Action, Product, some_of};
use countersign_api::{Authority, Named, Objects, ProductState};
use local::Local;
use manifests::Manifests;
use memory::Memory;
pub(super) use schema::is_dns_label;
pub(crate) use sources::Fetch;

use super::readiness::require_effect;
use super::{Edit, Key, Object, ReadinessByKey, View};
use crate::files;
use crate::output::{explain, note};

pub(crate) struct Directory {
    path: PathBuf,
    manifests: Manifests,
    memory: Memory,
    _lock: File,
}

/// The part of a directory that says what a customer is served. A frozen Package needs none of the
/// thousands of Capabilities, Approvals and records behind it, so a server starts without them.
pub(crate) struct Shipped(Directory);

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Whole,
    Shipped,
}

impl Shipped {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Directory::read(path, Part::Shipped).map(Self)
    }

    pub(crate) fn state(&self) -> Result<ProductState> {
        self.0.state()
    }

    pub(crate) fn secret(&self, name: &str) -> Result<Option<sources::Files>> {
        self.0.secret(name)
    }

    pub(crate) fn local(&self, installation: &str) -> Local {
        self.0.local(installation)
    }
}

impl Directory {
    /// Other commands on the same directory wait until it is dropped.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::read(path, Part::Whole)
    }

    fn read(path: &Path, part: Part) -> Result<Self> {
        ensure!(
            path.is_dir(),
            "there is no directory {}; correct --dir, or start one with `countersign init`",
            path.display()
        );
        let lock = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        // A file system with no locks is still usable by one command at a time.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            note!("Waiting for another countersign command in {}", path.display());
            lock.lock()?;
        }
        let manifests = Manifests::read(path, part)?;
        require_own_memory(path, &manifests)?;
        Ok(Self {
            path: path.to_owned(),
            manifests,
            memory: Memory::read(&std::path::absolute(path)?, part)?,
            _lock: lock,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn local(&self, installation: &str) -> Local {
        Local::new(&self.memory, installation)
    }

    pub(crate) fn get<K: Object>(&self, name: &str) -> Result<Option<K>> {
        self.manifests.get(name)
    }

    pub(super) fn list<K: Object>(&self) -> Result<Named<K>> {
        let names = self.manifests.names(&K::kind(&()));
        let read =
            |name: &str| Ok(self.get(name)?.map(|object| (name.to_owned(), Arc::new(object))));
        names.map(read).filter_map(Result::transpose).collect()
    }

    /// Decides, and keeps what was decided. A directory that is read-only can still be looked at.
    pub(crate) async fn load(&mut self, fetch: Fetch) -> Result<View> {
        let view = self.preview(fetch).await?;
        for (name, failure) in view.discovery.iter().filter(|(_, found)| !found.is_ready()) {
            note!("warning: Source {name}: {}", failure.message);
        }
        match self.save(&view) {
            Err(error) if files::is_read_only(&error) => {
                note!("warning: what is new here goes unrecorded: {}", explain(&error));
            }
            saved => saved?,
        }
        Ok(view)
    }

    /// Decides, and writes nothing.
    async fn preview(&mut self, fetch: Fetch) -> Result<View> {
        let mut state = self.state()?;
        let discovery = self.discover(&mut state, fetch).await;
        Ok(View::new(state, discovery))
    }

    /// The objects and the history, with nothing discovered.
    pub(crate) fn state(&self) -> Result<ProductState> {
        let objects = Objects {
            products: self.list()?,
            sources: self.list()?,
            capabilities: self.list()?,
            approvals: self.list()?,
            packages: self.list()?,
            installations: self.list()?,
            blocks: self.list()?,
            records: self.memory.records.clone(),
        };
        self.require_one(&objects.products)?;
        let mut state = ProductState::new("", Authority::Directory { user: user() }, objects);
        state.archives = self.memory.archives.clone();
        Ok(state)
    }

    fn require_one(&self, products: &Named<Product>) -> Result<()> {
        let path = self.path.display();
        ensure!(!products.is_empty(), "{path} has no Product; start one with `countersign init`");
        ensure!(
            products.len() == 1,
            "{path} has the Products {}; keep each in a directory of its own",
            some_of(products.keys())
        );
        Ok(())
    }

    pub(super) async fn apply(&mut self, edits: Vec<Edit>) -> Result<ReadinessByKey> {
        let (view, conditions) = self.stage(edits).await?;
        require_effect(&conditions)?;
        self.save(&view)?;
        Ok(conditions)
    }

    /// Makes the edits, whether or not they can take effect yet.
    pub(crate) async fn write(&mut self, edits: Vec<Edit>) -> Result<ReadinessByKey> {
        let (view, conditions) = self.stage(edits).await?;
        self.save(&view)?;
        Ok(conditions)
    }

    async fn stage(&mut self, edits: Vec<Edit>) -> Result<(View, ReadinessByKey)> {
        let evaluated = edits.iter().filter(|edit| edit.is_evaluated());
        let written: Vec<Key> = evaluated.map(|edit| edit.key.clone()).collect();
        edits.into_iter().try_for_each(|edit| self.manifests.edit(edit))?;
        let view = self.preview(Fetch::IfMissing).await?;
        let mut all = view.conditions();
        Ok((view, written.iter().filter_map(|key| all.remove_entry(key)).collect()))
    }

    /// Manifests go first: after an interruption the next command derives the rest from them.
    fn save(&mut self, view: &View) -> Result<()> {
        self.manifests.save()?;
        let entries = view.outcome.ledger.unstored().iter().map(|record| &record.spec.entry);
        for gone in entries.filter(|entry| entry.action == Action::Uninstallation) {
            self.local(&gone.subject).retire()?;
        }
        self.memory.save(view)?;
        for (name, plan) in &view.outcome.installations {
            self.local(name).update_restrictions(&plan.restrictions)?;
        }
        Ok(())
    }
}

/// From the folder above a product, its manifests would be judged without their history, and what
/// was revoked or withdrawn would count again.
fn require_own_memory(path: &Path, manifests: &Manifests) -> Result<()> {
    let has_memory = |folder: &&Path| folder.join(memory::FOLDER).is_dir();
    if !has_memory(&path)
        && let Some(inner) = manifests.folders().into_iter().find(has_memory)
    {
        let (path, inner) = (path.display(), inner.display());
        bail!("{path} is above a product's own directory; use --dir {inner}, or a new directory");
    }
    Ok(())
}

pub(super) fn user() -> String {
    std::env::var("USER").or_else(|_| std::env::var("LOGNAME")).unwrap_or_else(|_| "unknown".into())
}
