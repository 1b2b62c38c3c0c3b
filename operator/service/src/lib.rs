//! What the runtime and the sign-in server share: how they [`listen`], reach a [`database`] and
//! serve a [`page`].

pub mod database;
pub mod listen;
pub mod page;
