//! Certificates, keys and CA bundles.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tombolo_api::core::{ConfigMap, OpaqueSecret, Secret};
use tombolo_api::gateway::Reference;
use tombolo_api::{Kind, ObjectRef, keys};
use tombolo_model::{Authorities, Certificate, Der, Str};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use crate::engine::Context;
use crate::fault::Fault;
use crate::references::{missing, permitted};

const INVALID_AUTHORITY: &str = "InvalidCACertificateRef";

/// Parses a Secret once, however many objects use it.
pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let parsed = if let Some(secret) = cx.get::<Secret>(id) {
        parse(id, &secret.certificate, &secret.key)
    } else if let Some(secret) = cx.get::<OpaqueSecret>(id)
        && let Some(certificate) = secret.entries.get("tls.crt")
        && let Some(key) = secret.entries.get("tls.key")
    {
        parse(id, certificate.as_bytes(), key.as_bytes())
    } else {
        return;
    };
    cx.derive(
        parsed
            .map(Arc::new)
            .map_err(|cause| format!("{id}: {cause}")),
    );
}

/// The errors are fixed texts, because a parser's may quote the key.
pub(crate) fn parse(
    id: &ObjectRef,
    certificate: &[u8],
    key: &[u8],
) -> Result<Certificate, &'static str> {
    let chain = read_pem(certificate).ok_or("tls.crt holds no certificate in PEM form")?;
    let key_pem = without_bom(key);
    let key = PrivateKeyDer::from_pem_slice(key_pem)
        .map_err(|_| "tls.key holds no private key in PEM form")?;
    let (_, leaf) = X509Certificate::from_der(&chain[0])
        .map_err(|_| "the first certificate in tls.crt is not a valid X.509 certificate")?;
    let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key).map_err(
        |_| "tls.key must be RSA of 2048 bits or more, ECDSA P-256, P-384 or P-521, or Ed25519",
    )?;
    if key
        .public_key()
        .is_some_and(|ours| *ours != *leaf.public_key().raw)
    {
        return Err("tls.key does not belong to the first certificate in tls.crt");
    }
    let source = format!("{}/{}", id.namespace, id.name).into();
    Ok(Certificate {
        source,
        chain: chain.iter().map(|der| Der::from(der.as_ref())).collect(),
        names: dns_names(&leaf),
        key: tombolo_model::Secret::new(key_pem.into()),
    })
}

/// The common name counts only where there is no other, as in OpenSSL.
fn dns_names(leaf: &X509Certificate<'_>) -> Vec<Str> {
    let mut names = Vec::new();
    if let Ok(Some(alternatives)) = leaf.subject_alternative_name() {
        for name in &alternatives.value.general_names {
            if let GeneralName::DNSName(name) = name {
                names.push(*name);
            }
        }
    }
    if names.is_empty() {
        names.extend(
            leaf.subject()
                .iter_common_name()
                .filter_map(|name| name.as_str().ok()),
        );
    }
    names
        .iter()
        .map(|name| name.to_ascii_lowercase().into())
        .collect()
}

/// Editors on Windows put a byte order mark before the first line, where it hides that line.
pub(crate) fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

fn read_pem(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(without_bom(pem))
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|all| !all.is_empty())
}

/// The certificate that `from` refers to. `invalid` is the reason to give for anything but a
/// missing grant.
pub(crate) fn resolve(
    cx: &mut Context<'_>,
    from: &ObjectRef,
    to: &Reference,
    invalid: &'static str,
) -> Result<Arc<Certificate>, Fault> {
    if !to.is(Kind::Secret) {
        return Err(Fault::new(
            invalid,
            format!("{:?} of group {:?} is not a Secret", to.kind, to.group),
        ));
    }
    let id = permitted(cx, from, Kind::Secret, to.namespace.as_ref(), &to.name)?;
    load_typed(cx, &id, invalid)
}

/// A certificate for an Ingress or its class. Ingress controllers take one from a Secret of any
/// type, so it may be Opaque.
pub(crate) fn load(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    invalid: &'static str,
) -> Result<Arc<Certificate>, Fault> {
    let opaque = id.sibling(Kind::OpaqueSecret, &id.name);
    if cx.certificate(id).is_some() || cx.get::<OpaqueSecret>(&opaque).is_none() {
        return load_typed(cx, id, invalid);
    }
    let lacking = || {
        Err(format!(
            "{id} needs the keys tls.crt and tls.key, in PEM form"
        ))
    };
    let parsed = cx.certificate(&opaque).cloned().unwrap_or_else(lacking);
    parsed.map_err(|cause| Fault::new(invalid, cause))
}

fn load_typed(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    invalid: &'static str,
) -> Result<Arc<Certificate>, Fault> {
    match cx.certificate(id) {
        Some(parsed) => parsed.clone().map_err(|cause| Fault::new(invalid, cause)),
        None => {
            let fault = missing(cx, id, invalid);
            Err(fault.map_message(|cause| {
                format!("{cause}; create it with the type {}", keys::TLS_SECRET)
            }))
        }
    }
}

/// The authorities of the references that resolve, if any does, and the faults of the others.
pub(crate) fn authorities(
    cx: &mut Context<'_>,
    from: &ObjectRef,
    references: impl Iterator<Item = Reference>,
    wrong_kind: &'static str,
) -> (Option<Authorities>, Vec<Fault>) {
    let mut found = Authorities {
        sources: Vec::new(),
        certificates: Vec::new(),
    };
    let mut faults = Vec::new();
    for to in references {
        match bundle(cx, from, &to, wrong_kind) {
            Ok((id, certificates)) => {
                found
                    .sources
                    .push(format!("{}/{}", id.namespace, id.name).into());
                found.certificates.extend(certificates);
            }
            Err(fault) => faults.push(fault),
        }
    }
    ((!found.certificates.is_empty()).then_some(found), faults)
}

fn bundle(
    cx: &mut Context<'_>,
    from: &ObjectRef,
    to: &Reference,
    wrong_kind: &'static str,
) -> Result<(ObjectRef, Vec<Der>), Fault> {
    let kind = [Kind::ConfigMap, Kind::Secret]
        .into_iter()
        .find(|kind| to.is(*kind))
        .ok_or_else(|| {
            Fault::new(
                wrong_kind,
                format!(
                    "{:?} of group {:?} is neither a ConfigMap nor a Secret",
                    to.kind, to.group
                ),
            )
        })?;
    let id = permitted(cx, from, kind, to.namespace.as_ref(), &to.name)?;
    let pem = match kind {
        Kind::Secret => cx
            .get::<Secret>(&id)
            .map(|secret| secret.authority.as_deref()),
        _ => cx
            .get::<ConfigMap>(&id)
            .map(|map| map.data.get(ConfigMap::AUTHORITY).map(|pem| pem.as_bytes())),
    };
    let pem = pem.ok_or_else(|| missing(cx, &id, INVALID_AUTHORITY))?;
    let certificates = roots(&id, pem)?;
    Ok((id, certificates))
}

/// Those of an object's `ca.crt` that can be authorities.
pub(crate) fn roots(id: &ObjectRef, pem: Option<&[u8]>) -> Result<Vec<Der>, Fault> {
    let mut roots = rustls::RootCertStore::empty();
    let usable = pem
        .and_then(read_pem)
        .into_iter()
        .flatten()
        .filter(|der| roots.add(der.clone()).is_ok());
    let certificates: Vec<Der> = usable.map(|der| der.as_ref().into()).collect();
    if certificates.is_empty() {
        return Err(Fault::new(
            INVALID_AUTHORITY,
            format!("{id} needs a certificate in PEM form under the key ca.crt"),
        ));
    }
    Ok(certificates)
}
