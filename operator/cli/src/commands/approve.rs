//! `approve` and `withdraw`.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, bail, ensure};
use countersign_api::decide::{CapabilityEvaluation, Current, policy_refusal};
use countersign_api::intent;
use countersign_api::names::approval_name;
use countersign_api::resources::{Approval, ApprovalSpec, Reason, some_of};
use countersign_contract::changes::Change;
use kube::ResourceExt;

use crate::output::contract::{say_contract, say_in_brief};
use crate::output::{count, note, one_line, prompt, say};
use crate::signing::{Signer, Signing, sign};
use crate::workspace::{Connection, Edit, Place, User, View};

#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub(super) struct Approve {
    /// Capabilities, by their own or their tools' names
    #[arg(value_name = "NAME", group = "which")]
    names: Vec<String>,
    /// Everything that awaits approval
    #[arg(long, group = "which")]
    all: bool,
    /// The revoked capabilities whose every change has one of these causes; `status` shows them
    #[arg(long, group = "which", value_delimiter = ',')]
    cause: Vec<String>,
    /// Why, for the history
    #[arg(long)]
    reason: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args, Debug)]
pub(super) struct Withdraw {
    /// Capabilities, by their own or their tools' names
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    place: Place,
}

impl Approve {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let mut workspace = self.place.open(connection).await?;
        let view = workspace.load_discovered().await?;
        let signer = self.signing.signer(view.product()?)?;
        let has_policy = view.product()?.spec.approval.is_some();
        let mut chosen = self.choose(&view)?;
        if has_policy {
            let approver = match &signer {
                Some(signer) => signer.user.clone(),
                None => workspace.user().await?,
            };
            chosen =
                self.permitted(not_yet_approved_by(&approver, chosen, &view), &approver, &view)?;
        }
        let chosen: Vec<_> =
            chosen.into_iter().filter_map(|s| Some((s, s.current.as_deref()?))).collect();
        if chosen.is_empty() {
            say!("Nothing to approve");
            return Ok(());
        }
        let is_unread = self.yes && self.names.is_empty();
        let show = if is_unread { say_in_brief } else { say_contract };
        chosen.iter().try_for_each(|(evaluation, current)| show(evaluation, current))?;
        let how_many = count(chosen.len(), "capability");
        if !self.yes {
            prompt::confirm(&format!("Approve {how_many}?"))?;
        }

        let mut edits = Vec::new();
        for (evaluation, current) in &chosen {
            edits.push(Edit::create(&self.approval(evaluation, current, signer.as_ref())?));
        }
        edits.extend(dead_approvals(&view, &chosen.iter().map(|(s, _)| s.name()).collect()));
        workspace.apply(edits).await?;
        say!("Approved {how_many}");
        if has_policy {
            note!(
                "The Product has an approval policy; `countersign status` shows what needs more approvers"
            );
        }
        Ok(())
    }

    fn choose<'v>(&self, view: &'v View) -> Result<Vec<&'v CapabilityEvaluation>> {
        let evaluations = view.outcome.capabilities.values();
        if !self.cause.is_empty() {
            return self.by_cause(evaluations);
        }
        let named = view.capabilities(&self.names)?.into_values();
        let (chosen, others): (Vec<_>, Vec<_>) = match self.all {
            true => evaluations.partition(|evaluation| evaluation.awaits_approval()),
            false => named.partition(|evaluation| evaluation.awaits_approval()),
        };
        for evaluation @ CapabilityEvaluation { condition, .. } in others {
            match (condition.is_ready(), self.all) {
                (true, true) => {}
                (true, false) => say!("{} is already {condition}", evaluation.name()),
                (false, true) => {
                    note!("Left {}: {}", evaluation.name(), one_line(&condition.message))
                }
                (false, false) => bail!("cannot approve {}: {condition}", evaluation.name()),
            }
        }
        Ok(chosen)
    }

    fn by_cause<'v>(
        &self,
        evaluations: impl Iterator<Item = &'v CapabilityEvaluation> + Clone,
    ) -> Result<Vec<&'v CapabilityEvaluation>> {
        let changes = evaluations.clone().flat_map(|evaluation| evaluation.changes.iter());
        let known: HashSet<_> = changes.map(|change| &change.cause).collect();
        if let Some(unknown) = self.cause.iter().find(|cause| !known.contains(cause)) {
            bail!(
                "no revoked capability has a change of cause {unknown}; `countersign status` shows each cause"
            );
        }
        let is_named = |change: &Change| self.cause.contains(&change.cause);
        let mut chosen = Vec::new();
        for evaluation in evaluations.filter(|evaluation| evaluation.changes.iter().any(is_named)) {
            let others = evaluation.changes.iter().filter(|change| !is_named(change));
            let others: Vec<_> =
                others.map(|c| format!("{} (cause {})", c.message, c.cause)).collect();
            if !others.is_empty() {
                say!("Left {}, because also {}", evaluation.name(), one_line(&some_of(others)));
            } else if !evaluation.awaits_approval() {
                say!("Left {}: {}", evaluation.name(), one_line(&evaluation.condition.message));
            } else {
                chosen.push(evaluation);
            }
        }
        Ok(chosen)
    }

    /// An Approval that the policy refuses would only stay behind, stalled.
    fn permitted<'v>(
        &self,
        chosen: Vec<&'v CapabilityEvaluation>,
        User { actor, groups }: &User,
        view: &View,
    ) -> Result<Vec<&'v CapabilityEvaluation>> {
        let product = view.product()?;
        let (mut permitted, mut refusals) = (Vec::new(), Vec::new());
        for evaluation in chosen {
            let refusal = evaluation.current.as_ref().and_then(|current| {
                policy_refusal(product, current.snapshot.risk, actor, groups, &evaluation.selectors)
            });
            match refusal {
                Some(refusal) => refusals.push(format!("{}: {refusal}", evaluation.name())),
                None => permitted.push(evaluation),
            }
        }
        if let [first, ..] = &refusals[..] {
            let may_go_on = self.names.is_empty() && !permitted.is_empty();
            ensure!(may_go_on, "cannot approve {first} ({})", Reason::PolicyRefused);
        }
        refusals.iter().for_each(|refusal| note!("Left {refusal}"));
        Ok(permitted)
    }

    fn approval(
        &self,
        evaluation: &CapabilityEvaluation,
        current: &Current,
        signer: Option<&Signer>,
    ) -> Result<Approval> {
        let spec = ApprovalSpec {
            unknown: Default::default(),
            capability: evaluation.name(),
            fingerprint: current.fingerprint.clone(),
            reason: self.reason.clone(),
            signature: None,
        };
        let mut approval = Approval::new(&approval_name(&spec.capability), spec);
        approval.spec.signature = sign(signer, &approval)?;
        Ok(approval)
    }
}

fn not_yet_approved_by<'v>(
    User { actor, .. }: &User,
    mut chosen: Vec<&'v CapabilityEvaluation>,
    view: &View,
) -> Vec<&'v CapabilityEvaluation> {
    let endorsed = intent::endorsed_by(&view.state, &view.outcome, &actor.name);
    let done = chosen.extract_if(.., |evaluation| endorsed.contains(&evaluation.name()));
    let done: Vec<_> = done.map(CapabilityEvaluation::name).collect();
    if !done.is_empty() {
        let (approver, done) = (&actor.name, some_of(done));
        say!("Already approved by {approver}, and waiting for somebody else: {done}");
    }
    chosen
}

/// They can never count again, and would keep a GitOps sync from being healthy.
fn dead_approvals(view: &View, capabilities: &BTreeSet<String>) -> Vec<Edit> {
    view.approvals()
        .filter(|(approval, _)| capabilities.contains(&approval.spec.capability))
        .filter(|(_, evaluated)| {
            [Reason::Revoked, Reason::Withdrawn].contains(&evaluated.condition.reason)
        })
        .map(|(approval, _)| Edit::delete::<Approval>(&approval.name_any()))
        .collect()
}

impl Withdraw {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let mut workspace = self.place.open(connection).await?;
        let view = workspace.load().await?;
        let mut doomed = BTreeSet::new();
        for name in &self.names {
            doomed.extend(approvals_of(&view, name)?);
        }
        workspace.apply(doomed.iter().map(|name| Edit::delete::<Approval>(name)).collect()).await?;
        say!("Withdrew {}: {}", count(doomed.len(), "Approval"), some_of(&doomed));
        note!(
            "Published versions keep their tools; `countersign block` stops one at every customer"
        );
        Ok(())
    }
}

/// Those of a capability, which may itself be gone, or the one Approval of that name.
fn approvals_of(view: &View, name: &str) -> Result<Vec<String>> {
    let evaluation = view.capability(name);
    let capability = evaluation.as_ref().map_or(name.to_owned(), |evaluation| evaluation.name());
    let approvals = view.state.objects.approvals.iter();
    let found = approvals.filter(|(own, a)| a.spec.capability == capability || *own == name);
    let found: Vec<_> = found.map(|(name, _)| name.clone()).collect();
    if found.is_empty() {
        ensure!(
            evaluation?.approved.is_none(),
            "{capability} has no Approval: its selection approves it; remove it with \
             `countersign deselect {capability}`"
        );
        bail!("{capability} has no Approval to withdraw");
    }
    Ok(found)
}
