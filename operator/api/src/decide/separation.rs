//! Both of two Installations stall when one's key, token or volume would work at the other.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use countersign_contract::config::{ApiKey, Oidc};

use super::Plan;
use crate::names::TOKEN_KEY;
use crate::resources::{Condition, Reason, some_of};

/// By the Installation's name.
pub(super) fn shared_access(plans: &BTreeMap<String, Plan>) -> HashMap<String, Condition> {
    let honoured: Vec<_> = plans
        .iter()
        .filter(|(_, plan)| plan.decision.is_some())
        .map(|(name, plan)| (name.as_str(), plan))
        .collect();
    let faults = shared_holdings(&honoured).into_iter().chain(shared_tokens(&honoured));
    faults.map(|(name, message)| (name.to_owned(), Reason::SharedAccess.because(message))).collect()
}

fn shared_holdings<'a>(plans: &[(&'a str, &Plan)]) -> Vec<(&'a str, String)> {
    let mut holders: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for (name, plan) in plans {
        for holding in holdings(plan) {
            holders.entry(holding).or_default().insert(name);
        }
    }
    let mut faults = Vec::new();
    for (holding, names) in holders.iter().filter(|(_, names)| names.len() > 1) {
        for name in names {
            let others = some_of(names.iter().filter(|other| *other != name));
            let message =
                format!("it shares {holding} with {others}; give each customer their own");
            faults.push((*name, message));
        }
    }
    faults
}

/// What a customer must have to itself, as a message names it.
fn holdings(plan: &Plan) -> impl Iterator<Item = String> {
    let keys = plan.auth().api_keys.into_iter().map(|ApiKey { secret_ref: secret, .. }| {
        let key = secret.key.as_deref().unwrap_or(TOKEN_KEY);
        format!("the API key in Secret {}, key {key}", secret.name)
    });
    keys.chain(plan.settings.volume().map(|claim| format!("the volume {claim}")))
}

fn shared_tokens<'a>(plans: &[(&'a str, &Plan)]) -> Vec<(&'a str, String)> {
    let mut by_audience: HashMap<(&str, &str), Vec<(&str, &Oidc)>> = HashMap::new();
    for (name, plan) in plans {
        if let Some(oidc) = plan.settings.oidc() {
            by_audience.entry((&oidc.issuer, &oidc.audience)).or_default().push((name, oidc));
        }
    }
    let mut faults = Vec::new();
    for peers in by_audience.values() {
        for (name, oidc) in peers {
            let mut others = peers.iter().filter(|(other, _)| other != name);
            if let Some((other, _)) = others.find(|(_, theirs)| oidc.overlaps(theirs)) {
                let message = format!(
                    "a token for {other} could also pass here; give each its own audience, or \
                     requiredClaims that tell them apart"
                );
                faults.push((*name, message));
            }
        }
    }
    faults
}
