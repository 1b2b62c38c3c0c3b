//! What each customer is served, and what is withheld from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use countersign_contract::config::{Auth, Restrictions};
use kube::ResourceExt;

use super::attribution::check_readable;
use super::runtime::{self, Customer, Offer, Runtime};
use super::separation::shared_access;
use crate::decision::Decision;
use crate::ledger::Ledger;
use crate::resources::{Condition, Installation, InstallationSettings, Reason};
use crate::restrictions::ToolNames;

#[derive(Clone, Debug)]
pub struct Plan {
    pub installation: Arc<Installation>,
    /// Absent when the object or its Product is not honoured.
    pub decision: Option<Arc<Decision>>,
    /// With the Product's defaults.
    pub settings: InstallationSettings,
    pub restrictions: Restrictions,
    /// Whether `restrictions` may replace stricter ones, once the ledger's new records are stored.
    /// Otherwise they may only be added to those in force.
    pub may_lift: bool,
    /// Why it cannot be given the Package that it names.
    pub obstacle: Option<Condition>,
    /// The Package that it stays on while there is an obstacle.
    pub fallback: Option<String>,
    /// What to run. Without it, whatever is running is left as it is.
    pub runtime: Option<Runtime>,
}

impl Plan {
    /// The Secret to generate a key into, when no other way in is configured.
    pub fn generated_api_key(&self) -> Option<String> {
        self.settings.generated_api_key(&self.installation.name_any())
    }

    pub fn auth(&self) -> Auth {
        self.settings.auth_of(&self.installation.name_any())
    }
}

pub(super) fn plan(
    offer: &Offer,
    names: &ToolNames,
    ledger: &Ledger,
    memo: &mut runtime::Memo,
) -> BTreeMap<String, Plan> {
    let objects = &offer.state.objects;
    let blocked = names.blocked(&objects.blocks);
    let are_all_blocks_read = objects.unreadable("Block").next().is_none();
    let mut plans = BTreeMap::new();
    for (name, installation) in &objects.installations {
        let settings = installation.settings(offer.product.as_deref().ok());
        let decision = offer.decisions.installations[name.as_str()].clone();
        let fault = decision.clone().err().or_else(|| check_readable(name, ledger).err());
        // A Product that is not honoured still restricts.
        let mut restrictions = names.configured(installation, objects.product().map(Arc::as_ref));
        restrictions.tighten(&blocked);
        // What ties a Capability's name to the tools that its pods have may be lost.
        let are_names_known = offer.state.deployed.get(name).is_none_or(|it| names.covers(it));
        let plan = Plan {
            installation: installation.clone(),
            restrictions,
            may_lift: fault.is_none() && are_names_known && are_all_blocks_read,
            obstacle: fault.or_else(|| contradiction(&settings)),
            decision: decision.ok(),
            settings,
            fallback: None,
            runtime: None,
        };
        plans.insert(name.clone(), plan);
    }
    let honoured = plans.iter().filter(|(_, plan)| plan.decision.is_some());
    let mut shared =
        shared_access(&Vec::from_iter(honoured.map(|(name, it)| (&**name, &it.settings))));
    for (name, plan) in &mut plans {
        plan.obstacle = plan.obstacle.take().or_else(|| shared.remove(name));
        if let (Some(decision), None) = (plan.decision.clone(), &plan.obstacle) {
            choose_runtime(plan, &decision, offer, ledger, memo);
        }
    }
    plans
}

fn choose_runtime(
    plan: &mut Plan,
    decision: &Decision,
    offer: &Offer,
    ledger: &Ledger,
    memo: &mut runtime::Memo,
) {
    let customer =
        &Customer { installation: &plan.installation, settings: &plan.settings, decision };
    let named = offer.runtime(customer, &plan.installation.spec.package, memo);
    match named.and_then(|runtime| consented(customer, runtime, ledger)) {
        Ok(runtime) => plan.runtime = Some(runtime),
        // New keys and credentials must still reach a customer who stays on the old package.
        Err(obstacle) => {
            let deployed = offer.state.deployed.get(&decision.object).map(String::as_str);
            let fallback = deployed.or_else(|| ledger.last_consented(decision));
            plan.runtime = fallback.and_then(|name| offer.runtime(customer, name, memo).ok());
            (plan.obstacle, plan.fallback) = (Some(obstacle), fallback.map(str::to_owned));
        }
    }
}

fn consented(customer: &Customer, runtime: Runtime, ledger: &Ledger) -> Result<Runtime, Condition> {
    if customer.settings.require_consent != Some(true)
        || ledger.consent(customer.decision, &runtime.frozen.digest).is_some()
    {
        return Ok(runtime);
    }
    Err(Reason::AwaitingConsent.because(format!(
        "the customer has not authorized {} yet; invite them with `countersign portal-link {} --to NAME`",
        runtime.package, customer.decision.object
    )))
}

fn contradiction(settings: &InstallationSettings) -> Option<Condition> {
    if let Some(Err(why)) = settings.scheduling.as_ref().map(|_| settings.affinity()) {
        return Some(
            Reason::InvalidSettings.because(format!("scheduling.affinity is not valid: {why}")),
        );
    }
    let on_volume = settings.volume().is_some();
    let keys = settings.auth.iter().flat_map(|auth| &auth.api_keys);
    let message = if on_volume && settings.replicas.is_some_and(|replicas| replicas > 1) {
        "store.volume allows one replica; use store.postgres for more"
    } else if settings.route.is_some() && settings.routed_host().is_none() {
        "route takes its host from publicUrl; set that to a URL with no path but /mcp"
    } else if settings.oidc().is_some() && settings.sign_in().is_some() {
        "auth.signIn takes the place of auth.oidc, whose people no role would limit; remove one"
    } else if keys.clone().map(|key| &key.name).collect::<BTreeSet<_>>().len() < keys.count() {
        "two of auth.apiKeys have the same name; rename one"
    } else {
        return None;
    };
    Some(Reason::InvalidSettings.because(message))
}
