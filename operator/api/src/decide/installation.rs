//! What each customer is served.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use countersign_contract::Digest;
use countersign_contract::config::{
    ApiKey, Auth, Backend, Restrictions, RuntimeConfig, SecretKeyRef,
};
use kube::ResourceExt;

use super::separation::shared_access;
use super::{Evaluation, Frozen, Pass, Publication, Restrictor};
use crate::decision::Decision;
use crate::names::{TOKEN_KEY, api_key_secret, signing_key_secret};
use crate::resources::{Action, Condition, Installation, InstallationSettings, Reason, some_of};

#[derive(Clone, Debug)]
pub struct Plan {
    pub installation: Arc<Installation>,
    /// Absent when the object or its Product is not honoured. Its restrictions may then only be
    /// added to those in force.
    pub decision: Option<Arc<Decision>>,
    /// With the Product's defaults.
    pub settings: InstallationSettings,
    pub restrictions: Restrictions,
    /// Why it cannot be given the Package that it names.
    pub obstacle: Option<Condition>,
    /// What to run: the named Package, or else the one that it had. Without it, whatever is
    /// running is left as it is.
    pub runtime: Option<Runtime>,
}

#[derive(Clone, Debug)]
pub struct Runtime {
    pub package: String,
    pub frozen: Frozen,
    /// Its paths are empty: they are for whoever lays out the files.
    pub config: RuntimeConfig,
    /// The Secrets that people must provide.
    pub secrets: BTreeSet<String>,
    /// The Secrets to generate, each with a random value under `token`.
    pub generated_secrets: Vec<String>,
    /// The tools whose operations the source has since changed or lost.
    pub outdated: Arc<[String]>,
}

struct Context<'a> {
    packages: &'a BTreeMap<String, Publication>,
    sources: &'a BTreeMap<String, Evaluation>,
}

impl Pass<'_> {
    pub(super) fn plan_installations(
        &mut self,
        packages: &BTreeMap<String, Publication>,
        sources: &BTreeMap<String, Evaluation>,
        restrictor: &Restrictor,
    ) -> BTreeMap<String, Plan> {
        let mut plans = BTreeMap::new();
        for (name, installation) in &self.state.objects.installations {
            let settings = installation.settings(self.product.as_deref().ok());
            let decision = self.decision_under_product(installation.as_ref());
            if let Ok(decision) = &decision {
                self.record_installation(installation, decision);
            }
            let plan = Plan {
                installation: installation.clone(),
                restrictions: restrictor.restrictions(installation, &settings),
                obstacle: decision.clone().err().or_else(|| contradiction(&settings)),
                decision: decision.ok(),
                settings,
                runtime: None,
            };
            plans.insert(name.clone(), plan);
        }
        let mut shared = shared_access(&plans);
        for (name, plan) in &mut plans {
            plan.obstacle = plan.obstacle.take().or_else(|| shared.remove(name));
            if let (Some(decision), None) = (plan.decision.clone(), &plan.obstacle) {
                self.choose_runtime(plan, &decision, &Context { packages, sources });
            }
        }
        plans
    }

    fn choose_runtime(&mut self, plan: &mut Plan, decision: &Decision, context: &Context) {
        let named = self.runtime(plan, decision, &plan.installation.spec.package, context);
        match named.and_then(|runtime| self.consented(plan, decision, runtime)) {
            Ok(runtime) => plan.runtime = Some(runtime),
            // New keys and credentials must still reach a customer who stays on the old package.
            Err(obstacle) => {
                let previous = self.previous_package(&plan.installation, decision);
                plan.runtime =
                    previous.and_then(|name| self.runtime(plan, decision, &name, context).ok());
                plan.obstacle = Some(obstacle);
            }
        }
    }

    fn previous_package(&self, installation: &Installation, decision: &Decision) -> Option<String> {
        let deployed =
            installation.status.as_ref().and_then(|s| s.rolling_to.clone().or(s.package.clone()));
        deployed.or_else(|| {
            let mut entries = self.history.about(&decision.object);
            let consent =
                entries.rfind(|e| e.action == Action::Consent && e.origin == decision.origin)?;
            consent.details.package.clone()
        })
    }

    fn consented(
        &self,
        plan: &Plan,
        decision: &Decision,
        runtime: Runtime,
    ) -> Result<Runtime, Condition> {
        if plan.settings.require_consent != Some(true)
            || self.history.consent(decision, &runtime.frozen.digest).is_some()
        {
            return Ok(runtime);
        }
        Err(Reason::AwaitingConsent.because(format!(
            "the customer has not authorized {} yet; invite them with `countersign portal-link {} --to NAME`",
            runtime.package, decision.object
        )))
    }

    fn runtime(
        &mut self,
        plan: &Plan,
        decision: &Decision,
        package: &str,
        context: &Context,
    ) -> Result<Runtime, Condition> {
        let Plan { installation, settings, .. } = plan;
        let publication = context.packages.get(package).ok_or_else(|| {
            Reason::PackageNotReady.because(format!(
                "there is no Package {package}; publish it, or correct spec.package"
            ))
        })?;
        let frozen = publication.frozen.clone().ok_or_else(|| {
            Reason::PackageNotReady
                .because(format!("Package {package} is not frozen: {}", publication.condition))
        })?;
        check_values(installation, package, &frozen)?;
        let is_imported = publication.package.spec.from.is_some();
        let backend = |source: &String| {
            Ok((source.clone(), self.backend(installation, source, is_imported, context)?))
        };
        let backends: BTreeMap<_, _> =
            frozen.needs.sources.iter().map(backend).collect::<Result<_, Condition>>()?;

        let name = &decision.object;
        let auth = plan.auth();
        let mut generated_secrets = vec![signing_key_secret(name)];
        generated_secrets.extend(plan.generated_api_key());
        let credentials =
            backends.values().flat_map(|backend| &backend.secret_ref).map(|s| s.name.as_str());
        let store = settings.serving.store.iter().flat_map(|store| store.secret_names());
        let named = credentials.chain(auth.secret_names()).chain(store).map(str::to_owned);
        let secrets = named.filter(|secret| !generated_secrets.contains(secret)).collect();
        let config = RuntimeConfig {
            product: self.product.clone()?.display_name(),
            installation: name.clone(),
            installation_id: decision.installation_id(),
            version: publication.package.spec.version.clone(),
            digest: frozen.digest.clone(),
            package_files: Vec::new(),
            restrictions_file: None,
            secrets: BTreeMap::new(),
            signing_key: SecretKeyRef {
                name: signing_key_secret(name),
                key: Some(TOKEN_KEY.to_owned()),
            },
            backends,
            values: installation.spec.values.clone(),
            auth: Some(auth),
            sqlite_file: None,
            serving: settings.serving.clone(),
        };
        let outdated = self.outdated(&frozen);
        Ok(Runtime {
            package: package.to_owned(),
            frozen,
            config,
            secrets,
            generated_secrets,
            outdated,
        })
    }

    fn backend(
        &self,
        installation: &Installation,
        source: &str,
        is_imported: bool,
        context: &Context,
    ) -> Result<Backend, Condition> {
        let own = installation.spec.backends.get(source).cloned().unwrap_or_default();
        let mut spec = match (self.state.objects.sources.get(source), context.sources.get(source)) {
            (Some(object), Some(Evaluation { decision: Some(_), .. })) => {
                object.spec.backend.clone()
            }
            (_, Some(refused)) => {
                return Err(Reason::SourceNotReady
                    .because(format!("Source {source} is not honoured: {}", refused.condition)));
            }
            // With no Source, nothing says how a credential is sent.
            _ if is_imported && own.url.is_some() && own.secret_ref.is_none() => Default::default(),
            _ => {
                return Err(Reason::SourceNotReady.because(format!(
                    "there is no Source {source} to say where calls go; create one, with \
                     suspend: true if its description is out of reach"
                )));
            }
        };
        if spec.needs_secret() && own.secret_ref.is_none() {
            return Err(Reason::MissingCredential.because(format!(
                "Source {source} needs this customer's own credential; name its Secret in spec.backends.{source}.secretRef"
            )));
        }
        spec.url = own.url.unwrap_or(spec.url);
        Ok(Backend { spec, secret_ref: own.secret_ref })
    }

    fn outdated(&mut self, frozen: &Frozen) -> Arc<[String]> {
        let catalogs = &self.state.catalogs;
        let fingerprints: Vec<_> =
            frozen.needs.sources.iter().map(|s| catalogs.get(s).map(|d| &d.fingerprint)).collect();
        self.memo.outdated.get_or(Digest::of(&(&frozen.provenance_digest, fingerprints)), || {
            let tools = frozen.provenance.tools.iter();
            let outdated = tools.filter(|tool| {
                catalogs.get(&tool.source).is_some_and(|d| tool.is_outdated(&d.catalog))
            });
            outdated.map(|tool| tool.tool.clone()).collect()
        })
    }
}

impl Plan {
    /// The Secret to generate a key into, when no other way in is configured.
    pub fn generated_api_key(&self) -> Option<String> {
        let is_open = self.settings.auth.as_ref().is_none_or(|auth| *auth == Auth::default());
        is_open.then(|| api_key_secret(&self.installation.name_any()))
    }

    pub fn auth(&self) -> Auth {
        let mut auth = self.settings.auth.clone().unwrap_or_default();
        auth.api_keys.extend(self.generated_api_key().map(|name| ApiKey {
            name: "default".to_owned(),
            secret_ref: SecretKeyRef { name, key: None },
            scopes: None,
        }));
        auth
    }
}

impl Decision {
    /// Keys an Installation's rows in the store, so that a reused name inherits nothing.
    pub fn installation_id(&self) -> String {
        self.origin.short(32).to_owned()
    }
}

fn check_values(
    installation: &Installation,
    package: &str,
    frozen: &Frozen,
) -> Result<(), Condition> {
    let given = &installation.spec.values;
    let missing = some_of(frozen.needs.values.iter().filter(|key| !given.contains_key(*key)));
    if missing.is_empty() {
        return Ok(());
    }
    Err(Reason::MissingValue
        .because(format!("Package {package} takes {missing} from spec.values; add it there")))
}

fn contradiction(settings: &InstallationSettings) -> Option<Condition> {
    let on_volume = settings.volume().is_some();
    let keys = settings.auth.iter().flat_map(|auth| &auth.api_keys);
    let message = if on_volume && settings.replicas.is_some_and(|replicas| replicas > 1) {
        "store.volume allows one replica; use store.postgres for more"
    } else if settings.route.is_some() && settings.routed_host().is_none() {
        "route takes its host from publicUrl; set that to a URL with no path but /mcp"
    } else if keys.clone().map(|key| &key.name).collect::<BTreeSet<_>>().len() < keys.count() {
        "two of auth.apiKeys have the same name; rename one"
    } else {
        return None;
    };
    Some(Reason::InvalidSettings.because(message))
}
