//! A description's files, and the `$ref`s among them.

mod builder;
mod node;
mod parse;
mod yaml;

use std::collections::BTreeMap;

pub(crate) use node::{Node, PARSED_OBJECT_BYTES};
pub(crate) use parse::Parser;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::Error;
use crate::error::Unsupported;
use crate::limits::{Limit, MAX_FILES, MAX_NESTING};

/// For anchors, wanted files, and the names of files in references. Each repeats a path that the
/// description writes once.
const MAX_INDEX_BYTES: usize = 32 << 20;

/// What came of looking for a sibling file.
pub(crate) enum Lookup {
    Found(Vec<u8>),
    /// Completes "the file …, which".
    Absent(&'static str),
    Failed(String),
}

/// A file that some `$ref` names.
pub(crate) struct Wanted {
    pub(crate) url: Url,
    /// Its path from the root file's folder.
    pub(crate) name: String,
}

/// Every `$ref` in here has the form `file#fragment`, where the file is named from the root file's
/// folder and the root's own name is empty. So a node means the same wherever it is met.
pub(crate) struct Document {
    pub(crate) root: Node,
    location: Url,
    siblings: BTreeMap<String, Result<Node, Unsupported>>,
    /// The pointer to each `$anchor`, by `file#anchor`.
    anchors: BTreeMap<String, String>,
    wanted: Vec<Wanted>,
    index_bytes: usize,
    keeps_trees: bool,
}

impl Document {
    pub(crate) fn new(mut root: Node, location: Url) -> Self {
        let mut document = Self {
            root: Node::Null,
            location: location.clone(),
            siblings: BTreeMap::new(),
            anchors: BTreeMap::new(),
            wanted: Vec::new(),
            index_bytes: 0,
            keeps_trees: true,
        };
        document.index(&mut root, &Wanted { url: location, name: String::new() }, &mut Vec::new());
        Self { root, ..document }
    }

    /// A document that stands alone.
    pub(crate) fn detached(root: Node) -> Result<Self, Limit> {
        let document = Self::new(root, local_url(""));
        document.check_index().map(|()| document)
    }

    fn check_index(&self) -> Result<(), Limit> {
        if self.index_bytes > MAX_INDEX_BYTES { Err(Limit::Memory) } else { Ok(()) }
    }

    /// From here on it can only tell which files are wanted.
    pub(crate) fn keep_only_references(&mut self) {
        (self.root, self.keeps_trees) = (Node::Null, false);
    }

    /// The files that are referred to and have not been looked for yet.
    pub(crate) fn take_wanted(&mut self) -> Result<Vec<Wanted>, Limit> {
        if self.siblings.len() > MAX_FILES {
            return Err(Limit::Files);
        }
        self.check_index()?;
        Ok(std::mem::take(&mut self.wanted))
    }

    /// A file that cannot be used matters only once an operation needs it: examples and code
    /// samples are referred to as well.
    pub(crate) fn add(
        &mut self,
        wanted: &Wanted,
        lookup: &Lookup,
        parser: &mut Parser,
    ) -> Result<(), Limit> {
        let file = wanted.name.clone();
        let sibling = match lookup {
            Lookup::Absent(why) => Err(Unsupported::AbsentFile { file, why }),
            Lookup::Failed(cause) => Err(Unsupported::BrokenFile { file, cause: cause.clone() }),
            Lookup::Found(bytes) => match parser.text(bytes).and_then(|text| parser.tree(&text)) {
                Ok(mut node) => {
                    self.index(&mut node, wanted, &mut Vec::new());
                    Ok(if self.keeps_trees { node } else { Node::Null })
                }
                Err(Error::Limit(limit)) => return Err(limit),
                Err(error) => Err(Unsupported::BrokenFile { file, cause: error.to_string() }),
            },
        };
        self.siblings.insert(wanted.name.clone(), sibling);
        Ok(())
    }

    /// What one `$ref` names.
    pub(crate) fn target(&self, reference: &str) -> Result<&Node, Unsupported> {
        let (file, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let root = match self.siblings.get(file) {
            Some(sibling) => sibling.as_ref().map_err(Clone::clone)?,
            None => &self.root,
        };
        let found = match self.anchors.get(reference) {
            Some(pointer) => root.at(pointer),
            None => root.at(&percent_decode_str(fragment).decode_utf8_lossy()),
        };
        found.or_else(|| root.at(fragment)).ok_or_else(|| Unsupported::Dangling(reference.into()))
    }

    /// A node itself, or what its chain of `$ref`s ends in.
    pub(crate) fn resolve<'d>(&'d self, start: &'d Node) -> Result<&'d Node, Unsupported> {
        let mut node = start;
        for _ in 0..MAX_NESTING {
            let Some(reference) = node.text("$ref") else { return Ok(node) };
            node = self.target(reference)?;
        }
        Err(Unsupported::Circular(start.text("$ref").unwrap_or_default().into()))
    }

    /// The members of a section, which Swagger and OpenAPI each keep at a pointer of their own.
    pub(crate) fn components(&self, pointers: [&str; 2]) -> impl Iterator<Item = &Node> {
        let sections = pointers.map(|pointer| self.resolve(self.root.at(pointer)?).ok());
        let members = sections.into_iter().flatten().flat_map(Node::entries);
        members.filter_map(|(_, member)| self.resolve(member).ok())
    }

    /// Rewrites a file's references, and notes its anchors and the files that it wants.
    fn index<'n>(&mut self, node: &'n mut Node, file: &Wanted, trail: &mut Vec<Step<'n>>) {
        match node {
            Node::List(items) => {
                for (position, item) in items.iter_mut().enumerate() {
                    trail.push(Step::Item(position));
                    self.index(item, file, trail);
                    trail.pop();
                }
            }
            Node::Map(entries) => {
                for (key, value) in entries {
                    match (&**key, value) {
                        _ if self.check_index().is_err() => return,
                        ("$ref", Node::Text(reference)) => self.rewrite(reference, file),
                        ("$anchor", Node::Text(anchor)) => {
                            let pointer: String = trail.iter().map(Step::pointer).collect();
                            let anchor = format!("{}#{anchor}", file.name);
                            self.index_bytes +=
                                anchor.len() + pointer.len() + 2 * size_of::<Wanted>();
                            self.anchors.insert(anchor, pointer);
                        }
                        (key, inner @ (Node::List(_) | Node::Map(_))) => {
                            trail.push(Step::Key(key));
                            self.index(inner, file, trail);
                            trail.pop();
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    fn rewrite(&mut self, reference: &mut Box<str>, from: &Wanted) {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let file = match address {
            "" if from.name.is_empty() => return,
            "" => from.name.clone(),
            _ => self.want(address, &from.url),
        };
        self.index_bytes += file.len();
        *reference = format!("{file}#{fragment}").into();
    }

    /// The name of the file at an address, which is wanted unless it is on another origin.
    fn want(&mut self, address: &str, from: &Url) -> String {
        let url = from.join(address).ok();
        if url.as_ref().is_some_and(|url| self.is_root(url)) {
            return String::new();
        }
        let relative = url.as_ref().and_then(|url| self.location.make_relative(url));
        let name = relative.clone().unwrap_or_else(|| address.to_owned());
        if !self.siblings.contains_key(&name) {
            self.index_bytes += 4 * (name.len() + size_of::<Wanted>());
            let why = match url.filter(|_| relative.is_some()) {
                Some(url) => {
                    self.wanted.push(Wanted { url, name: name.clone() });
                    "was not given with the description"
                }
                None => "is not on the description's own origin",
            };
            let absent = Unsupported::AbsentFile { file: name.clone(), why };
            self.siblings.insert(name.clone(), Err(absent));
        }
        name
    }

    fn is_root(&self, url: &Url) -> bool {
        self.location.make_relative(url).is_some_and(|relative| relative.is_empty())
    }
}

enum Step<'n> {
    Key(&'n str),
    Item(usize),
}

impl Step<'_> {
    fn pointer(&self) -> String {
        match self {
            Self::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Self::Item(position) => format!("/{position}"),
        }
    }
}

/// Stands for a file that was not fetched, so that no message or hash holds a machine's paths.
pub(crate) fn local_url(file_name: &str) -> Url {
    let mut url = Url::parse("file:///folder").expect("a valid URL");
    url.path_segments_mut().expect("a URL with a path").push(file_name);
    url
}
