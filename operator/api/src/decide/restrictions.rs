//! The levers of an incident: Blocks, and an Installation's `deny`, `maxRisk` and `suspend`.

use std::collections::{BTreeMap, BTreeSet};

use countersign_contract::config::Restrictions;

use super::{Judged, Pass, Publication};
use crate::provenance::ToolProvenance;
use crate::resources::{Installation, InstallationSettings};

type Publications = BTreeMap<String, Publication>;

impl Pass<'_> {
    pub(super) fn judge_blocks(&mut self, packages: &Publications) -> BTreeMap<String, Judged> {
        let mut blocks = BTreeMap::new();
        for (name, block) in &self.state.objects.blocks {
            let mut judged = self.accept(block.as_ref());
            let named = &block.spec.tool;
            if judged.verdict.is_ready() {
                judged.verdict.message = match tools(packages)
                    .any(|t| t.tool == *named || t.capability == *named)
                {
                    true => format!("{named} is blocked at every customer"),
                    false => format!(
                        "{named} is blocked, though no package holds a tool of that name; check its spelling"
                    ),
                };
            }
            blocks.insert(name.clone(), judged);
        }
        blocks
    }

    pub(super) fn blocked_tools(
        &self,
        blocks: &BTreeMap<String, Judged>,
        packages: &Publications,
    ) -> BTreeSet<String> {
        let honoured =
            self.state.objects.blocks.iter().filter(|(name, _)| blocks[*name].decision.is_some());
        tool_names(honoured.map(|(_, block)| block.spec.tool.clone()).collect(), packages)
    }
}

pub(super) fn of(
    installation: &Installation,
    settings: &InstallationSettings,
    blocked: &BTreeSet<String>,
    packages: &Publications,
) -> Restrictions {
    let mut denied = tool_names(settings.deny.iter().cloned().collect(), packages);
    denied.extend(blocked.iter().cloned());
    Restrictions { suspended: installation.spec.suspend, max_risk: settings.max_risk, denied }
}

/// Adds every name under which any package ships the Capabilities that these names mean.
fn tool_names(mut names: BTreeSet<String>, packages: &Publications) -> BTreeSet<String> {
    if !names.is_empty() {
        let meant =
            tools(packages).filter(|t| names.contains(&t.tool) || names.contains(&t.capability));
        let capabilities: BTreeSet<_> = meant.map(|tool| &tool.capability).collect();
        let shipped = tools(packages).filter(|tool| capabilities.contains(&tool.capability));
        names.extend(shipped.map(|tool| tool.tool.clone()));
    }
    names
}

fn tools(packages: &Publications) -> impl Iterator<Item = &ToolProvenance> {
    packages
        .values()
        .flat_map(|package| &package.frozen)
        .flat_map(|frozen| &frozen.provenance.tools)
}
