//! `block` and `unblock`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use countersign_api::names::capability_name;
use countersign_api::resources::{Block, BlockSpec, some_of};
use countersign_contract::Digest;

use crate::output::{note, say};
use crate::workspace::{Connection, Edit, Place, View, Workspace};

#[derive(clap::Args, Debug)]
pub(super) struct BlockTool {
    /// The tool's name, or its Capability's
    name: String,
    /// Why, for the history
    #[arg(long)]
    reason: String,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args, Debug)]
pub(super) struct Unblock {
    /// The tool's name, its Capability's or the Block's
    name: String,
    #[command(flatten)]
    place: Place,
}

impl BlockTool {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let mut workspace = self.place.open(connection).await?;
        let view = workspace.load().await?;
        let aliases = aliases(&view, &self.name);
        // In an incident, a typing error must not look like success.
        ensure!(
            !aliases.is_empty(),
            "no Package or Capability has a tool named {}; check its spelling",
            self.name
        );
        let tool = match view.capability(&self.name) {
            Ok(evaluation) if !aliases.contains(&self.name) => evaluation.name(),
            _ => self.name,
        };
        let blocks = &view.state.objects.blocks;
        let is_in_force = |name: &String| view.outcome.blocks[name].condition.is_ready();
        if let Some((name, _)) = blocks.iter().find(|(n, b)| b.spec.tool == tool && is_in_force(n))
        {
            say!("{tool} is already blocked, by Block {name}");
            return Ok(());
        }
        let mut name = capability_name(&tool);
        if name.is_empty() || blocks.contains_key(&name) {
            name = capability_name(&format!("{name}-{}", Digest::of(&tool).short(8)));
        }
        let block = Block::new(
            &name,
            BlockSpec { tool: tool.clone(), reason: self.reason, unknown: Default::default() },
        );
        workspace.apply(vec![Edit::create(&block)]).await?;
        say!("Blocked {tool} at every customer");
        if let Workspace::Directory(_) = workspace {
            note!("A cluster blocks it once this directory is applied there");
        }
        Ok(())
    }
}

impl Unblock {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let mut workspace = self.place.open(connection).await?;
        let view = workspace.load().await?;
        let mut aliases = aliases(&view, &self.name);
        aliases.insert(self.name.clone());
        let blocks = &view.state.objects.blocks;
        let lifted =
            blocks.iter().filter(|(n, b)| **n == self.name || aliases.contains(&b.spec.tool));
        let edits: Vec<_> = lifted.map(|(name, _)| Edit::delete::<Block>(name)).collect();
        ensure!(!blocks.is_empty(), "{} is not blocked, and neither is anything else", self.name);
        ensure!(
            !edits.is_empty(),
            "{} is not blocked; these are: {}",
            self.name,
            some_of(blocks.values().map(|block| &block.spec.tool))
        );
        workspace.apply(edits).await?;
        say!("Unblocked {}", self.name);
        Ok(())
    }
}

/// Every name by which a Block can mean this tool, in any Package or in the next.
fn aliases(view: &View, name: &str) -> BTreeSet<String> {
    let selected = view.capability(name).ok();
    let capability = selected.map(|evaluation| evaluation.name());
    let packages = view.outcome.packages.values().flat_map(|package| &package.frozen);
    let shipped = packages.flat_map(|frozen| &frozen.provenance.tools).filter(|tool| {
        tool.tool == name
            || tool.capability == name
            || Some(&tool.capability) == capability.as_ref()
    });
    let mut aliases: BTreeSet<_> =
        shipped.flat_map(|tool| [tool.tool.clone(), tool.capability.clone()]).collect();
    aliases.extend(selected.and_then(|s| Some(s.current.as_ref()?.snapshot.name.clone())));
    aliases.extend(capability);
    aliases
}
