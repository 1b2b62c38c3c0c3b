//! `select` and `deselect`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use countersign_api::actions::{
    self, ActionError, Candidate, Choice, DeselectEdits, ProductView, SelectEdits,
};
use countersign_api::resources::{Approval, Kind, Reason, some_of};
use countersign_contract::Risk;
use globset::Glob;

use crate::output::{by_risk, count, note, one_line, say};
use crate::signing::Signing;
use crate::workspace::{Connection, WorkspaceFlags};

#[derive(clap::Args, Debug)]
pub(super) struct Select {
    /// Operations, as `countersign operations` lists them, or globs such as 'issue_*'
    #[arg(value_name = "NAME|GLOB", required_unless_present = "risk")]
    patterns: Vec<String>,
    /// Only those of this risk: read, write or destructive
    #[arg(long, value_delimiter = ',', value_parser = super::arguments::as_in_manifest::<Risk>)]
    risk: Vec<Risk>,
    /// Only this Source's
    #[arg(long)]
    source: Option<String>,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

#[derive(clap::Args, Debug)]
pub(super) struct Deselect {
    /// Capabilities, by their own or their tools' names
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

impl Select {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let mut workspace = self.workspace.open(connection).await?;
        let loaded = workspace.load_discovered().await?;
        let author = self.signing.author(&workspace, loaded.product()?).await?;
        loaded.catalogs(self.source.as_deref())?;
        let SelectEdits { edits, created, signed, unchanged, skipped } =
            actions::select(loaded.view(), &author.user, self.choices(loaded.view())?)?;
        for (operation, why) in skipped {
            note!("Skipped {operation}: {}", one_line(&why.message));
        }
        let conditions = workspace.apply(author.sign(edits)?).await?;

        let how_many = count(created.len(), "operation");
        say!("Selected {how_many} ({})", by_risk(created.into_iter().collect()));
        if !signed.is_empty() {
            say!("Signed as they now are: {}", some_of(signed));
        }
        if !unchanged.is_empty() {
            say!("Already selected: {}", some_of(unchanged));
        }
        let waiting = conditions.values().filter(|c| c.is(Reason::AwaitingApproval)).count();
        if waiting > 0 {
            note!("Next, for {waiting} of them: countersign approve --all {}", workspace.flag());
        }
        Ok(())
    }

    /// Each once, in the order of the catalogs, whatever the order of the patterns.
    fn choices<'v>(&self, product: ProductView<'v>) -> Result<Vec<Choice<'v>>> {
        let mut chosen = BTreeMap::new();
        let everything = ["*".to_owned()];
        for pattern in if self.patterns.is_empty() { &everything } else { &self.patterns[..] } {
            let is_named = !is_glob(pattern);
            let mut matches = match is_named {
                true => vec![self.called(product, pattern)?],
                false => self.matching(product, pattern)?,
            };
            matches.retain(|c| self.risk.is_empty() || self.risk.contains(&c.operation.risk));
            ensure!(!matches.is_empty(), "nothing that {pattern} matches has the risk in --risk");
            for candidate in matches {
                let entry = chosen.entry((candidate.source, &candidate.operation.name));
                entry.or_insert(Choice { candidate, is_named }).is_named |= is_named;
            }
        }
        Ok(chosen.into_values().collect())
    }

    fn matching<'v>(&self, product: ProductView<'v>, pattern: &str) -> Result<Vec<Candidate<'v>>> {
        let glob = Glob::new(pattern)?.compile_matcher();
        let mut found = product.candidates(self.source.as_deref());
        found.retain(|candidate| glob.is_match(&candidate.operation.name));
        ensure!(
            !found.is_empty(),
            "no operation matches {pattern}; `countersign operations` lists those that there are"
        );
        Ok(found)
    }

    /// By any name of the operation, or else by that of a Capability which selects it.
    fn called<'v>(&self, product: ProductView<'v>, name: &str) -> Result<Candidate<'v>> {
        let source = self.source.as_deref();
        let found = product.operation(name, source);
        if let Err(ActionError::NotFound(_)) = found {
            if let Some(existing) = product.find_capability(name, source)? {
                let spec = &existing.capability.spec;
                return Ok(product.operation(&spec.operation, Some(&spec.source))?);
            }
            if Path::new(name).exists() {
                bail!(
                    "there is no operation {name}, but a file; put a glob in quotes, as in select '*'"
                )
            }
        }
        Ok(found?)
    }
}

fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{'])
}

impl Deselect {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let mut workspace = self.workspace.open(connection).await?;
        let loaded = workspace.load().await?;
        let (missing, present): (Vec<_>, Vec<_>) =
            self.names.iter().partition(|name| workspace.is_missing(Kind::Capability, name));
        let chosen = present.iter().map(|name| loaded.view().capability(name));
        let chosen: Vec<_> = chosen.collect::<Result<_, _>>()?;
        let DeselectEdits { edits, capabilities, left } =
            actions::deselect(loaded.view(), &chosen, workspace.may_delete::<Approval>().await?);
        workspace.apply(edits).await?;
        say!("Deselected {}", some_of(capabilities.iter().chain(missing)));
        if !left.is_empty() {
            note!("Only an approver can remove {}, with `countersign withdraw`", some_of(left));
        }
        note!(
            "Published versions keep their tools; `countersign block` stops one at every customer"
        );
        Ok(())
    }
}
