//! Descriptions that are fetched, and backends that describe themselves.

use std::time::Duration;

use countersign_contract::Catalog;
use countersign_upstream::{Backend, ErrorKind, fetch, fetch_with_base};
use futures::{StreamExt, stream};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::description::Description;
use crate::document::{Lookup, Node, Wanted};
use crate::{Error, Limit, MAX_BYTES, Options, from_bytes, graphql};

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
    let url = Url::parse(url).map_err(Error::ParseUrl)?;
    let fetched = fetch_with_base(&url, backend, MAX_BYTES).await;
    let (bytes, location) = fetched.map_err(failed("fetching the description"))?;
    let mut description = spawn_blocking(move || Description::parse(&bytes, location)).await??;
    let deadline = Instant::now() + SIBLINGS_TIMEOUT;
    loop {
        let wanted = description.take_wanted()?;
        if wanted.is_empty() {
            let options = options.clone();
            return spawn_blocking(move || description.into_catalog(&options)).await?;
        }
        let fetches = stream::iter(wanted).map(|file| fetch_sibling(file, backend));
        let mut fetches = fetches.buffered(CONCURRENT_FETCHES);
        while let Some((file, lookup)) =
            timeout_at(deadline, fetches.next()).await.map_err(|_| Limit::Fetching)?
        {
            let add = move || description.add(&file, lookup).map(|()| description);
            description = spawn_blocking(add).await??;
        }
    }
}

/// Lists an MCP server's tools.
pub async fn from_mcp(backend: &Backend, options: &Options) -> Result<Catalog, Error> {
    let tools = backend.list_tools().await.map_err(failed("listing the MCP server's tools"))?;
    let options = options.clone();
    spawn_blocking(move || {
        Description::Mcp(Node::of_value(serde_json::json!(tools))).into_catalog(&options)
    })
    .await?
}

/// Asks a GraphQL server for its schema.
pub async fn from_graphql(backend: &Backend, options: &Options) -> Result<Catalog, Error> {
    let mut data =
        backend.graphql(graphql::INTROSPECTION).await.map_err(failed("introspection"))?;
    if let Some(query) = graphql::fuller_introspection(&data) {
        data = backend.graphql(&query).await.map_err(failed("introspection"))?;
    }
    let options = options.clone();
    spawn_blocking(move || from_bytes(&data, &options)).await?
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
