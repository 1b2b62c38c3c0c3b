//! The catalog gateway.
