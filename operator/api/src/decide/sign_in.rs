//! The product's sign-in server, and what each customer's runtime is told of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use countersign_contract::config::{
    Backend, RuntimeSignIn, SecretRef, SignIn, SignInConfig, SignInCustomer,
};

use super::installation::Plan;
use super::runtime::Offer;
use crate::names::{SIGN_IN_KEYS_SECRET, SIGN_IN_SERVER, sign_in_key_secret};
use crate::resources::{Condition, InstallationSettings, Product, Reason};
use crate::{Authority, ProductState};

#[derive(Clone, Debug)]
pub struct SignInServer {
    /// Its paths and the portal's redirect are empty: they are for whoever runs it. That host also
    /// generates the Secret `keys`, with a random value under `token`.
    pub config: SignInConfig,
    /// With no `runtime_key`, which is the hash of the Secret [`sign_in_key_secret`].
    pub customers: Vec<SignInCustomer>,
    /// The Secrets that people must provide.
    pub secrets: BTreeSet<String>,
}

/// A Product's `signIn`, once it is known to be usable.
pub(super) struct Settings<'a> {
    issuer: &'a str,
    spec: &'a SignIn,
}

/// Nothing if the Product has no `signIn`.
pub(super) fn settings<'a>(
    state: &ProductState,
    product: &'a Product,
) -> Result<Option<Settings<'a>>, Condition> {
    let invalid = |message| Err(Reason::InvalidSettings.because(message));
    match (&product.spec.sign_in, product.origin()) {
        (None, _) if product.spec.route.is_some() => {
            invalid("route leads to the sign-in server; add signIn, or remove route")
        }
        (None, _) => Ok(None),
        (Some(_), None) => invalid("signIn needs the address of its server; set spec.publicUrl"),
        (Some(spec), _) if spec.store.is_none() && is_cluster(state) => {
            invalid("signIn needs somewhere to keep grants; set signIn.store.postgres or volume")
        }
        (Some(spec), Some(issuer)) => Ok(Some(Settings { issuer, spec })),
    }
}

fn is_cluster(state: &ProductState) -> bool {
    matches!(state.authority, Authority::Operator { .. })
}

/// A customer who is stalled for another reason is still listed: their pods go on serving, so a
/// change of their members must arrive.
pub(super) fn server(offer: &Offer, plans: &BTreeMap<String, Plan>) -> Option<SignInServer> {
    let product = offer.product.as_ref().ok()?;
    let Settings { issuer, spec } = settings(offer.state, product).ok()??;
    let customer = |plan: &Plan| {
        let is_living = plan.installation.metadata.deletion_timestamp.is_none();
        let decision = plan.decision.as_ref().filter(|_| is_living)?;
        Some(SignInCustomer {
            name: decision.object.clone(),
            id: decision.installation_id(),
            url: address(offer.state, issuer, &plan.settings)?,
            runtime_key: None,
            membership: plan.settings.sign_in()?.membership.clone(),
        })
    };
    let mut customers: Vec<_> = plans.values().filter_map(customer).collect();
    if is_cluster(offer.state) {
        remove_those_at_one_address(&mut customers);
    }
    let config = SignInConfig {
        product: product.display_name(),
        issuer: issuer.to_owned(),
        spec: spec.clone(),
        keys: SecretRef { name: SIGN_IN_KEYS_SECRET.to_owned() },
        secrets: BTreeMap::new(),
        customers_dir: PathBuf::new(),
        portal_redirect: None,
        sqlite_file: None,
    };
    let secrets = spec.secret_names().map(str::to_owned).collect();
    Some(SignInServer { config, customers, secrets })
}

/// A client names its customer by that address, so it would be given either's token.
fn remove_those_at_one_address(customers: &mut Vec<SignInCustomer>) {
    let mut counts = BTreeMap::<String, usize>::new();
    customers.iter().for_each(|it| *counts.entry(it.url.clone()).or_default() += 1);
    customers.retain(|it| counts[&it.url] == 1);
}

/// `serve` runs one customer, in the server's own process and so at its address.
fn address(state: &ProductState, issuer: &str, settings: &InstallationSettings) -> Option<String> {
    match settings.serving.public_url {
        Some(_) => settings.address(),
        None => (!is_cluster(state)).then(|| issuer.to_owned()),
    }
}

/// Nothing for a customer without `auth.signIn`.
pub(super) fn for_runtime(
    state: &ProductState,
    product: &Product,
    name: &str,
    customer: &InstallationSettings,
    backends: &BTreeMap<String, Backend>,
) -> Result<Option<RuntimeSignIn>, Condition> {
    let invalid = |message: &str| Reason::InvalidSettings.because(message);
    if name == SIGN_IN_SERVER && product.spec.sign_in.is_some() {
        let message = "the sign-in server has that name; give the Installation another";
        return Err(Reason::NameTaken.because(message));
    }
    let mut as_people = backends.iter().filter(|(_, backend)| backend.spec.uses_provider_token());
    let Some(own) = customer.sign_in() else {
        let has_people = customer.oidc().is_some();
        return match as_people.find(|(_, it)| has_people || it.spec.requires_person()) {
            None => Ok(None),
            Some((source, _)) => Err(invalid(&format!(
                "Source {source} calls under each person's providerToken, which only a sign-in \
                 gives; set this customer's auth.signIn"
            ))),
        };
    };
    let unusable =
        |why| Reason::ProductNotReady.because(format!("the Product's signIn is not usable: {why}"));
    let Settings { issuer, spec } = settings(state, product)
        .map_err(unusable)?
        .ok_or_else(|| invalid("auth.signIn needs a provider; set the Product's signIn"))?;
    if address(state, issuer, customer).is_none() {
        return Err(invalid(
            "auth.signIn needs the address at which clients reach this customer; set publicUrl",
        ));
    }
    Ok(Some(RuntimeSignIn {
        issuer: issuer.to_owned(),
        server_url: String::new(),
        key: as_people.next().map(|_| SecretRef { name: sign_in_key_secret(name) }),
        tiers: own.tiers(),
        allowed_origins: spec.allowed_origins.clone(),
    }))
}
