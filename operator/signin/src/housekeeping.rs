//! What the server does unasked: following its files, and clearing out its store.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::Context;
use crate::customers::Customers;
use crate::store::Store;

const RELOAD_EVERY: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_mins(10);

pub(crate) async fn reload(context: Arc<Context>) {
    loop {
        sleep(RELOAD_EVERY).await;
        let context = Arc::clone(&context);
        let reloaded = tokio::task::spawn_blocking(move || {
            context.keys.reload();
            context.customers.reload()
        });
        if let Ok(Err(error)) = reloaded.await {
            tracing::warn!(%error, "the customers cannot be read; keeping the last ones");
        }
    }
}

/// Runs now and then, and as soon as another key is in use. The store logs its own failures.
pub(crate) async fn tidy(context: Arc<Context>) {
    let Context { store, keys, customers, .. } = &*context;
    let (mut resealed, mut missing) = (String::new(), BTreeSet::new());
    let mut rounds = tokio::time::interval(TIDY_EVERY);
    rounds.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let is_round = timeout(RELOAD_EVERY, rounds.tick()).await.is_ok();
        let key = keys.prefix();
        if key != resealed && store.reseal(keys).await.is_ok() {
            tracing::info!(
                key = key.trim_end_matches('.'),
                "the records are sealed under this key"
            );
            resealed = key;
        }
        if !is_round || store.expire().await.is_err() {
            continue;
        }
        // Another replica may have gone on writing under the previous key for a while.
        let _ = store.reseal(keys).await;
        missing = erase_departed(store, customers, &missing).await;
    }
}

/// Erases the customers who were `missing` last time and still are, since another replica may hear
/// of a new customer first. Returns those who are missing now.
async fn erase_departed(
    store: &Store,
    customers: &Customers,
    missing: &BTreeSet<String>,
) -> BTreeSet<String> {
    let stored = store.installations().await.unwrap_or_default().into_iter();
    let absent: BTreeSet<_> = stored.filter(|id| customers.get(id).is_none()).collect();
    for installation in absent.intersection(missing) {
        let _ = store.erase(installation).await;
    }
    absent
}

#[cfg(test)]
mod tests {
    use countersign_service::database::Database;
    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::keys::tests::keys;
    use crate::store::{MIGRATIONS, Record};

    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    struct Of(String);

    impl Record for Of {
        fn expires_at(&self) -> i64 {
            i64::MAX
        }

        fn installation(&self) -> &str {
            &self.0
        }
    }

    #[tokio::test]
    async fn only_a_customer_who_is_missing_twice_is_erased() {
        let directory = tempfile::tempdir().unwrap();
        let listed = r#"[{"name": "acme", "id": "stays", "url": "", "members": {}}]"#;
        std::fs::write(directory.path().join("0"), listed).unwrap();
        let customers = Customers::new(directory.path().to_owned()).unwrap();
        let store = Store(Database::sqlite(directory.path().join(".db"), MIGRATIONS));
        let keys = keys(&[("token", b'a')]);
        for id in ["stays", "left"] {
            store.update(&keys, id, |record| *record = Some(Of(id.into()))).await.unwrap();
        }
        let missing = erase_departed(&store, &customers, &BTreeSet::new()).await;
        assert_eq!(store.installations().await.unwrap().len(), 2);
        erase_departed(&store, &customers, &missing).await;
        assert_eq!(store.installations().await.unwrap(), ["stays"]);
    }
}
