//! Choosing a product.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{RawQuery, State};
use axum::response::{IntoResponse, Redirect, Response};
use countersign_api::resources::Product;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use maud::html;

use super::access::Gate;
use super::layout::sign_out;
use super::paging::Parameters;
use crate::error::{ErrorCode, HttpError};
use crate::html::Page;
use crate::request::{Caller, SignedIn};
use crate::web;

/// Goes straight to the review queue, where it is clear whose.
pub(super) async fn start(
    State(gate): State<Arc<Gate>>,
    caller: Caller,
) -> Result<Redirect, HttpError> {
    let products = visible_products(&caller).await?;
    let namespaces: Vec<_> = products.iter().flatten().filter_map(ResourceExt::namespace).collect();
    let own = gate.owner.as_ref().map(|owner| &owner.namespace);
    let own = own.filter(|own| products.is_none() || namespaces.contains(own));
    let only = namespaces.first().filter(|_| namespaces.len() == 1);
    Ok(Redirect::to(&match own.or(only) {
        Some(namespace) => queue_of(&caller, namespace),
        None => format!("{}/products", caller.base),
    }))
}

pub(super) async fn list(
    caller: Caller,
    signed_in: Option<Extension<SignedIn>>,
    RawQuery(query): RawQuery,
) -> Result<Response, HttpError> {
    if let Some(namespace) =
        Parameters::parse(query.unwrap_or_default().as_bytes()).get("namespace")
    {
        return Ok(Redirect::to(&queue_of(&caller, web::label(namespace.trim())?)).into_response());
    }
    let products = visible_products(&caller).await?;
    let body = html! {
        @match &products {
            None => p.soft { "You may not list the products of the whole cluster, so name yours." },
            Some(products) if products.is_empty() => p.soft { "This cluster has no product yet. " code { "countersign init" } " writes one." },
            Some(products) => ul.card.products {
                @for product in products {
                    @let namespace = product.namespace().unwrap_or_default();
                    li { a.cluster href=(queue_of(&caller, &namespace)) { strong.grow { (product.display_name()) } code.soft { (namespace) } } }
                }
            },
        }
        form.cluster {
            input.grow name="namespace" required placeholder="Namespace" aria-label="Namespace";
            button.primary { "Open" }
        }
        @if signed_in.is_some() { (sign_out()) }
    };
    Ok(Page::notice("Choose a product", body).into_response())
}

fn queue_of(caller: &Caller, namespace: &str) -> String {
    format!("{}/products/{namespace}", caller.base)
}

/// `None` for somebody whose rights are bound in single namespaces.
async fn visible_products(caller: &Caller) -> Result<Option<Vec<Product>>, HttpError> {
    let listed = Api::<Product>::all(caller.client.clone()).list(&ListParams::default()).await;
    match listed.map_err(HttpError::from) {
        Err(refusal) if refusal.code == ErrorCode::Forbidden => Ok(None),
        listed => Ok(Some(listed?.items)),
    }
}
