//! Fields of a spec that a later release added.

use serde_json::{Map, Value};

/// What the API server stores of a spec and this release's types have no place for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnknownFields(Map<String, Value>);
