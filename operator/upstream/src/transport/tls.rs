//! Whom a client trusts, and which certificate it shows.

use std::sync::{Arc, LazyLock, OnceLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::{Error, ErrorKind};

/// Loaded at the first TLS connection that needs them, which many runtimes never make.
static PUBLIC_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// By default: the public roots, and no certificate to show.
#[derive(Clone, Default)]
pub(crate) struct Trust {
    private_roots: Option<RootCertStore>,
    private_only: bool,
    certificate: Option<Arc<CertifiedKey>>,
}

impl Trust {
    /// Trusts these PEM certificates and no others.
    pub(crate) fn only(ca: &str) -> Result<Self, Error> {
        const NOT_PEM: ErrorKind = ErrorKind::Configure("a ca must hold PEM certificates");
        let mut roots = RootCertStore::empty();
        for certificate in certificates(ca.as_bytes()).ok_or(NOT_PEM)? {
            roots.add(certificate).map_err(|cause| NOT_PEM.because(cause))?;
        }
        Ok(Self { private_roots: Some(roots), private_only: true, certificate: None })
    }

    pub(crate) fn and_public_roots(&self) -> Self {
        Self { private_only: false, ..self.clone() }
    }

    pub(crate) fn showing(&self, chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let unusable = |key: &str, problem| ErrorKind::Credential { key: key.into(), problem };
        let chain = certificates(chain).ok_or(unusable("tls.crt", "is not a PEM certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| unusable("tls.key", "is not a PEM private key"))?;
        let certified = CertifiedKey::from_der(chain, key, &provider())
            .map_err(|cause| unusable("tls.key", "does not fit the certificate").because(cause))?;
        Ok(Self { certificate: Some(Arc::new(certified)), ..self.clone() })
    }

    fn config(&self) -> ClientConfig {
        let mut roots = self.private_roots.clone().unwrap_or_else(RootCertStore::empty);
        if !self.private_only {
            roots.extend(PUBLIC_ROOTS.roots.iter().cloned());
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .with_root_certificates(roots);
        match self.certificate.clone() {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        }
    }
}

#[expect(deprecated, reason = "ring, the workspace's one provider, is not post-quantum")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    parsed.ok().filter(|certificates| !certificates.is_empty())
}

#[derive(Default)]
pub(super) struct Tls {
    trust: Trust,
    connector: OnceLock<TlsConnector>,
}

impl Tls {
    pub(super) fn new(trust: Trust) -> Self {
        Self { trust, connector: OnceLock::new() }
    }

    pub(super) fn connector(&self) -> &TlsConnector {
        self.connector.get_or_init(|| Arc::new(self.trust.config()).into())
    }
}
