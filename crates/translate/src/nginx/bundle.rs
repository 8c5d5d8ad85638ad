//! A Secret of either type with `ca.crt`, and perhaps `ca.crl` or a certificate of its own.

use std::sync::Arc;

use rustls::pki_types::CertificateRevocationListDer;
use rustls::pki_types::pem::PemObject;
use tombolo_api::core::{OpaqueSecret, Secret};
use tombolo_api::{Kind, ObjectRef};
use tombolo_model::{Authorities, Certificate, Der};
use x509_parser::prelude::{CertificateRevocationList, FromDer};

use crate::certificates;
use crate::engine::Context;
use crate::fault::Fault;
use crate::references::missing;

const INVALID: &str = "InvalidSecret";

pub(super) struct Bundle<'a> {
    id: &'a ObjectRef,
    secret: Secret,
}

impl<'a> Bundle<'a> {
    pub fn of(cx: &mut Context<'_>, id: &'a ObjectRef) -> Result<Self, Fault> {
        if let Some(secret) = cx.get::<Secret>(id) {
            return Ok(Self {
                id,
                secret: secret.spec.clone(),
            });
        }
        let opaque = cx
            .get::<OpaqueSecret>(&id.sibling(Kind::OpaqueSecret, &id.name))
            .ok_or_else(|| missing(cx, id, INVALID))?;
        let entry = |key: &str| {
            opaque
                .entries
                .get(key)
                .map(|text| Arc::from(text.as_bytes()))
        };
        let secret = Secret {
            certificate: entry("tls.crt").unwrap_or_default(),
            key: entry("tls.key").unwrap_or_default(),
            authority: entry("ca.crt"),
            revocations: entry("ca.crl"),
        };
        Ok(Self { id, secret })
    }

    pub fn authorities(&self) -> Result<Authorities, Fault> {
        let ObjectRef {
            namespace, name, ..
        } = self.id;
        Ok(Authorities {
            sources: vec![format!("{namespace}/{name}").into()],
            certificates: certificates::roots(self.id, self.secret.authority.as_deref())?,
        })
    }

    pub fn revocations(&self) -> Result<Vec<Der>, Fault> {
        let Some(pem) = &self.secret.revocations else {
            return Ok(Vec::new());
        };
        let lists: Result<Vec<_>, _> =
            CertificateRevocationListDer::pem_slice_iter(certificates::without_bom(pem)).collect();
        match lists {
            Ok(lists)
                if !lists.is_empty()
                    && lists
                        .iter()
                        .all(|der| CertificateRevocationList::from_der(der).is_ok()) =>
            {
                Ok(lists.iter().map(|der| der.as_ref().into()).collect())
            }
            _ => Err(Fault::new(
                INVALID,
                format!("{}: ca.crl holds no revocation list in PEM form", self.id),
            )),
        }
    }

    pub fn certificate(&self) -> Result<Option<Arc<Certificate>>, Fault> {
        if self.secret.key.is_empty() {
            return Ok(None);
        }
        let parsed = certificates::parse(self.id, &self.secret.certificate, &self.secret.key);
        parsed
            .map(|it| Some(Arc::new(it)))
            .map_err(|why| Fault::new(INVALID, format!("{}: {why}", self.id)))
    }
}
