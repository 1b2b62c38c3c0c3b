use anyhow::Result;
use countersign_contract::changes::{CatalogDiff, Changed};
use countersign_discovery::Options;

use crate::description::Address;
use crate::output::{Output, say, say_changes};

#[derive(clap::Args, Debug)]
pub(super) struct Diff {
    /// The earlier description: a file or a URL
    old: Address,
    /// The later one
    new: Address,
    #[command(flatten)]
    output: Output,
}

impl Diff {
    /// Whether an operation was changed or removed.
    pub(super) async fn run(self) -> Result<bool> {
        let options = Options::default();
        let (old, new) = (self.old.discover(&options).await?, self.new.discover(&options).await?);
        let diff = CatalogDiff::between(&old, &new);
        let CatalogDiff { added, removed, reworded, changed } = &diff;
        self.output.print(&diff, || {
            for (label, names) in [("added", added), ("reworded", reworded), ("removed", removed)] {
                names.iter().for_each(|name| say!("{label:<8} {name}"));
            }
            for Changed { name, changes } in changed {
                say!("{:<8} {name}", "changed");
                say_changes(changes);
            }
            let [added, reworded, removed] = [added, reworded, removed].map(Vec::len);
            say!(
                "{added} added, {reworded} reworded, {removed} removed, {} changed",
                changed.len()
            );
        })?;
        Ok(!removed.is_empty() || !changed.is_empty())
    }
}
