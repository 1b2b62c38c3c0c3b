//! Redeeming a code, and rotating a refresh token.

use countersign_contract::config::Audience;
use serde_json::Value;

use super::{Caller, Request, jwt};
use crate::error::{Code, Result};
use crate::members::{Grant, Member, Refresh, gone};
use crate::{Context, customers, hash, now, random, same_secret};

/// Clients refresh twice at once, and retry when an answer is lost.
const GRACE_SECONDS: i64 = 60;
const MAX_REPLACED: usize = 8;
const IDLE_SECONDS: i64 = 30 * 24 * 3600;
/// An access token's life counts from the last check, so an old check would leave it little.
const MAX_CHECK_AGE_SECONDS: i64 = 60;

pub(super) struct RefreshToken<'a> {
    pub(super) member: &'a str,
    family: &'a str,
    secret: &'a str,
}

#[derive(Debug, PartialEq)]
enum Standing {
    Current,
    JustReplaced,
    Reused,
}

impl<'a> RefreshToken<'a> {
    pub(super) fn parse(token: &'a str) -> Self {
        let mut parts = token.splitn(3, '.');
        let [member, family, secret] = [(); 3].map(|()| parts.next().unwrap_or_default());
        Self { member, family, secret }
    }

    pub(super) fn is_of(&self, grant: &Grant) -> bool {
        grant.refresh.as_ref().is_some_and(|refresh| same_secret(&refresh.family, self.family))
    }
}

impl Refresh {
    fn standing(&self, secret: &str, now: i64) -> Standing {
        let is_recent =
            |(old, at): &(String, i64)| same_secret(old, secret) && now <= at + GRACE_SECONDS;
        if same_secret(&self.secret, secret) {
            Standing::Current
        } else if self.replaced.iter().any(is_recent) {
            Standing::JustReplaced
        } else {
            Standing::Reused
        }
    }

    fn rotate(&mut self, now: i64) {
        self.replaced.insert(0, (std::mem::replace(&mut self.secret, random()), now));
        self.replaced.retain(|(_, at)| now <= at + GRACE_SECONDS);
        self.replaced.truncate(MAX_REPLACED);
    }
}

pub(super) async fn redeem(context: &Context, caller: &Caller, request: &Request) -> Result<Value> {
    let (member_id, code) = request.code.split_once('.').ok_or_else(gone)?;
    let id = caller.claim(context, member_id, |grant| same_secret(&grant.code, code)).await?;
    let answer = context.decide(member_id, |member, is_checked| {
        let index = position(member, &id)?;
        let grant = &member.grants[index];
        // Somebody who has only seen a used code must not be able to end its grant (OAuth 2.1, 4.1.3).
        match (check_binding(context, member, grant, request), grant.is_redeemed) {
            (Ok(()), false) => {}
            (Err(error), true) => return Err(error),
            (Err(error), false) => return end(member, index, error.code, &error.description),
            (Ok(()), true) => {
                let why = "The code has been used before, so its grant is ended. Sign in again.";
                return end(member, index, Code::InvalidGrant, why);
            }
        }
        if !is_checked && now() > member.checked_at + MAX_CHECK_AGE_SECONDS {
            return Ok(None);
        }
        let grant = &mut member.grants[index];
        grant.is_redeemed = true;
        grant.expires_at = now() + jwt::LIFETIME_SECONDS;
        if grant.terms.audience == Audience::Mcp {
            grant.refresh =
                Some(Refresh { family: random(), secret: random(), replaced: Vec::new() });
            grant.expires_at = now() + IDLE_SECONDS;
        }
        issue(context, member, index, caller, true)
    });
    answer.await
}

pub(super) async fn refresh(
    context: &Context,
    caller: &Caller,
    request: &Request,
) -> Result<Value> {
    let token = RefreshToken::parse(&request.refresh_token);
    let id = caller.claim(context, token.member, |grant| token.is_of(grant)).await?;
    let answer = context.decide(token.member, |member, is_checked| {
        let index = position(member, &id)?;
        check_resource(context, member, &member.grants[index], request)?;
        let grant = &mut member.grants[index];
        let refresh = grant.refresh.as_mut().ok_or_else(gone)?;
        match refresh.standing(token.secret, now()) {
            Standing::Current if !is_checked => return Ok(None),
            Standing::Current => {
                refresh.rotate(now());
                grant.expires_at = now() + IDLE_SECONDS;
            }
            Standing::JustReplaced => {}
            Standing::Reused => {
                let why =
                    "The refresh token has been used before, so its grant is ended. Sign in again.";
                return end(member, index, Code::InvalidGrant, why);
            }
        }
        issue(context, member, index, caller, false)
    });
    answer.await
}

fn position(member: &Member, id: &str) -> Result<usize> {
    member.grants.iter().position(|grant| grant.id == id).ok_or_else(gone)
}

fn issue(
    context: &Context,
    member: &mut Member,
    index: usize,
    caller: &Caller,
    is_first: bool,
) -> Result<Option<Value>> {
    let grant = &member.grants[index];
    match member.access(context, grant) {
        Ok(access) => Ok(Some(jwt::answer(context, member, grant, &access, &caller.id, is_first))),
        Err(error) => end(member, index, error.code, &error.description),
    }
}

fn end<T>(member: &mut Member, index: usize, code: Code, why: &str) -> Result<T> {
    let client = member.grants.remove(index).terms.client_name;
    let Member { installation, subject, .. } = &*member;
    tracing::info!(installation, subject, client, why, "a grant is ended");
    Err(code.because(why.to_owned()))
}

fn check_binding(
    context: &Context,
    member: &Member,
    grant: &Grant,
    request: &Request,
) -> Result<()> {
    let (terms, verifier) = (&grant.terms, &request.code_verifier);
    Code::InvalidGrant.unless(
        (43..=128).contains(&verifier.len()) && same_secret(&hash(verifier), &terms.challenge),
        "The code_verifier does not match the code_challenge.",
    )?;
    // OAuth 2.1 lets a client leave it out, since PKCE does its job.
    Code::InvalidGrant.unless(
        request.redirect_uri.is_empty() || request.redirect_uri == terms.redirect_uri,
        "The redirect_uri is not the one that the code was sent to.",
    )?;
    check_resource(context, member, grant, request)
}

fn check_resource(
    context: &Context,
    member: &Member,
    grant: &Grant,
    request: &Request,
) -> Result<()> {
    let customer = context.customers.get(&member.installation).ok_or_else(gone)?;
    let is_granted = |url: String| url == customer.url || grant.terms.resource == Some(url);
    Code::InvalidTarget.unless(
        request.resource.is_empty()
            || customers::canonical(&request.resource).is_some_and(is_granted),
        "The resource is not the one that was granted.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_secret_is_good_for_sixty_seconds_even_after_another_rotation() {
        let mut refresh =
            Refresh { family: random(), secret: "first".into(), replaced: Vec::new() };
        assert_eq!(refresh.standing("first", 0), Standing::Current);
        refresh.rotate(100);
        let second = refresh.secret.clone();
        refresh.rotate(130);
        assert_eq!(refresh.standing("first", 160), Standing::JustReplaced);
        assert_eq!(refresh.standing("first", 161), Standing::Reused);
        assert_eq!(refresh.standing(&second, 161), Standing::JustReplaced);
        assert_eq!(refresh.standing("", 130), Standing::Reused);
    }
}
