//! Whether a customer's store answers. The runtime cannot reach the API server, so it is asked.

use std::sync::LazyLock;
use std::time::Duration;

use countersign_api::resources::{Condition, Reason};
use countersign_upstream::Client;

use super::customer::Customer;
use crate::job::Job;

const PERIOD: Duration = Duration::from_secs(15);

static CLIENT: LazyLock<Client> = LazyLock::new(Client::default);

#[derive(Default)]
pub(super) struct StoreProbe {
    answers: Option<bool>,
    change: Option<Job<bool>>,
}

impl StoreProbe {
    /// Nothing, if the customer needs no store or this leader has not asked yet.
    pub(super) fn condition(&mut self, customer: Customer, has_pods: bool) -> Option<Condition> {
        let Customer { scope, plan, .. } = customer;
        if plan.settings.serving.store.is_none() {
            *self = Self::default();
            let is_needed = plan.runtime.as_ref().is_some_and(|runtime| runtime.frozen.needs.store);
            return is_needed.then(|| {
                Reason::NoStore
                    .because("its priced, root and async capabilities are refused; set spec.store")
            });
        }
        self.answers = Job::collect(&mut self.change).or(self.answers);
        if has_pods && self.change.is_none() {
            let url = format!("{}/storez", customer.service_url());
            self.change = Some(Job::spawn(&scope.wake, next_change(url, self.answers)));
        }
        Some(if self.answers? {
            Reason::StoreReachable.because("the store answers")
        } else {
            Reason::StoreUnreachable.because(
                "the store does not answer, so calls that need it are refused; the pods' logs say why",
            )
        })
    }
}

/// An answer that stays the same costs the product no reconcile.
async fn next_change(url: String, known: Option<bool>) -> bool {
    loop {
        if known.is_some() {
            tokio::time::sleep(PERIOD).await;
        }
        let answers = CLIENT.get(&url).await.is_ok();
        if Some(answers) != known {
            return answers;
        }
    }
}
