//! Whether Ingresses need Opaque Secrets, which a process holds only once something does.

use tombolo_api::ingress::Ingress;
use tombolo_api::{Kind, Object, ObjectRef, Record};

use crate::Translator;
use crate::gateway::ingress_class;

const NAMING_A_SECRET: [&str; 3] = [
    "nginx.ingress.kubernetes.io/auth-secret",
    "nginx.ingress.kubernetes.io/auth-tls-secret",
    "nginx.ingress.kubernetes.io/proxy-ssl-secret",
];

impl Translator {
    /// Whether an Ingress or a class of ours names a Secret that may be Opaque. It looks at every
    /// object.
    pub fn needs_opaque_secrets(&self) -> bool {
        let of_flag = self.config().default_certificate.as_ref();
        of_flag.is_some_and(|id| self.lacks(id))
            || self.store().iter().any(|it| self.may_name_opaque(it))
    }

    /// Whether the last change to this object has made [`Self::needs_opaque_secrets`] true.
    pub fn needs_opaque_secrets_after(&self, changed: &ObjectRef) -> bool {
        match (changed.kind, self.store().get(changed)) {
            // A Secret changes its type only by being deleted, and a class can become the default.
            (Kind::Secret, None) | (Kind::IngressClass, Some(_)) => self.needs_opaque_secrets(),
            (_, object) => object.is_some_and(|it| self.may_name_opaque(it)),
        }
    }

    /// The class of ours that an Ingress belongs to.
    pub fn class_of(&self, ingress: &Ingress) -> Option<ObjectRef> {
        let is_default = |id: &ObjectRef| matches!(self.store().get(id), Some(Object::IngressClass(class)) if class.is_default);
        ingress_class::choose(self.config(), ingress.class.as_ref(), is_default)
    }

    fn may_name_opaque(&self, object: &Object) -> bool {
        let config = self.config();
        match object {
            Object::Ingress(ingress) => {
                self.class_of(ingress).is_some() && self.ingress_may_name_opaque(ingress)
            }
            Object::IngressClass(class) => {
                config.ingress_classes.contains(&class.meta.id.name)
                    && ingress_class::own_certificate(config, class)
                        .is_some_and(|id| self.lacks(&id))
            }
            _ => false,
        }
    }

    fn ingress_may_name_opaque(&self, ingress: &Record<Ingress>) -> bool {
        let is_annotated = NAMING_A_SECRET
            .iter()
            .any(|key| ingress.annotations.contains_key(*key));
        let mut certificates = ingress.tls.iter().filter_map(|tls| tls.secret.as_ref());
        is_annotated
            || certificates.any(|name| self.lacks(&ingress.meta.id.sibling(Kind::Secret, name)))
    }

    fn lacks(&self, id: &ObjectRef) -> bool {
        self.store().get(id).is_none()
    }
}
