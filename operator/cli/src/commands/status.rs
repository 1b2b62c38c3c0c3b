use anyhow::{Result, ensure};
use countersign_api::actions::{Key, changes_to_approve};
use countersign_api::resources::{Reason, some_of};
use countersign_contract::changes::Change;
use countersign_contract::{Digest, Risk};
use kube::ResourceExt;
use serde::Serialize;

use crate::output::contract::say_improvements;
use crate::output::{Output, Table, by_risk, count, one_line, say, say_changes};
use crate::workspace::{Connection, LoadedProduct, Readiness, WorkspaceFlags};

#[derive(clap::Args, Debug)]
pub(super) struct Status {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

#[derive(Default, Serialize)]
struct Report<'v> {
    product: String,
    products: Vec<Row<'v>>,
    sources: Vec<Row<'v>>,
    capabilities: Vec<Row<'v>>,
    approvals: Vec<Row<'v>>,
    packages: Vec<Row<'v>>,
    installations: Vec<Row<'v>>,
    blocks: Vec<Row<'v>>,
}

#[derive(Serialize)]
struct Row<'v> {
    name: String,
    ready: bool,
    reason: String,
    message: String,
    #[serde(flatten)]
    details: Details<'v>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details<'v> {
    Capability {
        tool: Option<&'v str>,
        risk: Option<Risk>,
        fingerprint: Option<&'v Digest>,
        changes: &'v [Change],
    },
    Package {
        version: &'v str,
        digest: Option<&'v Digest>,
    },
    Installation {
        package: &'v str,
        endpoint: Option<&'v str>,
    },
    None {},
}

impl Status {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let loaded = self.workspace.open(connection).await?.load_discovered().await?;
        let report = Report::of(&loaded)?;
        self.output.print(&report, || {
            say_overview(&loaded, &report);
            say_capabilities(&report);
            say_improvements(loaded.outcome.capabilities.values());
        })?;
        let taken = some_of(loaded.taken_versions());
        ensure!(
            taken.is_empty(),
            "version {taken} has been published twice ({}); delete its Package, and publish another version",
            Reason::VersionTaken
        );
        Ok(())
    }
}

impl<'v> Report<'v> {
    fn of(loaded: &'v LoadedProduct) -> Result<Self> {
        let outcome = &loaded.outcome;
        let mut report = Self { product: loaded.product()?.name_any(), ..Self::default() };
        for (Key { kind, name }, condition) in loaded.conditions() {
            let (rows, details) = match kind.as_str() {
                "Product" => (&mut report.products, Details::None {}),
                "Source" => (&mut report.sources, Details::None {}),
                "Approval" => (&mut report.approvals, Details::None {}),
                "Block" => (&mut report.blocks, Details::None {}),
                "Capability" => {
                    let evaluation = &outcome.capabilities[&name];
                    let current = evaluation.current.as_deref();
                    let details = Details::Capability {
                        tool: current.map(|current| current.snapshot.name.as_str()),
                        risk: current.map(|current| current.snapshot.risk),
                        fingerprint: current.map(|current| &current.fingerprint),
                        changes: changes_to_approve(evaluation),
                    };
                    (&mut report.capabilities, details)
                }
                "Package" => {
                    let publication = &outcome.packages[&name];
                    let digest = publication.frozen.as_ref().map(|frozen| &frozen.digest);
                    let version = &publication.package.spec.version;
                    (&mut report.packages, Details::Package { version, digest })
                }
                "Installation" => {
                    let installation = &outcome.installations[&name].installation;
                    let endpoint = installation.status.as_ref().and_then(|s| s.endpoint.as_deref());
                    let package = &installation.spec.package;
                    (&mut report.installations, Details::Installation { package, endpoint })
                }
                _ => continue,
            };
            let ready = condition.is_ready();
            let Readiness { reason, message, .. } = condition;
            rows.push(Row { name, ready, reason, message, details });
        }
        Ok(report)
    }
}

fn say_overview(loaded: &LoadedProduct, report: &Report) {
    let approved = loaded.outcome.capabilities.values().filter(|s| s.approved.is_some());
    let risks = approved.clone().filter_map(|s| Some(s.current.as_ref()?.snapshot.risk));
    say!(
        "Product {}: {} of {} approved ({})\n",
        report.product,
        approved.count(),
        count(report.capabilities.len(), "capability"),
        by_risk(risks.collect())
    );
    let mut table = Table::new(["KIND", "NAME", "STATUS", "MESSAGE"]);
    for row in report.products.iter().filter(|row| !row.ready) {
        table.row(["Product", &row.name, &row.reason, &row.message]);
    }
    for (kind, rows) in [
        ("Source", &report.sources),
        ("Package", &report.packages),
        ("Installation", &report.installations),
        ("Block", &report.blocks),
    ] {
        rows.iter().for_each(|row| table.row([kind, &row.name, &row.reason, &row.message]));
    }
    table.print();
    for (name, plan) in &loaded.outcome.installations {
        if let Some(runtime) = plan.runtime.as_ref().filter(|runtime| !runtime.outdated.is_empty())
        {
            let tools = some_of(runtime.outdated.iter());
            say!("\n{name} is served tools whose operations have since changed or gone: {tools}");
        }
    }
}

/// Those that need somebody.
fn say_capabilities(report: &Report) {
    let settled = [Reason::Approved, Reason::ImprovementAwaitsApproval].map(|it| it.to_string());
    let mut waiting =
        report.capabilities.iter().filter(|row| !settled.contains(&row.reason)).peekable();
    if waiting.peek().is_some() {
        say!();
    }
    for Row { name, reason, message, details, .. } in waiting {
        let Details::Capability { risk, changes, .. } = details else { continue };
        let risk = risk.map(|risk| format!("{risk}, ")).unwrap_or_default();
        say!("{name} ({risk}{reason}): {}", one_line(message));
        say_changes(changes);
    }
}
