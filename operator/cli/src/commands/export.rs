use anyhow::{Result, bail};
use countersign_api::bundle::Bundle;

use crate::files::Access;
use crate::output::{Destination, note};
use crate::workspace::{Connection, WaitFlags};

#[derive(clap::Args, Debug)]
pub(super) struct Export {
    /// The version, or the Package's name
    #[arg(value_name = "VERSION")]
    package: String,
    #[command(flatten)]
    destination: Destination,
}

impl Export {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        self.destination.check()?;
        let loaded = connection.open(WaitFlags::default()).await?.load().await?;
        let (publication, frozen) = loaded.view().frozen(&self.package)?;
        let version = &publication.package.spec.version;
        let Some(seal) = &frozen.record.spec.seal else {
            bail!(
                "the operator has not frozen {version} yet; check that it is running, and try again"
            );
        };
        let bundle = Bundle::export(&loaded.state.namespace, frozen, &loaded.outcome.archives)?;
        self.destination.write(&bundle.to_bytes(), Access::Shared)?;
        note!("Exported {version}, {}", frozen.digest);
        note!(
            "A Product freezes from it with spec.trustedKeys: [{{key: {}, for: [bundles]}}]",
            seal.key
        );
        Ok(())
    }
}
