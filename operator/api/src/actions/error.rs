use crate::resources::{Condition, Reason};

/// Why an action is refused. Nothing is to be written then.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ActionError {
    /// A name means nothing in this product.
    #[error("{0}")]
    NotFound(String),
    /// A name means several things.
    #[error("{0}")]
    Ambiguous(String),
    /// The contract is no longer the one that the person was shown.
    #[error("{0} has changed since you saw it, so this did nothing; review it again")]
    Changed(String),
    /// The Product's policy would not count this person's approval.
    #[error("cannot approve {capability}: {why} ({})", Reason::PolicyRefused)]
    PolicyRefused { capability: String, why: String },
    /// The product is in no state for it.
    #[error("{0}")]
    Conflict(String),
}

impl From<Condition> for ActionError {
    fn from(condition: Condition) -> Self {
        Self::Conflict(condition.message)
    }
}
