//! Tells what kind of description some bytes hold, and hands it to its reader.

use countersign_contract::Catalog;
use url::Url;

use crate::document::{Document, Lookup, Node, Parser, Wanted};
use crate::draft::{CatalogBuilder, Draft};
use crate::error::Unsupported;
use crate::limits::Meter;
use crate::{Error, Kind, Options, graphql, mcp, openapi};

pub(crate) enum Description {
    OpenApi(Box<OpenApi>),
    /// With the memory that its tree takes.
    Mcp(Node, usize),
    Graphql(String),
}

pub(crate) struct OpenApi {
    document: Document,
    parser: Parser,
    /// YAML has no closing bracket, so a file that is cut short still parses.
    yaml: Option<Ending>,
}

#[derive(PartialEq)]
enum Ending {
    AfterLine,
    WithinLine,
}

impl Description {
    pub(crate) fn parse(bytes: &[u8], location: Url) -> Result<Self, Error> {
        let mut parser = Parser::default();
        let text = parser.text(bytes)?;
        match text.trim_start().chars().next() {
            None => return Err(Error::Empty),
            Some('<') => return Err(Error::Recognise),
            _ if graphql::is_sdl(&text) => return Ok(Self::Graphql(text.into_owned())),
            _ => {}
        }
        let root = parser.tree(&text)?;
        if openapi::recognises(&root) {
            let ending = if text.ends_with('\n') { Ending::AfterLine } else { Ending::WithinLine };
            let yaml = (!text.trim_start().starts_with('{')).then_some(ending);
            let document = Document::new(root, location);
            return Ok(Self::OpenApi(Box::new(OpenApi { document, parser, yaml })));
        }
        match graphql::sdl_of_introspection(&root) {
            Some(sdl) => Ok(Self::Graphql(sdl?)),
            None if mcp::recognises(&root) => Ok(Self::Mcp(root, parser.held())),
            None => Err(Error::Recognise),
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::OpenApi(_) => Kind::OpenApi,
            Self::Mcp(..) => Kind::Mcp,
            Self::Graphql(_) => Kind::Graphql,
        }
    }

    /// The sibling files to look for next. Adding them can make it want more.
    pub(crate) fn take_wanted(&mut self) -> Result<Vec<Wanted>, Error> {
        let Self::OpenApi(openapi) = self else { return Ok(Vec::new()) };
        Ok(openapi.document.take_wanted()?)
    }

    pub(crate) fn add(&mut self, wanted: &Wanted, lookup: &Lookup) -> Result<(), Error> {
        let Self::OpenApi(openapi) = self else { return Ok(()) };
        Ok(openapi.document.add(wanted, lookup, &mut openapi.parser)?)
    }

    /// From here on it can only tell which files are wanted.
    pub(crate) fn keep_only_references(&mut self) {
        if let Self::OpenApi(openapi) = self {
            openapi.document.keep_only_references();
        }
    }

    pub(crate) fn into_catalog(self, options: &Options) -> Result<Catalog, Error> {
        let meter = Meter::default();
        let mut catalog = CatalogBuilder::new(options, &meter);
        match self {
            Self::OpenApi(openapi) => {
                meter.hold(openapi.parser.held())?;
                let mut dangling = Dangling::default();
                openapi::read(&openapi.document, &meter, &mut |draft| {
                    dangling.note(&draft);
                    catalog.add(draft)
                })?;
                openapi.check_whole(dangling)?;
                catalog.finish()
            }
            Self::Mcp(root, held) => {
                meter.hold(held)?;
                mcp::read(&root, &meter, &mut |draft| catalog.add(draft))?;
                catalog.finish()
            }
            Self::Graphql(sdl) => {
                let graph = graphql::read(sdl, &meter, &mut |draft| catalog.add(draft))?;
                Ok(catalog.finish()?.with_graph(graph))
            }
        }
    }
}

/// The operations that refer to a part of the root file which is not there.
#[derive(Default)]
struct Dangling {
    first: Option<String>,
    count: usize,
    of: usize,
}

impl Dangling {
    fn note(&mut self, draft: &Draft) {
        self.of += 1;
        if let Err(Unsupported::Dangling(reference)) = &draft.call
            && reference.starts_with('#')
        {
            self.count += 1;
            self.first.get_or_insert_with(|| reference.clone());
        }
    }
}

impl OpenApi {
    /// One dangling `$ref` is a slip. In YAML that stops mid-line, or in most operations, it means
    /// that the rest of the file is missing.
    fn check_whole(&self, dangling: Dangling) -> Result<(), Error> {
        const ENOUGH_TO_TELL: usize = 5;
        let Some(ending) = &self.yaml else { return Ok(()) };
        let is_most = dangling.count >= ENOUGH_TO_TELL && dangling.count * 2 > dangling.of;
        let sign = match ending {
            Ending::WithinLine => "its last line has no end",
            Ending::AfterLine if is_most => "most of its operations refer to missing parts",
            Ending::AfterLine => return Ok(()),
        };
        dangling.first.map_or(Ok(()), |first| {
            Err(Error::CutShort(format!("{sign}, and {first} is not in it")))
        })
    }
}
