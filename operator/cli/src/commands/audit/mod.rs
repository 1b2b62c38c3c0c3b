//! `audit`: the history, filtered.

mod render;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use countersign_api::Objects;
use countersign_api::ledger::Ledger;
use countersign_api::resources::{Action, AuditRecord, Entry, Kind, Product, some_of};
use countersign_api::seal::Trust;
use countersign_cluster as cluster;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use render::readable;

use crate::output::{count, note, print_bytes, print_json_line, print_yaml};
use crate::workspace::{Cluster, Connection, Directory, Fetch, Workspace, WorkspaceFlags};

#[derive(clap::Args, Debug)]
pub(super) struct Audit {
    /// Only about this Capability, or this tool
    #[arg(long, value_name = "NAME")]
    capability: Option<String>,
    /// Only about this Installation
    #[arg(long, value_name = "NAME", alias = "installation")]
    customer: Option<String>,
    /// Only what this user, signer or pipeline decided or applied
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only these actions, such as approval,revocation
    #[arg(long, value_delimiter = ',', value_parser = super::arguments::as_in_manifest::<Action>)]
    action: Vec<Action>,
    /// Only from this time on: 2027-01-31, 2027-01-31T09:00:00Z, or how long ago, such as 24h
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// An operator's public key whose seals count, for when the Product is gone
    #[arg(long)]
    key: Vec<String>,
    /// How to print the records; json is one record a line
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default)]
enum Format {
    #[default]
    Table,
    #[value(alias = "jsonl")]
    Json,
    Yaml,
    Csv,
}

impl Audit {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let (history, product) = match self.workspace.open(connection).await? {
            Workspace::Cluster(cluster) => self.sealed_history(&cluster).await?,
            Workspace::Directory(mut directory) => stored_history(&mut directory).await?,
        };
        let names = self.capability.as_deref().map(|name| names_of(name, &history));
        let is_wanted = |entry: &&Entry| self.admits(entry, names.as_ref());
        let mut entries: Vec<_> = history.entries().filter(is_wanted).collect();
        entries.sort_by_key(|entry| entry.time);
        if entries.is_empty() {
            note!("No record matches");
        }
        match self.output {
            Format::Table => render::table(&entries, &history, product.as_deref()).print(),
            Format::Json => {
                entries.iter().try_for_each(|entry| print_json_line(&readable(entry)))?
            }
            Format::Yaml => print_yaml(&Vec::from_iter(entries.into_iter().map(readable)))?,
            Format::Csv => print_bytes(&render::csv(&entries, &history)?),
        }
        Ok(())
    }

    async fn sealed_history(&self, cluster: &Cluster) -> Result<(Ledger, Option<Arc<Product>>)> {
        // The Product and the records alone, since all else may be gone.
        let products = cluster.list::<Product>(None).await?;
        let mut objects = Objects { products, ..Objects::default() };
        let keep = |record| {
            objects.insert_stored(&serde_json::to_value(record)?);
            Ok(())
        };
        cluster.each_stored::<AuditRecord>(None, keep).await?;
        warn_of_unreadable(
            objects.unreadable("AuditRecord").map(|(name, _)| name.clone()).collect(),
        );
        let product = objects.product().map(Arc::as_ref);
        let operator_key = product.and_then(|p| p.status.as_ref()?.operator_key.as_ref());
        let mut keys: BTreeSet<_> = self.key.iter().chain(operator_key).collect();
        if keys.is_empty() {
            keys = sole_key(&objects, &cluster.namespace)?;
        }
        let trusts: Vec<_> =
            keys.iter().map(|key| Trust::history(&cluster.namespace, key, product)).collect();
        let is_sealed =
            |record: &Arc<AuditRecord>| trusts.iter().any(|trust| record.is_sealed(trust));
        let (sealed, others): (Vec<_>, Vec<_>) =
            objects.records.values().cloned().partition(is_sealed);
        if !others.is_empty() {
            note!("warning: left out {} that no trusted key sealed", count(others.len(), "record"));
        }
        Ok((Ledger::new(sealed, Default::default()), objects.product().cloned()))
    }

    fn admits(&self, entry: &Entry, capability: Option<&BTreeSet<&str>>) -> bool {
        let Entry { kind, subject, actor, time, action, .. } = entry;
        let is_about_tool = matches!(kind, Kind::Capability | Kind::Approval | Kind::Block);
        capability.is_none_or(|names| is_about_tool && names.contains(subject.as_str()))
            && self
                .customer
                .as_ref()
                .is_none_or(|name| *kind == Kind::Installation && subject == name)
            && self
                .actor
                .as_ref()
                .is_none_or(|name| actor.name == *name || actor.applier.as_ref() == Some(name))
            && (self.action.is_empty() || self.action.contains(action))
            && self.since.is_none_or(|since| *time >= since)
            && self.until.is_none_or(|until| *time < until)
    }
}

/// Only what is on record: a manifest that is missing has not been deleted yet.
async fn stored_history(directory: &mut Directory) -> Result<(Ledger, Option<Arc<Product>>)> {
    let product = match directory.records().1 {
        [] => directory.load(Fetch::IfMissing).await?.outcome.product.ok(),
        files => {
            warn_of_unreadable(files.iter().map(|file| file.display().to_string()).collect());
            None
        }
    };
    let records = directory.records().0.values().cloned().collect();
    Ok((Ledger::new(records, Default::default()), product))
}

fn warn_of_unreadable(names: Vec<String>) {
    if !names.is_empty() {
        note!(
            "warning: left out {} that this release cannot read: {}",
            count(names.len(), "record"),
            some_of(names)
        );
    }
}

/// With no Product to vouch for a key, the records may only agree on one.
fn sole_key<'o>(objects: &'o Objects, namespace: &str) -> Result<BTreeSet<&'o String>> {
    ensure!(!objects.records.is_empty(), cluster::Error::FindProduct(namespace.to_owned()));
    let keys = objects.records.values().filter_map(|record| {
        let key = &record.spec.seal.as_ref()?.key;
        record.is_sealed(&Trust::history(namespace, key, None)).then_some(key)
    });
    let keys: BTreeSet<_> = keys.collect();
    let (listed, source) = (some_of(&keys), "another Product's status.operatorKey");
    ensure!(
        keys.len() < 2,
        "no Product says which of these keys to trust: {listed}; name each with --key, as {source} gives it"
    );
    note!(
        "warning: there is no Product; check that {listed}, which sealed these records, is {source}"
    );
    Ok(keys)
}

/// A Capability and its tool are one thing under two names.
fn names_of<'h>(name: &'h str, history: &'h Ledger) -> BTreeSet<&'h str> {
    let pairs = history.entries().filter_map(|entry| {
        Some([entry.subject.as_str(), entry.details.approved.as_ref()?.tool.as_str()])
    });
    pairs.filter(|pair| pair.contains(&name)).flatten().chain([name]).collect()
}

fn moment(text: &str) -> Result<Timestamp> {
    // A `Date` would also parse from a time that lacks its zone, and drop the hour.
    let date = text.parse::<Date>().ok().filter(|_| text.len() == "2027-01-31".len());
    let midnight = || Some(date?.to_zoned(TimeZone::UTC).ok()?.timestamp());
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let parsed = text.parse().ok().or_else(midnight).or_else(ago);
    parsed.ok_or_else(|| {
        anyhow!("expected 2027-01-31, 2027-01-31T09:00:00Z, or a duration such as 24h")
    })
}
