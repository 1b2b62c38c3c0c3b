//! What the runtime tells its operators: a log line, metrics and a span for each call.

mod log;
mod metrics;
mod record;
mod trace;

use std::sync::Arc;
use std::time::Duration;

use countersign_contract::config::RuntimeConfig;
pub use record::Record;
use serde_json::json;
pub use trace::Error;
pub(crate) use trace::Parent;

use self::log::Log;
use self::metrics::Metrics;
use self::trace::Exporter;
use crate::refusal::CallRefusal;

const FLUSH_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Telemetry {
    config: Arc<RuntimeConfig>,
    log: Arc<Log>,
    /// What every line says.
    log_fields: String,
    metrics: Metrics,
    tracer: Option<Exporter>,
}

impl Telemetry {
    pub(crate) fn start(config: &Arc<RuntimeConfig>) -> Result<Arc<Self>, Error> {
        let tracing = config.serving.tracing.as_ref();
        Ok(Arc::new(Self {
            config: Arc::clone(config),
            tracer: tracing.map(|tracing| Exporter::start(tracing, config)).transpose()?,
            log: Log::start(std::io::stdout()),
            log_fields: format!(
                r#","event":"call","installation":{},"version":{}"#,
                json!(config.installation),
                json!(config.version)
            ),
            metrics: Metrics::new(config),
        }))
    }

    pub(crate) fn turned_away(&self, refusal: &CallRefusal) {
        self.metrics.refused_requests.get_or_create(&[("code", refusal.code.as_str())]).inc();
    }

    pub(crate) fn metrics_page(&self) -> String {
        self.metrics.encode()
    }

    /// Blocks until what is buffered has been sent, or for a few seconds.
    pub(crate) fn flush(&self) {
        self.log.flush(FLUSH_TIME);
        if let Some(tracer) = &self.tracer {
            tracer.stop(FLUSH_TIME);
        }
    }
}
