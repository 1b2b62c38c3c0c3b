//! The one record that ties a run's result to who asked, and to what they had been shown.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use countersign_contract::Digest;
use countersign_contract::archive::Format;
use futures::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Gateway;
use super::answer::Answer;
use super::turn::{Turn, shortened};
use crate::auth::Caller;
use crate::executor::Tool;
use crate::refusal::{Code, Refusal};
use crate::store::{self, Evidence, Id, RunState, Selection};

/// Without it, a caller reads only the records of their own runs.
const READ_ALL_SCOPE: &str = "evidence:read";
const USUAL_RECORD_BYTES: usize = 768;
/// How long another replica may take to write a record that it has given a receipt for.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const SETTLING_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Trail {
    pub(super) format: Format<1>,
    pub(super) receipt_id: Id,
    pub(super) time: jiff::Timestamp,
    pub(super) workspace: String,
    pub(super) package_version: String,
    pub(super) caller: String,
    pub(super) capability: String,
    /// The fingerprint of the contract that was delivered.
    pub(super) descriptor: Digest,
    pub(super) turn_id: String,
    pub(super) search: Option<Search>,
    pub(super) params_hash: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) params: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) run_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) approval: Option<Approved>,
    pub(super) credits: u32,
    pub(super) status: RunState,
    pub(super) backend_status: Option<u16>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Search {
    pub(super) id: String,
    query: String,
}

impl Search {
    pub(super) fn of(turn: &Turn, query: &str) -> Option<Self> {
        let query = Some(shortened(query)).filter(|query| !query.is_empty())?;
        Some(Self { id: Digest::of(&(turn.id(), query)).short(16).to_owned(), query: query.into() })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Approved {
    pub(super) id: Id,
    pub(super) approved_by: Option<String>,
}

impl Trail {
    pub(super) fn evidence(&self, answer: Option<&Answer>) -> Evidence {
        #[derive(Serialize)]
        struct Record<'a> {
            #[serde(flatten)]
            trail: &'a Trail,
            result_hash: Option<Digest>,
            error: Option<Code>,
        }
        let result = answer.and_then(|answer| answer.result.as_ref());
        let record = Record {
            trail: self,
            result_hash: result.map(|result| Digest::of_bytes(result.as_str().as_bytes())),
            error: answer.and_then(|answer| Some(answer.error.as_ref()?.code)),
        };
        Evidence {
            id: self.receipt_id.clone(),
            caller: self.caller.clone(),
            record: to_json(&record),
        }
    }
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    let mut json = Vec::with_capacity(USUAL_RECORD_BYTES);
    serde_json::to_writer(&mut json, value).expect("the gateway's maps have string keys");
    String::from_utf8(json).expect("JSON is text")
}

impl Gateway {
    pub(super) fn trail(
        &self,
        caller: &Caller,
        tool: &Tool,
        turn: &Turn,
        query: &str,
        params: &str,
    ) -> Trail {
        let config = self.executor.config();
        let keeps_params = config.serving.store.as_ref().is_some_and(|store| store.keep_params);
        let time = jiff::Timestamp::now();
        Trail {
            format: Format,
            receipt_id: Id::next(Id::RECEIPT, time),
            time,
            workspace: config.installation.clone(),
            package_version: config.version.clone(),
            caller: caller.id().to_owned(),
            capability: tool.name.clone(),
            descriptor: self.executor.fingerprint(tool).clone(),
            turn_id: turn.id(),
            search: Search::of(turn, query),
            params_hash: Digest::of_bytes(params.as_bytes()),
            params: keeps_params.then(|| RawValue::from_string(params.into()).ok()).flatten(),
            run_id: None,
            approval: None,
            credits: tool.cost.map_or(0, |cost| cost.credits),
            status: RunState::Running,
            backend_status: None,
        }
    }

    /// Hands a plain run's evidence to the journal, if there is a store. Whether that is behind.
    pub(super) fn keep(&self, trail: &Trail, answer: Option<&Answer>) -> bool {
        self.store.is_configured() && self.journal.append(trail.evidence(answer))
    }

    pub(super) async fn read_receipt(&self, caller: &Caller, id: &str) -> Result<String, Refusal> {
        let missing = || {
            let message = "There is no such receipt, or its record has expired or is another's.";
            Refusal::new(Code::NotFound, message)
        };
        let id = Id::parse(Id::RECEIPT, id).ok_or_else(missing)?;
        self.journal.flush().await;
        let evidence = loop {
            match self.store.evidence(&id).await? {
                Some(evidence) => break evidence,
                None if id.is_within(SETTLING_TIME) => tokio::time::sleep(SETTLING_POLL).await,
                None => return Err(missing()),
            }
        };
        let is_readable = own_only(caller).is_none_or(|own| own == evidence.caller);
        is_readable.then_some(evidence.record).ok_or_else(missing)
    }

    /// JSON lines, oldest first. The first page is read at once, so that a store that is down is
    /// a refusal and not an empty export.
    pub(super) async fn export(
        &self,
        caller: &Caller,
        after: Id,
    ) -> Result<impl Stream<Item = Result<Bytes, store::Error>> + use<>, Refusal> {
        self.journal.flush().await;
        let (store, caller) = (Arc::clone(&self.store), own_only(caller));
        let first = store.evidence_page(&Selection { after, caller: caller.clone() }).await?;
        let last = first.last().map(|evidence| evidence.id.clone());
        let rest = stream::try_unfold(last, move |last| {
            let (store, caller) = (Arc::clone(&store), caller.clone());
            async move {
                let Some(after) = last else { return Ok(None) };
                let page = store.evidence_page(&Selection { after, caller }).await?;
                Ok(page.last().map(|last| (lines(&page), Some(last.id.clone()))))
            }
        });
        Ok(stream::iter([Ok(lines(&first))]).chain(rest))
    }
}

fn own_only(caller: &Caller) -> Option<String> {
    (!caller.holds(READ_ALL_SCOPE)).then(|| caller.id().to_owned())
}

fn lines(page: &[Evidence]) -> Bytes {
    page.iter().flat_map(|evidence| [&evidence.record, "\n"]).collect::<String>().into()
}
