use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use countersign_api::ledger::Phase;
use countersign_api::names::{INSTALLATION_LABEL, PAUSED_ANNOTATION, STAMP_ANNOTATION};
use countersign_api::resources::{
    Applied, AuditRecord, Kind, Product, Purpose, TrustedKey, some_of,
};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Contents, encryption};
use crate::files;
use crate::output::{count, note, say};
use crate::workspace::{Cluster, Connection, Edit, Key, Object, Timeout};

#[derive(clap::Args, Debug)]
pub(in crate::commands) struct Restore {
    /// What `countersign backup` wrote, or - for standard input
    file: PathBuf,
    /// The age key that it is encrypted to; without one, a passphrase is asked for
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// In a product that still exists, also bring back what was deleted after the backup
    #[arg(long)]
    undelete: bool,
    #[command(flatten)]
    patience: Timeout,
}

impl Restore {
    pub(in crate::commands) async fn run(self, connection: &Connection) -> Result<()> {
        let contents = encryption::open(&files::read_input(&self.file)?, self.identity.as_deref());
        let mut contents = contents.with_context(|| self.file.display().to_string())?;
        let namespace = &contents.namespace.clone();
        ensure!(
            connection.namespace.as_ref().is_none_or(|asked| asked == namespace),
            "this is a backup of namespace {namespace}, and its seals hold in no other; leave -n out, \
             or move a version with `countersign export`"
        );
        let mut cluster = connection.open(self.patience).await?;
        cluster.namespace.clone_from(namespace);

        let restored = contents.to_string();
        let deleted = match self.undelete {
            true => BTreeSet::new(),
            false => leave_out_deleted(&cluster, &mut contents).await?,
        };
        pause(&cluster, &contents).await?;
        let kept = fill(&cluster, &contents).await.context(
            "the restore is not finished, and the product stays paused until it is run again",
        )?;
        let resume = json!({"metadata": {"annotations": {PAUSED_ANNOTATION: null}}});
        cluster.apply(vec![Edit::patch::<Product>(&contents.product.name_any(), resume)]).await?;

        say!("Restored {restored}");
        if !deleted.is_empty() {
            say!(
                "Left out what was deleted since, unless you pass --undelete: {}",
                some_of(deleted)
            );
        }
        if kept > 0 {
            say!("Left {} that the namespace already had", count(kept, "object"));
        }
        for name in contents.secrets_of_people() {
            if cluster.get::<Secret>(&name).await?.is_none() {
                note!(
                    "warning: Secret {name} is missing; a backup holds no Secret of your own, so create it again"
                );
            }
        }
        note!("If the Product is in Git, copy its spec.trustedKeys there before the next sync");
        note!("Next: countersign status -n {namespace}");
        Ok(())
    }
}

/// A restore into a living product must not give a former customer their access back. Returns what
/// it took out of `contents`.
async fn leave_out_deleted(cluster: &Cluster, contents: &mut Contents) -> Result<BTreeSet<String>> {
    let mut left_out = BTreeSet::new();
    let mut records = cluster.list::<AuditRecord>(None).await?;
    for known in &contents.records {
        records.remove(&known.name_any());
    }
    let endings = records.values().map(|record| &record.spec.entry);
    let endings = endings.filter(|entry| entry.action.phase() == Phase::Ended);
    let deleted: Deleted = endings.map(|entry| (entry.kind, entry.object.clone())).collect();
    // Then all of it was deleted, and all of it is wanted back.
    if deleted.contains(&(Kind::Product, contents.product.name_any())) {
        return Ok(left_out);
    }
    left_out.extend(take_deleted(&mut contents.sources, &deleted));
    left_out.extend(take_deleted(&mut contents.capabilities, &deleted));
    left_out.extend(take_deleted(&mut contents.approvals, &deleted));
    left_out.extend(take_deleted(&mut contents.packages, &deleted));
    left_out.extend(take_deleted(&mut contents.blocks, &deleted));
    left_out.extend(take_deleted(&mut contents.installations, &deleted));
    contents.secrets.retain(|secret| {
        let customer = secret.labels().get(INSTALLATION_LABEL).cloned();
        customer.is_none_or(|customer| !deleted.contains(&(Kind::Installation, customer)))
    });
    Ok(left_out)
}

type Deleted = HashSet<(Kind, String)>;

fn take_deleted<K: Applied + Object>(objects: &mut Vec<K>, deleted: &Deleted) -> Vec<String> {
    let taken = objects.extract_if(.., |object| deleted.contains(&(K::KIND, object.name_any())));
    taken.map(|object| Key::of::<K>(&object.name_any()).to_string()).collect()
}

/// Leaves a Product that trusts the old seals, and that the operator does not act on: with half of
/// the history, it would decide anew what is already decided.
async fn pause(cluster: &Cluster, contents: &Contents) -> Result<()> {
    let name = contents.product.name_any();
    let present = cluster.list::<Product>(None).await?;
    if let Some(other) = present.keys().find(|other| **other != name) {
        bail!(
            "namespace {} holds another Product, {other}; restore into an empty one",
            cluster.namespace
        );
    }
    let own = present.get(&name).map(AsRef::as_ref);
    let mut product = own.unwrap_or(&contents.product).clone();
    // Those that the backed-up Product trusted sealed its still older records.
    for key in
        contents.product.keys_trusted_for(Purpose::History).chain([contents.operator_key.as_str()])
    {
        if !product.keys_trusted_for(Purpose::History).any(|trusted| trusted == key) {
            product
                .spec
                .trusted_keys
                .push(TrustedKey { key: key.to_owned(), purposes: vec![Purpose::History] });
        }
    }
    let edit = if own.is_some() {
        let (paused, keys) = (json!({PAUSED_ANNOTATION: "restore"}), &product.spec.trusted_keys);
        Edit::patch::<Product>(
            &name,
            json!({"metadata": {"annotations": paused}, "spec": {"trustedKeys": keys}}),
        )
    } else {
        create_namespace(cluster).await?;
        product.annotations_mut().remove(STAMP_ANNOTATION);
        product.annotations_mut().insert(PAUSED_ANNOTATION.to_owned(), "restore".to_owned());
        Edit::create(&product)
    };
    cluster.write(&[edit]).await
}

async fn create_namespace(cluster: &Cluster) -> Result<()> {
    let metadata = ObjectMeta { name: Some(cluster.namespace.clone()), ..ObjectMeta::default() };
    let namespace = Namespace { metadata, ..Namespace::default() };
    match Api::all(cluster.client.clone()).create(&PostParams::default(), &namespace).await {
        // Its administrator may have no right to make one. If it is missing, the next write says so.
        Err(kube::Error::Api(status)) if status.is_already_exists() || status.is_forbidden() => {
            Ok(())
        }
        created => created.map(drop).context("cannot create the namespace"),
    }
}

/// Creates what is missing, and returns how many objects were not.
async fn fill(cluster: &Cluster, contents: &Contents) -> Result<usize> {
    let kinds = [
        missing(cluster, &contents.records).await?,
        missing(cluster, &contents.config_maps).await?,
        missing(cluster, &contents.secrets).await?,
        missing(cluster, &contents.sources).await?,
        missing(cluster, &contents.capabilities).await?,
        missing(cluster, &contents.approvals).await?,
        missing(cluster, &contents.packages).await?,
        missing(cluster, &contents.blocks).await?,
        missing(cluster, &contents.installations).await?,
    ];
    let (edits, kept): (Vec<_>, Vec<_>) = kinds.into_iter().unzip();
    cluster.write(&Vec::from_iter(edits.into_iter().flatten())).await?;
    Ok(kept.into_iter().sum())
}

async fn missing<K: Object>(cluster: &Cluster, objects: &[K]) -> Result<(Vec<Edit>, usize)> {
    let present = cluster.list::<K>(None).await?;
    let missing = objects.iter().filter(|object| !present.contains_key(&object.name_any()));
    let edits: Vec<_> = missing.map(Edit::create).collect();
    let kept = objects.len() - edits.len();
    Ok((edits, kept))
}
