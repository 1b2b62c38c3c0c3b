//! Which stamp an admitted object gets.

use std::sync::Arc;

use countersign_api::Objects;
use countersign_api::decision::Decision;
use countersign_api::departure::Departure;
use countersign_api::ledger::Phase;
use countersign_api::names::{STAMP_ANNOTATION, random_token};
use countersign_api::resources::{Applied, Kind, Product};
use countersign_api::seal::Trust;
use countersign_api::stamp::{RENEW, Stamp};
use countersign_cluster as cluster;
use kube::ResourceExt;
use serde_json::json;

use super::access::{Grants, Right};
use super::{Refusal, Request};

/// With its suffix, a generated name fits the 63 characters of a Service's.
const MAX_NAME_STEM: usize = 57;

impl Request<'_> {
    /// Returns whether the object is a validly sealed re-creation, which keeps its stamp.
    pub(super) async fn stamp_creation<K: Applied>(&self, new: &mut K) -> Result<bool, Refusal> {
        // The API server generates a name only after admission, too late to be sealed.
        if let (None, Some(stem)) = (&new.meta().name, &new.meta().generate_name) {
            let stem = &stem[..stem.floor_char_boundary(MAX_NAME_STEM)];
            new.meta_mut().name = Some(format!("{stem}{}", &random_token()[..6]));
        }
        let is_recreated = match self.trust_in(new).await? {
            Some(trust) => self.keeps_its_stamp(new, &trust).await?,
            None => false,
        };
        if !is_recreated {
            self.stamp(new, &self.fresh_stamp());
        }
        Ok(is_recreated)
    }

    pub(super) async fn stamp_change<K: Applied>(
        &self,
        new: &mut K,
        old: &K,
    ) -> Result<(), Refusal> {
        let mut stamp = self.fresh_stamp();
        if let Some(before) = self.trust_in(old).await?.and_then(|trust| Stamp::of(old, &trust)) {
            stamp.created = before.created;
            let pinned = |object: &K| object.canonical_spec().get("fingerprint").cloned();
            if pinned(new).is_none() || pinned(new) == pinned(old) {
                stamp.pinned = before.pinned;
            }
        }
        self.stamp(new, &stamp);
        Ok(())
    }

    /// Touching an object is not deciding on it, so even a missing stamp stays missing.
    pub(super) async fn carry_stamp<K: Applied + Grants>(
        &self,
        new: &mut K,
        old: &K,
    ) -> Result<(), Refusal> {
        let asked = new.annotations_mut().remove(STAMP_ANNOTATION);
        if asked.as_deref() == Some(RENEW) && self.trust_in(old).await?.is_none() {
            self.check_access(new, None).await?;
            self.stamp(new, &self.fresh_stamp());
        } else if let Some(stamp) = old.annotations().get(STAMP_ANNOTATION) {
            new.annotations_mut().insert(STAMP_ANNOTATION.to_owned(), stamp.clone());
        }
        Ok(())
    }

    fn fresh_stamp(&self) -> Stamp {
        Stamp::new(self.username(), self.user.groups.clone().unwrap_or_default(), self.now)
    }

    /// A dry run decides nothing, and its output ends up in pull requests, so it gets no seal.
    fn stamp<K: Applied>(&self, object: &mut K, stamp: &Stamp) {
        let annotation = if self.dry_run {
            json!(stamp).to_string()
        } else {
            stamp.sealed(self.namespace, object, &self.context.sealer)
        };
        object.annotations_mut().insert(STAMP_ANNOTATION.to_owned(), annotation);
    }

    /// The trust under which the object's stamp is valid, if it is.
    async fn trust_in<K: Applied>(&self, object: &K) -> Result<Option<Trust>, Refusal> {
        if !object.annotations().contains_key(STAMP_ANNOTATION) {
            return Ok(None);
        }
        let key = self.context.sealer.public_key();
        let valid_under = |product: Option<&Product>| {
            let trust = Trust::history(self.namespace, key, product);
            Stamp::of(object, &trust).map(|_| trust)
        };
        let own = valid_under(None);
        if own.is_some() || K::KIND == Kind::Product {
            return Ok(own);
        }
        // Past the cache: a restore adds the key a moment before it creates the objects.
        let products = cluster::list(&self.context.client, self.namespace, None).await?;
        let objects = Objects { products, ..Objects::default() };
        Ok(valid_under(objects.product().map(Arc::as_ref)))
    }

    /// Only whoever may restore the history can create an object in somebody else's name.
    async fn keeps_its_stamp<K: Applied>(&self, object: &K, trust: &Trust) -> kube::Result<bool> {
        let was_deleted = || self.was_deleted(object, trust);
        let is_restoring = self.holds(&Right::CreateAuditRecords).await?;
        Ok(match K::KIND {
            // One that has ended stays so, whoever brings it back.
            Kind::Capability | Kind::Approval => is_restoring || was_deleted(),
            Kind::Package => is_restoring,
            // One that was deleted comes back as a new one, and inherits nothing.
            Kind::Product | Kind::Source | Kind::Installation | Kind::Block => {
                is_restoring && !was_deleted()
            }
        })
    }

    fn was_deleted<K: Applied>(&self, object: &K, trust: &Trust) -> bool {
        let origin =
            |object: &K| Decision::stamped(self.namespace, object, trust).ok().map(|d| d.origin);
        let Some(own) = origin(object) else { return true };
        self.context.cache.read(self.namespace, |view| {
            let mut entries = view.objects.records.values().map(|record| &record.spec.entry);
            let notes = view.stored.values().filter_map(|note| Departure::from_note(note, trust));
            let mut deleted = notes
                .filter(|note| note.deleted_by.is_some())
                .filter_map(|note| note.object::<K>());
            entries.any(|entry| entry.origin == own && entry.action.phase() == Phase::Ended)
                || deleted.any(|object| origin(&object).as_ref() == Some(&own))
        })
    }
}
