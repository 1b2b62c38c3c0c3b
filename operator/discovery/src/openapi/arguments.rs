//! The flat arguments of one tool.

use std::borrow::Cow;

use crate::naming::first_free;
use crate::schema::{Edge, Named, Part, Shape};

#[derive(Default)]
pub(super) struct Arguments<'d> {
    named: Named<'d>,
    required: Vec<String>,
    /// Keywords for the root, beside its properties.
    pub(super) rules: Shape<'d>,
}

impl<'d> Arguments<'d> {
    pub(super) fn has(&self, name: &str) -> bool {
        self.named.contains_key(name)
    }

    /// Returns the argument's name, which ends in its place when another had the name first.
    pub(super) fn add(
        &mut self,
        name: &str,
        place: &str,
        edge: Edge<'d>,
        required: bool,
    ) -> String {
        let argument = if self.has(name) {
            first_free(&format!("{name}_{place}"), |candidate| self.has(candidate))
        } else {
            name.to_owned()
        };
        self.named.insert(Cow::Owned(argument.clone()), edge);
        self.required.extend(required.then(|| argument.clone()));
        argument
    }

    pub(super) fn into_shape(self) -> Shape<'d> {
        let mut shape = (self.rules.with_data("type", "object"))
            .with_data("additionalProperties", false)
            .with("properties", Part::Named(self.named));
        shape.require(self.required);
        shape
    }
}
