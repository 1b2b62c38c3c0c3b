use bytes::Bytes;
use http::HeaderMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::RpcError;
use super::message::Message;
use super::response::{NO_ID, RpcResponse};
use super::result;
use super::revision::Revision;
use super::wire::Wire;
use crate::results::Outcome;

/// Any body can be answered, under its own id. Returns its arguments.
pub(crate) fn request(body: &[u8]) -> Option<&str> {
    let (id, result, arguments) = match Message::parse(body) {
        Ok(Message { id, method, params, .. }) => {
            let params = params.unwrap_or_default();
            let revision =
                params.revision(method.as_deref().unwrap_or_default(), &HeaderMap::new());
            (id, revision.map(|revision| Wire::new().value(&revision)), params.arguments)
        }
        Err((id, error)) => (id, Err(error), None),
    };
    assert_answers(id.map_or(NO_ID, |id| id.get().to_owned().into()), result);
    arguments.map(RawValue::get)
}

/// No reply breaks out of the answer that carries it.
pub(crate) fn reply(body: &[u8]) {
    let outcome = Outcome::of_bytes("application/json", Bytes::copy_from_slice(body), 200);
    for revision in Revision::ALL {
        assert_answers(NO_ID, Ok(result::success(outcome.clone().into(), revision, false)));
    }
}

fn assert_answers(id: Bytes, result: Result<Wire, RpcError>) {
    #[derive(Deserialize)]
    struct Identified<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
    }
    let json = RpcResponse { id: id.clone(), result }.into_wire().collect::<Vec<_>>().concat();
    let read: Identified = serde_json::from_slice(&json).expect("an answer is JSON");
    assert_eq!(read.id.get(), id);
}
