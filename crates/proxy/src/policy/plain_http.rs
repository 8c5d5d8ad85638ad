//! What a request gets that should have come over HTTPS.

use tombolo_model::PlainHttp;

use super::redirect;
use crate::message::{Reason, Reply, Request};

pub(super) fn check(answer: PlainHttp, request: &Request) -> Result<(), Reply> {
    if !PlainHttp::applies(request.facts.is_secure, request.path()) {
        return Ok(());
    }
    match answer {
        PlainHttp::Refuse => Err(Reason::TlsRequired.into()),
        PlainHttp::Redirect(status) => Err(redirect::to_https(status, request)),
        PlainHttp::RedirectIfCertificate if request.facts.has_certificate => {
            Err(redirect::to_https(308, request))
        }
        PlainHttp::RedirectIfCertificate => Ok(()),
    }
}
