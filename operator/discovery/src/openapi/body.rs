//! Request bodies: an object's fields become arguments, and anything else the one argument `body`.

use std::collections::BTreeMap;
use std::rc::Rc;

use countersign_contract::binding::{Body, BodyField, Encoding};

use super::arguments::Arguments;
use super::files::base64;
use super::offer::Offer;
use super::{Reader, media};
use crate::error::Unsupported;
use crate::schema::{CROSS_FIELD, Edge, Named, Shape};

impl<'d> Reader<'d> {
    pub(super) fn bind_body(
        &mut self,
        method: &str,
        offer: &Offer<'d>,
        arguments: &mut Arguments<'d>,
    ) -> Result<Option<Body>, Unsupported> {
        let shape = self.requests.get(offer.schema.id)?;
        let encoding = match media::encoding_of(offer.media_type) {
            Encoding::Json if shape.is_binary() && !media::is_concrete(offer.media_type) => {
                Encoding::Binary
            }
            Encoding::Form if shape.is("string") => Encoding::Text,
            encoding => encoding,
        };
        let mut body = Body {
            media_type: media::to_send(offer.media_type, encoding),
            encoding,
            required: offer.required,
            argument: None,
            fields: Vec::new(),
            open: None,
        };
        let is_structured = !matches!(encoding, Encoding::Text | Encoding::Binary);
        if is_structured && self.flattens(&shape, arguments)? {
            let shape = self.with_subtypes(offer.written, shape)?;
            self.bind_fields(offer, &shape, &mut body, arguments)?;
            if body.fields.is_empty() && (!body.required || matches!(method, "GET" | "HEAD")) {
                return Ok(None);
            }
        } else {
            self.bind_whole(offer, &shape, &mut body, arguments)?;
        }
        body.fields.sort_by(|a, b| a.argument.cmp(&b.argument));
        Ok(Some(body))
    }

    /// Whether a body's fields can be arguments with none of its rules lost.
    fn flattens(
        &mut self,
        shape: &Shape<'d>,
        arguments: &Arguments<'d>,
    ) -> Result<bool, Unsupported> {
        if shape.has("type") && !shape.is("object") {
            return Ok(false);
        }
        let has_rules = shape.keywords().any(|keyword| CROSS_FIELD.contains(&keyword));
        let Some(fields) = shape.properties() else {
            let is_closed = shape.data("additionalProperties").is_some();
            return Ok(is_closed && !has_rules && !shape.has("patternProperties"));
        };
        if !has_rules {
            return Ok(true);
        }
        let rules = shape.filtered(|keyword| CROSS_FIELD.contains(&keyword));
        Ok(!fields.keys().any(|name| arguments.has(name)) && self.speak_only_of(rules, fields)?)
    }

    /// Whether rules would hold just the same among other arguments.
    fn speak_only_of(&mut self, rules: Shape<'d>, fields: &Named<'d>) -> Result<bool, Unsupported> {
        let is_portable = |keyword| {
            CROSS_FIELD.contains(&keyword) || ["properties", "required", "type"].contains(&keyword)
        };
        let rules = self.requests.add(rules);
        let rules = self.requests.with_its_rules(rules.id)?;
        Ok(rules.iter().all(|rule| {
            rule.keywords().all(is_portable)
                && rule.mentioned().all(|name| fields.contains_key(name))
        }))
    }

    fn bind_fields(
        &mut self,
        offer: &Offer<'d>,
        shape: &Shape<'d>,
        body: &mut Body,
        arguments: &mut Arguments<'d>,
    ) -> Result<(), Unsupported> {
        let mut fields = shape.properties().cloned().unwrap_or_default();
        let required: foldhash::HashSet<_> = shape.required().collect();
        if shape.data("additionalProperties").is_none() {
            for name in shape.required() {
                fields.entry(name.to_owned().into()).or_insert_with(|| self.requests.edge(None));
            }
        }
        // The fields that clash come last, so that a suffixed name never takes another's own.
        let mut fields: Vec<_> = fields.into_iter().collect();
        fields.sort_by_key(|(name, _)| arguments.has(name));
        for (name, edge) in fields {
            let field = self.field(offer, body.encoding, &name, edge)?;
            let edge = if field.file { self.file_argument(edge)? } else { edge };
            let argument = arguments.add(&name, "body", edge, required.contains(&*name));
            body.fields.push(BodyField { argument, ..field });
        }
        arguments.rules = self.requests.root_rules(shape);
        Ok(())
    }

    fn bind_whole(
        &mut self,
        offer: &Offer<'d>,
        shape: &Rc<Shape<'d>>,
        body: &mut Body,
        arguments: &mut Arguments<'d>,
    ) -> Result<(), Unsupported> {
        let text = Shape::default().with_data("type", "string");
        let schema = match body.encoding {
            Encoding::Json => offer.schema,
            Encoding::Text if shape.is("string") && !shape.is_binary() => offer.schema,
            Encoding::Text => {
                self.requests.add(text.with_data("contentMediaType", &*body.media_type))
            }
            Encoding::Binary => {
                self.requests.add(base64().with_data("contentMediaType", &*body.media_type))
            }
            Encoding::Form | Encoding::Multipart => {
                body.fields = self.encoded_members(offer, shape, body.encoding)?;
                if shape.has("type") && !shape.is("object") {
                    let why = format!("its {} body is not an object", body.media_type);
                    return Err(Unsupported::Malformed(why));
                }
                self.requests.add(Shape::clone(shape).with_data("type", "object"))
            }
        };
        let schema = Edge { prose: offer.schema.prose, ..schema };
        body.argument = Some(arguments.add("body", "body", schema, offer.required));
        Ok(())
    }

    /// The members of a whole form that are not sent in the default way.
    fn encoded_members(
        &mut self,
        offer: &Offer<'d>,
        shape: &Rc<Shape<'d>>,
        encoding: Encoding,
    ) -> Result<Vec<BodyField>, Unsupported> {
        let mut holders = vec![Rc::clone(shape)];
        for alternative in shape.alternatives() {
            holders.push(self.requests.get(alternative.id)?);
        }
        let mut members = BTreeMap::new();
        for (name, edge) in holders.iter().filter_map(|holder| holder.properties()).flatten() {
            let field = self.field(offer, encoding, name, *edge)?;
            if field.file || field.style.is_some() || field.content_type.is_some() {
                members.insert(name.to_string(), BodyField { argument: name.to_string(), ..field });
            }
        }
        Ok(members.into_values().collect())
    }

    fn field(
        &mut self,
        offer: &Offer<'d>,
        encoding: Encoding,
        name: &str,
        edge: Edge<'d>,
    ) -> Result<BodyField, Unsupported> {
        let given = offer.encodings.get(name).cloned().unwrap_or_default();
        let field = match encoding {
            Encoding::Multipart => {
                // Since OpenAPI 3.1 a file has no type, and only its encoding may say what it is.
                let is_raw = given.file && self.requests.get(edge.id)?.is_empty();
                BodyField { file: is_raw || self.is_file(edge)?, ..given }
            }
            Encoding::Form => BodyField { file: false, ..given },
            _ => BodyField::default(),
        };
        Ok(BodyField { name: name.to_owned(), ..field })
    }
}
