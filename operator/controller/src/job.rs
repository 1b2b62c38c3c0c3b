//! Slow work that one reconcile starts and a later one collects.

use std::sync::Arc;

use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

/// Dropping it cancels it.
pub(crate) struct Job<T> {
    result: oneshot::Receiver<T>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> Job<T> {
    pub(crate) fn spawn(
        wake: &Arc<Notify>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Self {
        let (sender, result) = oneshot::channel();
        let wake = wake.clone();
        let task = tokio::spawn(async move {
            if sender.send(work.await).is_ok() {
                wake.notify_one();
            }
        });
        Self { result, _task: AbortOnDropHandle::new(task) }
    }

    /// Empties the slot if its job has ended, and returns the result unless the job panicked.
    pub(crate) fn collect(slot: &mut Option<Self>) -> Option<T> {
        let result = slot.as_mut()?.result.try_recv();
        if !matches!(result, Err(oneshot::error::TryRecvError::Empty)) {
            *slot = None;
        }
        result.ok()
    }
}
