use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use countersign_api::decide::{Frozen, contents};
use countersign_api::names::package_name;
use countersign_api::resources::{Action, Package, PackageSpec, Reason, some_of};
use countersign_contract::{Digest, FrozenPackage};
use semver::Version;

use crate::output::{by_risk, count, note, one_line, say};
use crate::signing::{Signing, sign};
use crate::workspace::{Connection, Edit, Place, View};

#[derive(clap::Args, Debug)]
pub(super) struct Publish {
    /// A semantic version such as 1.2.0
    #[arg(id = "semver", value_name = "VERSION", value_parser = version)]
    version: Version,
    /// Publish even though a tool of the version before is missing
    #[arg(long)]
    allow_removals: bool,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    place: Place,
}

impl Publish {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let mut workspace = self.place.open(connection).await?;
        let view = workspace.load_discovered().await?;
        let (product, version) = (view.product()?, self.version.to_string());
        let capabilities = approved_set(&view)?;
        let contents = contents(product, &view.outcome.capabilities, &capabilities)?;
        let digest = Digest::of(&contents);
        require_unused(&view, &version, &digest)?;
        if view.outcome.package(&version).is_some() {
            view.frozen(&version)?;
            say!("{version} is already published with these contents, as {digest}");
            return Ok(());
        }
        self.check_removals(&view, &contents)?;

        let spec = PackageSpec {
            version: version.clone(),
            capabilities,
            digest: Some(digest.clone()),
            ..PackageSpec::default()
        };
        let mut package = Package::new(&package_name(&version), spec);
        package.spec.signature = sign(self.signing.signer(product)?.as_ref(), &package)?;
        workspace.apply(vec![Edit::create(&package)]).await?;
        let tools = count(contents.tools.len(), "tool");
        say!("Published {version}: {tools} ({}), as {digest}", by_risk(contents.risks()));
        note!("Next: countersign install CUSTOMER --package {version} {}", workspace.flag());
        Ok(())
    }

    fn check_removals(&self, view: &View, contents: &FrozenPackage) -> Result<()> {
        let Some((before, frozen)) = self.version_before(view) else { return Ok(()) };
        let tools = frozen.provenance.tools.iter().map(|tool| tool.tool.as_str());
        let removed: BTreeSet<_> = tools.filter(|tool| contents.tool(tool).is_none()).collect();
        ensure!(
            removed.is_empty() || self.allow_removals,
            "{} would lack {} that {before} has: {}; approve them, or pass --allow-removals",
            self.version,
            count(removed.len(), "tool"),
            some_of(&removed)
        );
        removed.iter().for_each(|tool| say!("Removed since {before}: {tool}"));
        Ok(())
    }

    /// The highest below this one, so that a fix to an old line is measured against that line.
    fn version_before<'v>(&self, view: &'v View) -> Option<(Version, &'v Frozen)> {
        let published = view.outcome.packages.values().filter_map(|publication| {
            Some((publication.package.spec.version.parse().ok()?, publication.frozen.as_ref()?))
        });
        published
            .max_by_key(|(version, _): &(Version, _)| (*version < self.version, version.clone()))
    }
}

/// Says what it leaves out, and why.
fn approved_set(view: &View) -> Result<Vec<String>> {
    let mut approved = Vec::new();
    for (name, evaluation) in &view.outcome.capabilities {
        let condition = &evaluation.condition;
        match evaluation.approved {
            None => {
                say!("Left out {name} ({}): {}", condition.reason, one_line(&condition.message))
            }
            Some(_) => approved.push(name.clone()),
        }
        if condition.reason == Reason::WordingAwaitsApproval {
            say!("Kept the approved wording of {name}: its new wording awaits approval");
        }
    }
    ensure!(
        !approved.is_empty(),
        "nothing is approved; use `countersign select` and `countersign approve` first"
    );
    Ok(approved)
}

/// A Package cannot be corrected, so one that would stall is better not created.
fn require_unused(view: &View, version: &str, digest: &Digest) -> Result<()> {
    let publications = view.outcome.ledger.entries().filter(|e| e.action == Action::Publication);
    let mut of_version = publications.filter(|e| e.details.version.as_deref() == Some(version));
    ensure!(
        of_version.all(|entry| entry.details.digest.as_ref() == Some(digest)),
        "{version} was already published with other contents, and a Package never changes; \
         publish another version"
    );
    Ok(())
}

fn version(text: &str) -> Result<Version> {
    let parsed = text.strip_prefix('v').unwrap_or(text).parse();
    parsed.map_err(|_| anyhow!("it is not a semantic version such as 1.2.0"))
}
