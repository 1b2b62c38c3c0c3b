//! A reference to an object that is not there yet earns a warning, never a refusal: GitOps dry-runs a whole directory,
//! so one refusal would hold back the object that cures it.

use countersign_api::Objects;
use countersign_api::resources::{
    Approval, Block, Capability, Installation, Package, Product, Source, some_of,
};
use kube::{Api, ResourceExt};

use super::request::{Denial, Request};

pub(super) trait References: Sync {
    fn waits_for(&self, _: &Objects) -> Option<String> {
        None
    }

    fn check_conflict(&self, _: &Request) -> impl Future<Output = Result<(), Denial>> + Send {
        async { Ok(()) }
    }
}

fn absent(kind: &str, name: &str, is_there: bool) -> Option<String> {
    (!is_there).then(|| format!("there is no {kind} {name} yet; this waits for it"))
}

impl References for Source {}

impl References for Block {}

impl References for Product {
    fn waits_for(&self, objects: &Objects) -> Option<String> {
        let ruler = objects
            .product()
            .map(|ruler| ruler.name_any())
            .filter(|name| *name != self.name_any())?;
        Some(format!(
            "Product {ruler} already rules this namespace; this one has no effect until that is deleted"
        ))
    }
}

impl References for Capability {
    fn waits_for(&self, objects: &Objects) -> Option<String> {
        absent("Source", &self.spec.source, objects.sources.contains_key(&self.spec.source))
    }

    async fn check_conflict(&self, request: &Request<'_>) -> Result<(), Denial> {
        let (source, operation) = (&self.spec.source, &self.spec.operation);
        let has_lost = |source: &Source| {
            source.status.as_ref().is_some_and(|s| s.lost_operations.contains(operation))
        };
        let cached = request
            .context
            .cache
            .read(request.namespace, |view| view.objects.sources.get(source).cloned());
        // The cache spares the usual case a read, but a refusal must not rest on it.
        let sources = Api::<Source>::namespaced(request.context.client.clone(), request.namespace);
        if cached.is_some_and(|cached| has_lost(&cached))
            && sources.get_opt(source).await?.is_some_and(|s| has_lost(&s))
        {
            return Err(Denial::Conflict(format!(
                "Source {source} no longer has the operation {operation}; `countersign operations` lists those it has"
            )));
        }
        Ok(())
    }
}

impl References for Approval {
    fn waits_for(&self, objects: &Objects) -> Option<String> {
        let name = &self.spec.capability;
        let Some(capability) = objects.capabilities.get(name) else {
            return absent("Capability", name, false);
        };
        let current = capability.status.as_ref()?.fingerprint.as_ref()?;
        (*current != self.spec.fingerprint).then(|| {
            format!("the fingerprint of Capability {name} is {current}; this Approval waits until it is the one that it names")
        })
    }
}

impl References for Package {
    fn waits_for(&self, objects: &Objects) -> Option<String> {
        let missing = some_of(
            self.spec.capabilities.iter().filter(|name| !objects.capabilities.contains_key(*name)),
        );
        absent("Capability", &missing, missing.is_empty() || self.spec.from.is_some())
    }
}

impl References for Installation {
    fn waits_for(&self, objects: &Objects) -> Option<String> {
        absent("Package", &self.spec.package, objects.packages.contains_key(&self.spec.package))
    }
}
