//! Request bodies: an object's fields become arguments, and anything else the one argument `body`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use countersign_contract::binding::{Body, BodyField, Encoding, Location};

use super::arguments::Arguments;
use super::parameters::{name_of, style_of};
use super::{Reader, media};
use crate::document::Node;
use crate::error::Unsupported;
use crate::schema::{CROSS_FIELD, Edge, Named, Part, Prose, Shape};

/// How deep alternatives and rules across fields are followed.
const RULE_DEPTH: u8 = 6;

/// The one media type of a body that will be sent.
struct Offer<'d> {
    media_type: &'d str,
    schema: Edge<'d>,
    required: bool,
    /// How the description wants some fields encoded. Their `argument` is not known yet.
    encodings: BTreeMap<String, BodyField>,
}

impl<'d> Reader<'d> {
    pub(super) fn bind_body(
        &mut self,
        method: &str,
        operation: &'d Node,
        parameters: &[&'d Node],
        arguments: &mut Arguments<'d>,
    ) -> Result<Option<Body>, Unsupported> {
        let offer = match operation.get("requestBody") {
            Some(body) => self.openapi_offer(self.document.resolve(body)?)?,
            None => self.swagger_offer(operation, parameters),
        };
        let Some(offer) = offer else { return Ok(None) };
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
        };
        let is_structured = !matches!(encoding, Encoding::Text | Encoding::Binary);
        if is_structured && self.flattens(&shape, arguments)? {
            self.bind_fields(&offer, &shape, &mut body, arguments)?;
            if body.fields.is_empty() && (!body.required || matches!(method, "GET" | "HEAD")) {
                return Ok(None);
            }
        } else {
            self.bind_whole(&offer, &shape, &mut body, arguments)?;
        }
        body.fields.sort_by(|a, b| a.argument.cmp(&b.argument));
        Ok(Some(body))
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
        let encodings = content.members("encoding").iter().map(|(name, encoding)| {
            let is_styled = encoding.get("style").or(encoding.get("explode")).is_some();
            let content_type = encoding.text("contentType").filter(|name| media::is_concrete(name));
            let field = BodyField {
                style: is_styled.then(|| style_of(encoding, Location::Query)),
                content_type: content_type.map(str::to_owned),
                ..BodyField::default()
            };
            (name.to_string(), field)
        });
        Ok(Offer {
            media_type,
            schema: self.requests.edge(content.get("schema")).described_by(body),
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
        Some(Offer { media_type, schema, required: is_required, encodings })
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
        Ok(!fields.keys().any(|name| arguments.has(name))
            && self.speaks_only_of(&rules, fields, RULE_DEPTH)?)
    }

    /// Whether a rule would hold just the same among other arguments.
    fn speaks_only_of(
        &mut self,
        rule: &Shape<'d>,
        fields: &Named<'d>,
        depth: u8,
    ) -> Result<bool, Unsupported> {
        let is_portable = |keyword| {
            CROSS_FIELD.contains(&keyword) || ["properties", "required", "type"].contains(&keyword)
        };
        let described =
            rule.properties().into_iter().flat_map(|named| named.keys().map(|name| &**name));
        if depth == 0
            || !rule.keywords().all(is_portable)
            || !described.chain(rule.required()).all(|name| fields.contains_key(name))
        {
            return Ok(false);
        }
        for (_, edge) in rule.edges().into_iter().filter(|(place, _)| place.keyword != "properties")
        {
            let inner = self.requests.get(edge.id)?;
            if !self.speaks_only_of(&inner, fields, depth - 1)? {
                return Ok(false);
            }
        }
        Ok(true)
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
            Encoding::Multipart => BodyField { file: self.is_file(edge, RULE_DEPTH)?, ..given },
            Encoding::Form => given,
            _ => BodyField::default(),
        };
        Ok(BodyField { name: name.to_owned(), ..field })
    }

    fn has_files(&mut self, body: Edge<'d>) -> Result<bool, Unsupported> {
        for edge in self.requests.get(body.id)?.properties().into_iter().flat_map(Named::values) {
            if self.is_file(*edge, RULE_DEPTH)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A file, a list of files, or a choice of nothing else.
    fn is_file(&mut self, edge: Edge<'d>, depth: u8) -> Result<bool, Unsupported> {
        let shape = self.requests.get(edge.id)?;
        if shape.is_binary() || (shape.has("contentMediaType") && !shape.has("contentEncoding")) {
            return Ok(true);
        }
        let mut found = false;
        for inner in shape.one("items").into_iter().chain(shape.alternatives()) {
            if self.requests.get(inner.id)?.data("type").is_some_and(|kind| kind == "null") {
                continue;
            }
            found = depth > 0 && self.is_file(inner, depth - 1)?;
            if !found {
                break;
            }
        }
        Ok(found)
    }

    /// The schema of a file in a tool call, as many times as the description allows one.
    fn file_argument(&mut self, edge: Edge<'d>) -> Result<Edge<'d>, Unsupported> {
        let shape = self.requests.get(edge.id)?;
        let file = self.file();
        let files =
            |bounds: Shape<'d>| bounds.with_data("type", "array").with("items", Part::One(file));
        let mut either = false;
        for alternative in shape.alternatives() {
            either |= self.requests.get(alternative.id)?.has("items");
        }
        let argument = if shape.has("items") {
            self.requests.add(files(shape.filtered(|key| matches!(key, "minItems" | "maxItems"))))
        } else if either {
            let several = self.requests.add(files(Shape::default()));
            self.requests.add(Shape::default().with("anyOf", Part::List(vec![file, several])))
        } else {
            file
        };
        Ok(Edge { prose: Prose { examples: &[], ..edge.prose }, ..argument })
    }

    fn file(&mut self) -> Edge<'d> {
        let content = self.requests.add(base64());
        let text = self.requests.add(Shape::default().with_data("type", "string"));
        let members = [("content", content), ("contentType", text), ("filename", text)];
        let named = (Shape::default().with_data("type", "object"))
            .with("properties", Part::Named(members.map(|(name, edge)| (name.into(), edge)).into()))
            .with_data("required", vec!["content"])
            .with_data("additionalProperties", false);
        let named = self.requests.add(named);
        self.requests.add(Shape::default().with("anyOf", Part::List(vec![content, named])))
    }
}

fn base64<'d>() -> Shape<'d> {
    Shape::default().with_data("type", "string").with_data("contentEncoding", "base64")
}
