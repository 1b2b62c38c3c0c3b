//! `runs_get` and `runs_cancel`, and what becomes of a run whose replica is gone.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::answer::{Answer, Conclusion};
use super::worker::Job;
use super::{Gateway, Request};
use crate::auth::Caller;
use crate::outcome::Outcome;
use crate::refusal::{Code, Refusal};
use crate::store::{Id, Run, RunState};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunReference {
    run_id: String,
}

impl Request<'_> for RunReference {}

impl Gateway {
    pub(super) async fn read_run(
        self: &Arc<Self>,
        caller: &Caller,
        reference: RunReference,
    ) -> Result<Outcome, Refusal> {
        let run = self.own_run(caller, &reference).await?;
        let id = run.id.clone();
        let (job, mut answer) = self.look_after(run, Some(caller)).await?;
        // A tool is often blocked for what its results show.
        if answer.result.is_some() {
            self.executor.restrictions().check(job.tool())?;
        }
        answer.events = Some(self.store.events(&id).await?);
        Ok(Outcome::Json(answer.to_json()))
    }

    pub(super) async fn cancel_run(
        self: &Arc<Self>,
        caller: &Caller,
        reference: RunReference,
    ) -> Result<Outcome, Refusal> {
        let run = self.own_run(caller, &reference).await?;
        let mut job: Job = stored(&run.context)?;
        if run.state == RunState::Running && job.deadline.is_some() {
            self.store.finish(&run.id, &job.end(Conclusion::cancelled()).1).await?;
        }
        self.read_run(caller, reference).await
    }

    /// A run as it stands. An abandoned one is resumed if it can be, and else ends as unknown: it
    /// is never sent again.
    pub(super) async fn look_after(
        self: &Arc<Self>,
        run: Run,
        caller: Option<&Caller>,
    ) -> Result<(Job, Answer), Refusal> {
        let mut job: Job = stored(&run.context)?;
        let mut answer = self.stored_answer(&run).await?.unwrap_or_else(|| Answer::of(&job.trail));
        if !run.is_abandoned {
            return Ok((job, answer));
        }
        let can_follow = caller.is_some() || !job.acts_as_person;
        match run.location {
            Some(location) if can_follow => {
                let caller = caller.cloned().unwrap_or_else(|| Caller::absent(&run.caller));
                if self.store.adopt(&run.id).await? {
                    let (gateway, job) = (Arc::clone(self), stored(&run.context)?);
                    self.tasks.spawn(async move {
                        gateway.resume(&run.id, job, &caller, location).await
                    });
                }
            }
            Some(_) if !job.is_overdue() => {}
            _ => {
                let lost =
                    Conclusion::unknown("the runtime stopped before the backend had answered");
                let (unknown, ending) = job.end(lost);
                if self.store.finish(&run.id, &ending).await? {
                    answer = unknown;
                }
            }
        }
        Ok((job, answer))
    }

    async fn stored_answer(&self, run: &Run) -> Result<Option<Answer>, Refusal> {
        if run.state == RunState::Running {
            return Ok(None);
        }
        let Some(json) = self.store.answer(&run.id).await? else { return Ok(None) };
        let mut answer: Answer = stored(&json)?;
        if let Some(result) = &mut answer.result {
            let limits = self.executor.limits();
            result.count_against(&limits.replies);
            limits.check_room_to_answer()?;
        }
        Ok(Some(answer))
    }

    /// A result may be for one person's eyes, so no scope opens another's run.
    async fn own_run(&self, caller: &Caller, reference: &RunReference) -> Result<Run, Refusal> {
        let missing =
            || Refusal::new(Code::NotFound, "This caller has no such run, or it has expired.");
        let id = Id::parse(Id::RUN, &reference.run_id).ok_or_else(missing)?;
        self.store.run(&id).await?.filter(|run| run.caller == caller.id()).ok_or_else(missing)
    }
}

pub(super) fn stored<T: DeserializeOwned>(json: &str) -> Result<T, Refusal> {
    serde_json::from_str(json).map_err(|error| {
        tracing::error!(%error, "cannot read a row of the store");
        Refusal::new(
            Code::Internal,
            "This release cannot read what the store holds. Tell the vendor.",
        )
    })
}
