//! `notifications/cancelled`, which clients before 2026-07-28 send instead of hanging up.
//!
//! Without sessions, all that ties it to a call is the caller and a request id that two of the
//! caller's clients may both be using. So only reads are entered here, which are safe to repeat,
//! and an id that fits several calls cancels none.

use std::collections::BTreeMap;
use std::sync::Mutex;

use bytes::Bytes;
use tokio::sync::oneshot;

use crate::auth::Caller;
use crate::lock;

#[derive(Default)]
pub(super) struct Cancellations(Mutex<Calls>);

#[derive(Default)]
struct Calls {
    next: u64,
    /// Dropping a call's sender cancels it.
    running: BTreeMap<u64, (Caller, Bytes, oneshot::Sender<()>)>,
}

struct Entered<'a>(&'a Cancellations, u64);

impl Cancellations {
    /// Resolves when the caller cancels this request id.
    pub(super) async fn cancelled(&self, caller: &Caller, id: &Bytes) {
        let (sender, receiver) = oneshot::channel();
        let _entered = {
            let mut calls = lock(&self.0);
            calls.next += 1;
            let number = calls.next;
            calls.running.insert(number, (caller.clone(), id.clone(), sender));
            Entered(self, number)
        };
        let _ = receiver.await;
    }

    pub(super) fn cancel(&self, caller: &Caller, id: &str) {
        let running = &mut lock(&self.0).running;
        let fitting = running.iter().filter(|(_, call)| call.0.id() == caller.id() && call.1 == id);
        if let [number] = fitting.map(|(number, _)| *number).collect::<Vec<_>>()[..] {
            running.remove(&number);
        }
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).running.remove(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_the_callers_own_unambiguous_call_is_cancelled() {
        let (calls, id) = (Cancellations::default(), Bytes::from("1"));
        let (ours, theirs) = (Caller::key("ours", None), Caller::key("theirs", None));
        let mut first = calls.cancelled(&ours, &id).boxed();
        let mut second = calls.cancelled(&ours, &id).boxed();
        assert!((&mut first).now_or_never().is_none() && (&mut second).now_or_never().is_none());
        calls.cancel(&ours, "1");
        drop(second);
        calls.cancel(&theirs, "1");
        assert!((&mut first).now_or_never().is_none());
        calls.cancel(&ours, "1");
        assert!(first.now_or_never().is_some());
    }
}
