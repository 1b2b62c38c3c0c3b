//! Both of two Installations stall when one's key, token, volume or address would work for the other.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use countersign_contract::config::{ApiKey, Oidc};

use crate::names::TOKEN_KEY;
use crate::resources::{Condition, InstallationSettings, Reason, some_of};

type Customer<'a> = (&'a str, &'a InstallationSettings);

/// By the Installation's name.
pub(super) fn shared_access(customers: &[Customer]) -> HashMap<String, Condition> {
    let faults = shared_holdings(customers).into_iter().chain(shared_tokens(customers));
    faults.map(|(name, message)| (name.to_owned(), Reason::SharedAccess.because(message))).collect()
}

fn shared_holdings<'a>(customers: &[Customer<'a>]) -> Vec<(&'a str, String)> {
    let mut holders: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for (name, settings) in customers {
        for holding in holdings(name, settings) {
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
fn holdings(name: &str, settings: &InstallationSettings) -> impl Iterator<Item = String> {
    let keys =
        settings.auth_of(name).api_keys.into_iter().map(|ApiKey { secret_ref: secret, .. }| {
            let key = secret.key.as_deref().unwrap_or(TOKEN_KEY);
            format!("the API key in Secret {}, key {key}", secret.name)
        });
    // A client that signs in names its customer by nothing else.
    let address = settings.sign_in().and_then(|_| settings.address());
    let address = address.map(|url| format!("the publicUrl {url}"));
    keys.chain(settings.volume().map(|claim| format!("the volume {claim}"))).chain(address)
}

fn shared_tokens<'a>(customers: &[Customer<'a>]) -> Vec<(&'a str, String)> {
    let mut by_audience: HashMap<(&str, &str), Vec<(&str, &Oidc)>> = HashMap::new();
    for (name, settings) in customers {
        if let Some(oidc) = settings.oidc() {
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
