//! Who may approve, and how they sign in.

use std::sync::Arc;

use countersign_upstream::openid::{self, Attempt, CodeFlow};

use crate::auth::{Claims, Oidc, members};
use crate::refusal::CallRefusal;
use crate::secrets::{SecretKey, Secrets};

pub(in crate::gateway) struct SignIn {
    oidc: Option<Arc<Oidc>>,
    client_secret: Option<SecretKey>,
}

impl SignIn {
    pub(in crate::gateway) fn new(oidc: Option<Arc<Oidc>>, secrets: &Secrets) -> Self {
        let client = oidc.as_ref().and_then(|oidc| oidc.config().client.as_ref());
        let reference = client.and_then(|client| client.secret_ref.as_ref());
        Self { client_secret: reference.map(|it| secrets.key(it, "clientSecret")), oidc }
    }

    /// Whether anybody could sign in as a member of this tier.
    pub(super) fn knows_tier(&self, tier: &str) -> bool {
        let settings = self.oidc.as_ref().map(|oidc| oidc.config());
        settings.is_some_and(|oidc| oidc.client.is_some() && oidc.tiers.contains_key(tier))
    }

    pub(super) async fn authorization_url(
        &self,
        attempt: &Attempt,
        base_url: &str,
    ) -> Result<String, CallRefusal> {
        Ok(self.flow(base_url)?.1.authorization_url(attempt).await?)
    }

    /// The claims of the person who signed in, unless the state and the code are not this attempt's.
    pub(super) async fn redeem(
        &self,
        attempt: &Attempt,
        state: &str,
        code: &str,
        base_url: &str,
    ) -> Result<Option<Claims>, CallRefusal> {
        let (oidc, flow) = self.flow(base_url)?;
        let Some(person) = flow.redeem(attempt, state, code).await? else { return Ok(None) };
        // An issuer that keeps to the letter of the standard tells of groups only at userinfo.
        if person.claims.contains_key(oidc.config().groups_claim()) && oidc.admits(&person.claims) {
            return Ok(Some(person.claims));
        }
        Ok(Some(flow.with_userinfo(person).await?))
    }

    /// Customers may share an issuer and its group names, so `requiredClaims` holds here too.
    pub(super) fn is_of_tier(&self, claims: &Claims, tier: &str) -> bool {
        let Some(oidc) = self.oidc.as_deref().filter(|oidc| oidc.admits(claims)) else {
            return false;
        };
        let groups = claims.get(oidc.config().groups_claim()).map(members).unwrap_or_default();
        let mut of_tier = oidc.config().tiers.get(tier).into_iter().flatten();
        of_tier.any(|wanted| groups.iter().any(|group| group == wanted))
    }

    fn flow(&self, base_url: &str) -> Result<(&Oidc, CodeFlow<'_>), openid::Error> {
        let unusable = openid::Error::unusable;
        let settings =
            self.oidc.as_deref().and_then(|oidc| Some((oidc, oidc.config().client.as_ref()?)));
        let (oidc, client) = settings.ok_or_else(|| unusable("auth.oidc.client is not set"))?;
        let read = |key: &SecretKey| {
            let secret = key.get().and_then(|bytes| String::from_utf8(bytes.into()).ok());
            secret.ok_or_else(|| unusable("the Secret of auth.oidc.client is missing or empty"))
        };
        let flow = CodeFlow {
            issuer: oidc.issuer(),
            client_id: &client.id,
            client_secret: self.client_secret.as_ref().map(read).transpose()?,
            redirect_uri: format!("{base_url}/approvals/callback"),
            // An agent may be driving a browser in which somebody is still signed in.
            needs_fresh_login: true,
        };
        Ok((oidc, flow))
    }
}
