use crate::resources::{Actor, Via};

/// Whoever acts, as an approval policy sees them.
#[derive(Clone, Debug)]
pub struct User {
    pub actor: Actor,
    pub groups: Vec<String>,
}

impl User {
    /// Whether they will sign the edits.
    pub fn signs(&self) -> bool {
        self.actor.via == Via::Signature
    }
}
