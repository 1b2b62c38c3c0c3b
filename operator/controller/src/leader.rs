//! The leader's work: for each product, one task that reconciles it and one that delivers its stops.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};

use crate::context::Context;
use crate::reconcile::Reconciler;
use crate::scope::Scope;
use crate::stops::{Enforcer, Stops};
use crate::view::View;

struct Task {
    wake: Arc<Notify>,
    handle: AbortOnDropHandle<()>,
}

pub(crate) async fn run(context: &Arc<Context>) {
    let mut products: HashMap<String, [Task; 2]> = HashMap::new();
    let mut changed = context.cache.namespaces();
    loop {
        for namespace in changed {
            let are_running =
                |tasks: &&[Task; 2]| tasks.iter().all(|task| !task.handle.is_finished());
            if !context.cache.read(&namespace, View::is_product) {
                products.remove(&namespace);
            } else if let Some(tasks) = products.get(&namespace).filter(are_running) {
                tasks.iter().for_each(|task| task.wake.notify_one());
            } else {
                products.insert(namespace.clone(), start(context, &namespace));
            }
        }
        changed = context.cache.changes().await;
    }
}

fn start(context: &Arc<Context>, namespace: &str) -> [Task; 2] {
    let [reconciling, enforcing] = [(); 2].map(|()| Scope::new(context, namespace));
    let wakes = [&reconciling, &enforcing].map(|scope| scope.wake.clone());
    let stops = Arc::new(Stops::new(wakes[0].clone(), wakes[1].clone()));
    let span = info_span!("product", namespace);
    let reconciler =
        tokio::spawn(Reconciler::new(reconciling, stops.clone()).run().instrument(span.clone()));
    let enforcer = tokio::spawn(Enforcer::new(enforcing, stops).run().instrument(span));
    let [first, second] = wakes;
    [(first, reconciler), (second, enforcer)]
        .map(|(wake, task)| Task { wake, handle: AbortOnDropHandle::new(task) })
}
