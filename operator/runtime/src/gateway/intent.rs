//! An intent is a run that has passed the checks of its contract, and has not started.

use std::sync::Arc;

use super::trail::Trail;
use super::web_url;
use crate::auth::Caller;
use crate::executor::{Arguments, Tool};

pub(super) struct Intent {
    pub(super) caller: Caller,
    pub(super) tool: Arc<Tool>,
    pub(super) arguments: Arguments,
    /// The caller's own, in their canonical spelling.
    pub(super) params: String,
    pub(super) trail: Trail,
}

impl Intent {
    pub(super) fn web_url_template(&self) -> Option<String> {
        Some(web_url::with_params(self.tool.web_url.as_ref()?, self.arguments.as_str()))
    }
}
