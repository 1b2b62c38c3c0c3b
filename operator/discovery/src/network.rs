//! Descriptions that are fetched, and backends that describe themselves.

use std::collections::BTreeMap;
use std::time::Duration;

use countersign_contract::Catalog;
use countersign_upstream::{Backend, ErrorKind, fetch, fetch_with_base};
use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::document::{Lookup, Wanted, local_url};
use crate::fetched::{Fetched, Opened, Reading};
use crate::turns::in_turn;
use crate::{Error, Limit, MAX_BYTES, Options, graphql};

const CONCURRENT_FETCHES: usize = 4;
/// For all of them. Each has a minute of its own, and there may be thousands.
const SIBLINGS_TIMEOUT: Duration = Duration::from_secs(600);

/// Fetches a description and its siblings, which must be on the same origin. With a `backend`, its
/// TLS settings apply, and its credential goes to that origin and to no other.
pub async fn from_url(
    url: &str,
    backend: Option<&Backend>,
    options: &Options,
) -> Result<Catalog, Error> {
    Ok(read_url(url, backend, options.clone()).await?.catalog)
}

/// Lists an MCP server's tools.
pub async fn from_mcp(backend: &Backend, options: &Options) -> Result<Catalog, Error> {
    Ok(read_mcp(backend, options.clone()).await?.catalog)
}

/// Asks a GraphQL server for its schema.
pub async fn from_graphql(backend: &Backend, options: &Options) -> Result<Catalog, Error> {
    Ok(read_graphql(backend, options.clone()).await?.catalog)
}

/// A description whose siblings are being fetched. A slow host must not hold a turn or its memory,
/// so each file is parsed only to learn what it refers to, and all are parsed again at the end.
struct Incomplete {
    opened: Opened,
    wanted: Vec<Wanted>,
}

enum Root {
    Alone(Reading),
    WithSiblings(Incomplete),
}

pub(crate) async fn read_url(
    url: &str,
    backend: Option<&Backend>,
    options: Options,
) -> Result<Reading, Error> {
    let url = Url::parse(url).map_err(Error::ParseUrl)?;
    let fetched = fetch_with_base(&url, backend, MAX_BYTES).await;
    let (bytes, location) = fetched.map_err(failed("fetching the description"))?;
    let for_root = options.clone();
    match in_turn(move || Root::of(Fetched::new(bytes.into(), location), &for_root)).await? {
        Root::Alone(reading) => Ok(reading),
        Root::WithSiblings(incomplete) => read(incomplete.complete(backend).await?, options).await,
    }
}

impl Root {
    fn of(fetched: Fetched, options: &Options) -> Result<Self, Error> {
        let mut description = fetched.parse_root()?;
        let wanted = description.take_wanted()?;
        if wanted.is_empty() {
            return Opened { fetched, description }.read(options).map(Self::Alone);
        }
        description.keep_only_references();
        Ok(Self::WithSiblings(Incomplete { opened: Opened { fetched, description }, wanted }))
    }
}

impl Incomplete {
    async fn complete(self, backend: Option<&Backend>) -> Result<Fetched, Error> {
        let Self { mut opened, mut wanted } = self;
        let deadline = Instant::now() + SIBLINGS_TIMEOUT;
        while !wanted.is_empty() {
            let fetches = stream::iter(wanted).map(|file| fetch_sibling(file, backend));
            let mut fetches = fetches.buffered(CONCURRENT_FETCHES);
            while let Some((file, lookup)) =
                timeout_at(deadline, fetches.next()).await.map_err(|_| Limit::Fetching)?
            {
                let add = move || {
                    opened.description.add(&file, &lookup)?;
                    opened.fetched.add(&file, lookup)?;
                    Ok(opened)
                };
                opened = in_turn(add).await?;
            }
            wanted = opened.description.take_wanted()?;
        }
        Ok(opened.fetched)
    }
}

pub(crate) async fn read_mcp(backend: &Backend, options: Options) -> Result<Reading, Error> {
    let tools = backend.list_tools().await.map_err(failed("listing the MCP server's tools"))?;
    in_turn(move || {
        let result = serde_json::to_vec(&BTreeMap::from([("tools", tools)]));
        let fetched = Fetched::new(result.expect("JSON serialises"), local_url(""));
        fetched.open_as_it_is()?.read(&options)
    })
    .await
}

pub(crate) async fn read_graphql(backend: &Backend, options: Options) -> Result<Reading, Error> {
    let first = backend.graphql(graphql::INTROSPECTION).await.map_err(failed("introspection"))?;
    let data = match in_turn(move || Ok(graphql::fuller_introspection(&first).ok_or(first))).await?
    {
        Ok(fuller) => backend.graphql(&fuller).await.map_err(failed("introspection"))?,
        Err(first) => first,
    };
    read(Fetched::new(data.into(), local_url("")), options).await
}

async fn read(fetched: Fetched, options: Options) -> Result<Reading, Error> {
    in_turn(move || fetched.open_as_it_is()?.read(&options)).await
}

async fn fetch_sibling(file: Wanted, backend: Option<&Backend>) -> (Wanted, Lookup) {
    let lookup = match fetch(file.url.as_str(), backend, MAX_BYTES).await {
        Ok(bytes) => Lookup::Found(bytes.into()),
        Err(cause) if matches!(cause.kind(), ErrorKind::Refused { status: 404 | 410, .. }) => {
            Lookup::Absent("is missing")
        }
        Err(cause) => Lookup::Failed(failed("fetching it")(cause).to_string()),
    };
    (file, lookup)
}

fn failed(step: &'static str) -> impl Fn(countersign_upstream::Error) -> Error {
    move |cause| match cause.kind() {
        ErrorKind::TooLarge { .. } => Limit::Bytes.into(),
        _ => Error::Fetch { step, cause },
    }
}
