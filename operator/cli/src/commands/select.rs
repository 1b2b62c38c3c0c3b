//! `select` and `deselect`.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use countersign_api::decide::Current;
use countersign_api::names::capability_name;
use countersign_api::resources::{Approval, Capability, CapabilitySpec, Reason, some_of};
use countersign_contract::{Catalog, Digest, Operation, Risk};
use globset::Glob;
use kube::ResourceExt;

use crate::output::{by_risk, count, note, one_line, say};
use crate::signing::{Signing, sign};
use crate::workspace::{Connection, Edit, Place, View};

#[derive(clap::Args, Debug)]
pub(super) struct Select {
    /// Operations, as `countersign operations` lists them, or globs such as 'issue_*'
    #[arg(value_name = "NAME|GLOB", required_unless_present = "risk")]
    patterns: Vec<String>,
    /// Only those of this risk: read, write or destructive
    #[arg(long, value_delimiter = ',', value_parser = super::as_in_manifest::<Risk>)]
    risk: Vec<Risk>,
    /// Only this Source's
    #[arg(long)]
    source: Option<String>,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args, Debug)]
pub(super) struct Deselect {
    /// Capabilities, by their own or their tools' names
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(Clone, Copy)]
struct Candidate<'v> {
    source: &'v str,
    catalog: &'v Catalog,
    operation: &'v Operation,
    /// Whether it was asked for by name, so that skipping it would be a failure.
    is_named: bool,
}

/// The names that are in use, as new Capabilities take theirs.
struct Names {
    capabilities: BTreeSet<String>,
    /// The Capability that holds each tool name.
    tools: HashMap<String, String>,
}

impl Select {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let mut workspace = self.place.open(connection).await?;
        let view = workspace.load_discovered().await?;
        let signer = self.signing.signer(view.product()?)?;
        let selected: HashMap<_, _> = view.selections().collect();
        let (already, fresh): (Vec<_>, Vec<_>) = (self.candidates(&view)?.into_iter())
            .partition(|c| selected.contains_key(&(c.source, c.operation.key.as_str())));

        let mut names = Names::in_use(&view);
        let (mut edits, mut risks) = (Vec::new(), Vec::new());
        for candidate @ Candidate { operation, .. } in fresh {
            match names.capability(candidate) {
                Ok(mut capability) => {
                    capability.spec.signature = sign(signer.as_ref(), &capability)?;
                    edits.push(Edit::create(&capability));
                    risks.push(operation.risk);
                }
                Err(why) if candidate.is_named => bail!("cannot select {}: {why}", operation.name),
                Err(why) => note!("Skipped {}: {}", operation.name, one_line(&why.to_string())),
            }
        }
        let conditions = workspace.apply(edits).await?;

        let created = count(risks.len(), "operation");
        say!("Selected {created} ({})", by_risk(risks.into_iter().collect()));
        if !already.is_empty() {
            say!("Already selected: {}", some_of(already.iter().map(|c| &c.operation.name)));
        }
        let waiting = conditions.values().filter(|c| c.is(Reason::AwaitingApproval)).count();
        if waiting > 0 {
            note!("Next, for {waiting} of them: countersign approve --all {}", workspace.flag());
        }
        Ok(())
    }

    /// In the order of the catalogs, whatever the order of the patterns.
    fn candidates<'v>(&'v self, view: &'v View) -> Result<Vec<Candidate<'v>>> {
        let mut all = Vec::new();
        for (source, found) in view.catalogs(self.source.as_deref())? {
            let catalog = found.catalog.as_ref();
            let candidate = |operation| Candidate { source, catalog, operation, is_named: false };
            all.extend(catalog.operations().iter().map(candidate));
        }
        let mut chosen = BTreeSet::new();
        let everything = ["*".to_owned()];
        for pattern in if self.patterns.is_empty() { &everything } else { &self.patterns[..] } {
            let mut matches = matching(pattern, &mut all)?;
            matches.retain(|&i| self.risk.is_empty() || self.risk.contains(&all[i].operation.risk));
            ensure!(!matches.is_empty(), "nothing that {pattern} matches has the risk in --risk");
            chosen.extend(matches);
        }
        Ok(chosen.into_iter().map(|index| all[index]).collect())
    }
}

/// The positions of the operations that a name or a glob stands for. There is at least one.
fn matching(pattern: &str, all: &mut [Candidate]) -> Result<Vec<usize>> {
    let find = |test: &dyn Fn(&Operation) -> bool| -> Vec<usize> {
        (0..all.len()).filter(|&index| test(all[index].operation)).collect()
    };
    let remedy = "`countersign operations` lists those that there are";
    if pattern.contains(['*', '?', '[', '{']) {
        let glob = Glob::new(pattern)?.compile_matcher();
        let found = find(&|operation| glob.is_match(&operation.name));
        ensure!(!found.is_empty(), "no operation matches {pattern}; {remedy}");
        return Ok(found);
    }
    let mut found = find(&|operation| operation.name == pattern);
    if found.is_empty() {
        found = find(&|operation| {
            operation.operation_id.as_deref() == Some(pattern)
                || capability_name(&operation.name) == pattern
        });
    }
    match found[..] {
        [] => bail!("there is no operation {pattern}; {remedy}"),
        [only] => all[only].is_named = true,
        _ => {
            let each =
                found.iter().map(|&i| format!("{} in {}", all[i].operation.name, all[i].source));
            bail!("{pattern} could be {}; give its exact name and --source", some_of(each))
        }
    }
    Ok(found)
}

impl Names {
    fn in_use(view: &View) -> Self {
        let standings = &view.outcome.capabilities;
        let tools = standings.iter().filter_map(|(name, standing)| {
            Some((standing.current.as_ref()?.snapshot.name.clone(), name.clone()))
        });
        Self { capabilities: standings.keys().cloned().collect(), tools: tools.collect() }
    }

    /// With its fingerprint pinned, and a name that no other has.
    fn capability(&mut self, candidate: Candidate) -> Result<Capability> {
        let Candidate { source, catalog, operation, .. } = candidate;
        let mut spec = CapabilitySpec {
            source: source.to_owned(),
            operation: operation.name.clone(),
            ..CapabilitySpec::default()
        };
        spec.fingerprint = Some(Current::of(&spec, catalog, Some(operation))?.fingerprint);
        if let Some(holder) = self.tools.get(&operation.name) {
            bail!(
                "Capability {holder} already offers a tool of that name; give Source {source} a \
                 prefix, or write a Capability with another toolName"
            );
        }
        let plain = capability_name(&operation.name);
        let hashed = format!("{plain}-{}", Digest::of(&(source, &operation.key)).short(8));
        let name = [plain, capability_name(&hashed)]
            .into_iter()
            .find(|name| !name.is_empty() && self.capabilities.insert(name.clone()))
            .context("other Capabilities have the names that it would get; write its manifest")?;
        self.tools.insert(operation.name.clone(), name.clone());
        Ok(Capability::new(&name, spec))
    }
}

impl Deselect {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let mut workspace = self.place.open(connection).await?;
        let view = workspace.load().await?;
        let names: BTreeSet<_> = view.capabilities(&self.names)?.into_keys().collect();
        let approvals = view.state.objects.approvals.values();
        let approvals = approvals.filter(|approval| names.contains(&approval.spec.capability));
        let mut edits: Vec<_> =
            approvals.map(|a| Edit::delete::<Approval>(&a.name_any())).collect();
        edits.extend(names.iter().map(|name| Edit::delete::<Capability>(name)));
        workspace.apply(edits).await?;
        say!("Deselected {}", some_of(&names));
        note!(
            "Published versions keep their tools; `countersign block` stops one at every customer"
        );
        Ok(())
    }
}
