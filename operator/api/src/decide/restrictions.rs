//! The levers of an incident: Blocks, and an Installation's `deny`, `maxRisk` and `suspend`.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use countersign_contract::config::Restrictions;

use super::{Evaluation, Pass, Publication};
use crate::resources::{Installation, InstallationSettings};

/// Turns the names that people give into the names that packages ship.
pub(super) struct Restrictor<'a> {
    packages: &'a BTreeMap<String, Publication>,
    /// Most products deny nothing, and never build it.
    index: OnceCell<Index<'a>>,
    blocked: BTreeSet<String>,
}

#[derive(Default)]
struct Index<'a> {
    /// By a tool's name, and by a Capability's own.
    capabilities: HashMap<&'a str, HashSet<&'a str>>,
    /// By Capability.
    tools: HashMap<&'a str, HashSet<&'a str>>,
}

impl Pass<'_> {
    pub(super) fn judge_blocks(
        &mut self,
        restrictor: &mut Restrictor,
    ) -> BTreeMap<String, Evaluation> {
        let mut blocks = BTreeMap::new();
        for (name, block) in &self.state.objects.blocks {
            let mut evaluated = self.accept(block.as_ref());
            if evaluated.condition.is_ready() {
                evaluated.condition.message = restrictor.block(&block.spec.tool);
            }
            blocks.insert(name.clone(), evaluated);
        }
        blocks
    }
}

impl<'a> Restrictor<'a> {
    pub(super) fn new(packages: &'a BTreeMap<String, Publication>) -> Self {
        Self { packages, index: OnceCell::new(), blocked: BTreeSet::new() }
    }

    pub(super) fn restrictions(
        &self,
        installation: &Installation,
        settings: &InstallationSettings,
    ) -> Restrictions {
        let mut denied = self.blocked.clone();
        for name in &settings.deny {
            denied.insert(name.clone());
            denied.extend(self.shipped_names(name));
        }
        Restrictions { suspended: installation.spec.suspend, max_risk: settings.max_risk, denied }
    }

    /// Returns what the Block's status should say.
    fn block(&mut self, name: &str) -> String {
        let shipped = self.shipped_names(name);
        let message = if shipped.is_empty() {
            format!(
                "{name} is blocked, though no package holds a tool of that name; check its spelling"
            )
        } else {
            format!("{name} is blocked at every customer")
        };
        self.blocked.insert(name.to_owned());
        self.blocked.extend(shipped);
        message
    }

    /// Every name under which any package ships the Capabilities that this name means.
    fn shipped_names(&self, name: &str) -> Vec<String> {
        let index = self.index.get_or_init(|| Index::of(self.packages));
        let meant = index.capabilities.get(name).into_iter().flatten();
        meant.flat_map(|capability| &index.tools[capability]).map(|&tool| tool.to_owned()).collect()
    }
}

impl<'a> Index<'a> {
    fn of(packages: &'a BTreeMap<String, Publication>) -> Self {
        let mut index = Self::default();
        let frozen = packages.values().flat_map(|package| &package.frozen);
        for shipped in frozen.flat_map(|frozen| &frozen.provenance.tools) {
            let (tool, capability) = (shipped.tool.as_str(), shipped.capability.as_str());
            index.tools.entry(capability).or_default().insert(tool);
            for name in [tool, capability] {
                index.capabilities.entry(name).or_default().insert(capability);
            }
        }
        index
    }
}
