//! What the reconciler and the enforcer tell each other.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use countersign_api::resources::{Condition, Reason, some_of};
use countersign_api::restrictions::ToolNames;
use countersign_contract::config::Restrictions;
use tokio::sync::Notify;

use super::delivery::Report;

pub(crate) struct Stops {
    /// From the reconciler, once it has read the product.
    names: Mutex<Option<Arc<ToolNames>>>,
    /// From the enforcer, by customer.
    reports: Mutex<HashMap<String, Report>>,
    wake_reconciler: Arc<Notify>,
    wake_enforcer: Arc<Notify>,
}

/// Whether some restrictions have reached some customers.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Confirmation {
    /// How many are still being tried.
    pub pending: usize,
    /// By customer: why it has not.
    pub missed: BTreeMap<String, String>,
}

impl Stops {
    pub(crate) fn new(wake_reconciler: Arc<Notify>, wake_enforcer: Arc<Notify>) -> Self {
        Self { names: Mutex::default(), reports: Mutex::default(), wake_reconciler, wake_enforcer }
    }

    pub(crate) fn set_names(&self, names: &Arc<ToolNames>) {
        if !lock(&self.names).replace(names.clone()).is_some_and(|old| Arc::ptr_eq(&old, names)) {
            self.wake_enforcer.notify_one();
        }
    }

    pub(super) fn names(&self) -> Option<Arc<ToolNames>> {
        lock(&self.names).clone()
    }

    pub(super) fn set_report(&self, customer: &str, report: Option<Report>) {
        let mut reports = lock(&self.reports);
        let is_news = report.is_some() && reports.get(customer) != report.as_ref();
        match report {
            Some(report) => reports.insert(customer.to_owned(), report),
            None => reports.remove(customer),
        };
        if is_news {
            self.wake_reconciler.notify_one();
        }
    }

    pub(crate) fn confirm<'a>(
        &self,
        asked: impl IntoIterator<Item = (&'a str, &'a Restrictions)>,
    ) -> Confirmation {
        let (reports, mut confirmation) = (lock(&self.reports), Confirmation::default());
        for (customer, asked) in asked.into_iter().filter(|(_, it)| **it != Restrictions::default())
        {
            match reports.get(customer).filter(|report| report.wanted.covers(asked)) {
                Some(report) if report.in_force.iter().all(|it| it.covers(asked)) => {}
                Some(Report { fault: Some(why), .. }) => {
                    confirmation.missed.insert(customer.to_owned(), why.clone());
                }
                _ => confirmation.pending += 1,
            }
        }
        confirmation
    }
}

impl Confirmation {
    /// `what` is the stop, as the subject of a sentence.
    pub(crate) fn not_enforced(&self, what: &str) -> Option<Condition> {
        let (first, why) = self.missed.first_key_value()?;
        let customers = some_of(self.missed.keys());
        Some(
            Reason::NotEnforced
                .because(format!("{what} has not reached {customers}; at {first}, {why}")),
        )
    }

    /// What to report in place of `otherwise`. A stop that was confirmed for the present spec is not
    /// doubted while a new leader asks again.
    pub(crate) fn or(&self, otherwise: Condition, was_ready: bool) -> Condition {
        match self.not_enforced("a stop") {
            Some(missed) => missed,
            None if self.pending > 0 && otherwise.is_ready() && !was_ready => Self::enforcing(),
            None => otherwise,
        }
    }

    pub(super) fn enforcing() -> Condition {
        Reason::Enforcing.because("waiting for the pods to confirm their restrictions")
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
