//! Parsing takes seconds and hundreds of MiB, so it runs on blocking threads, two at a time.

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::Error;

static TURNS: Semaphore = Semaphore::const_new(2);

/// The thread holds the turn, since it runs on when its caller has stopped waiting.
pub(crate) async fn in_turn<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let turn = TURNS.acquire().await.expect("the semaphore is never closed");
    spawn_blocking(move || {
        let _turn = turn;
        work()
    })
    .await?
}
