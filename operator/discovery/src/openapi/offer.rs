//! Which of a request body's media types is sent, in either version's way to describe it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use countersign_contract::binding::{BodyField, Encoding, Location};

use super::parameters::{name_of, style_of};
use super::{Reader, media};
use crate::document::Node;
use crate::error::Unsupported;
use crate::schema::{Edge, Named, Part, Shape};

/// The one media type of a body that will be sent.
pub(super) struct Offer<'d> {
    pub(super) media_type: &'d str,
    pub(super) schema: Edge<'d>,
    /// The schema as the description has it, if it has one for the whole body.
    pub(super) written: Option<&'d Node>,
    pub(super) required: bool,
    /// How the description wants some fields encoded. Their `argument` is not known yet.
    pub(super) encodings: BTreeMap<String, BodyField>,
}

impl<'d> Reader<'d> {
    pub(super) fn best_offer(
        &mut self,
        operation: &'d Node,
        parameters: &[&'d Node],
    ) -> Result<Option<Offer<'d>>, Unsupported> {
        match operation.get("requestBody") {
            Some(body) => self.openapi_offer(self.document.resolve(body)?),
            None => Ok(self.swagger_offer(operation, parameters)),
        }
    }

    fn openapi_offer(&mut self, body: &'d Node) -> Result<Option<Offer<'d>>, Unsupported> {
        let mut contents: Vec<_> = body.members("content").iter().collect();
        contents.sort_by_key(|(media_type, _)| media::preference(media_type));
        let is_multipart = |name: &str| media::encoding_of(name) == Encoding::Multipart;
        let multipart = contents.iter().find(|(media_type, _)| is_multipart(media_type));
        let Some((media_type, content)) = contents.first() else { return Ok(None) };
        let best = self.offer(body, media_type, content)?;
        match multipart {
            // Only multipart carries files, whatever else the same schema is listed under.
            Some((media_type, content)) if self.has_files(best.schema)? => {
                self.offer(body, media_type, content).map(Some)
            }
            _ => Ok(Some(best)),
        }
    }

    fn offer(
        &mut self,
        body: &'d Node,
        media_type: &'d str,
        content: &'d Node,
    ) -> Result<Offer<'d>, Unsupported> {
        let content = self.document.resolve(content)?;
        Unsupported::if_too_many(content.members("encoding").len(), "encodings")?;
        let encodings = content.members("encoding").iter().map(|(name, encoding)| {
            let is_styled = encoding.get("style").or(encoding.get("explode")).is_some();
            let listed = encoding.text("contentType");
            let field = BodyField {
                style: is_styled.then(|| style_of(encoding, Location::Query)),
                content_type: listed.filter(|name| media::is_concrete(name)).map(str::to_owned),
                file: listed.is_some_and(|name| media::encoding_of(name) == Encoding::Binary),
                ..BodyField::default()
            };
            (name.to_string(), field)
        });
        Ok(Offer {
            media_type,
            schema: self.requests.edge(content.get("schema")).described_by(body),
            written: content.get("schema"),
            required: body.is("required"),
            encodings: encodings.collect(),
        })
    }

    fn swagger_offer(&mut self, operation: &'d Node, parameters: &[&'d Node]) -> Option<Offer<'d>> {
        let consumed = self.swagger_media_types(operation, "consumes");
        let placed = |place: &'static str| {
            let is_there =
                move |p: &&Node| p.text("in").is_some_and(|p| p.eq_ignore_ascii_case(place));
            parameters.iter().copied().filter(is_there)
        };
        let Some(body) = placed("body").next() else {
            return self.swagger_form(&placed("formData").collect::<Vec<_>>(), &consumed);
        };
        let media_type = consumed.into_iter().min_by_key(|name| media::preference(name));
        Some(Offer {
            media_type: media_type.unwrap_or("*/*"),
            schema: self.requests.edge(body.get("schema")).described_by(body),
            written: body.get("schema"),
            required: body.is("required"),
            encodings: BTreeMap::new(),
        })
    }

    fn swagger_form(&mut self, parameters: &[&'d Node], consumed: &[&str]) -> Option<Offer<'d>> {
        let (mut fields, mut required, mut encodings) = (Named::new(), Vec::new(), BTreeMap::new());
        for parameter in parameters {
            let name = name_of(parameter)?;
            let schema = parameter.get("schema").unwrap_or(parameter);
            let edge = self.requests.edge(Some(schema)).described_by(parameter);
            if parameter.text("type") == Some("array") {
                let style = Some(self.style(parameter, Location::Query));
                encodings.insert(name.clone(), BodyField { style, ..BodyField::default() });
            }
            required.extend(parameter.is("required").then(|| name.clone()));
            fields.insert(Cow::Owned(name), edge);
        }
        parameters.first()?;
        let is_required = !required.is_empty();
        let mut shape = Shape::default().with("properties", Part::Named(fields));
        shape.require(required);
        let schema = self.requests.add(shape);
        let consumes = |encoding| consumed.iter().any(|name| media::encoding_of(name) == encoding);
        let is_multipart = self.has_files(schema).unwrap_or(false)
            || (consumes(Encoding::Multipart) && !consumes(Encoding::Form));
        let media_type = if is_multipart { media::MULTIPART } else { media::FORM };
        Some(Offer { media_type, schema, written: None, required: is_required, encodings })
    }
}
