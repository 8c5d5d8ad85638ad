//! The field names of the kinds we read, for suggesting one in place of a misspelling.

const NAMES: &str = "add addressType addresses algorithm allowCredentials allowHeaders allowMethods allowOrigins \
    allowedListeners allowedRoutes annotations appProtocol backend backendRef backendRefs backendRequest \
    caCertificateRefs certificateRefs clientCertificateRef clusterIP conditions controller controllerName cookie \
    cookiePath cors data defaultBackend endpoints exposeHeaders extensionRef externalName filters fraction from \
    frontend gatewayClassName group hashOn hashOnFallback header headers healthchecks healthy host hostname hostnames \
    hosts http httpFailures httpPath httpStatuses infrastructure ingressClassName interval kind kinds labels listeners \
    matchExpressions matchLabels matches maxAge method mode name namespace namespaces number parametersRef parentRef \
    parentRefs path pathType paths percent port ports protocol queryParams ready remove replaceFullPath \
    replacePrefixMatch request requestHeaderModifier requestMirror requestRedirect responseHeaderModifier rules scheme \
    secretName sectionName selector service set slots spec statusCode stickySessions stringData subjectAltNames \
    successes targetPort targetRefs tcpFailures threshold timeouts tls to type unhealthy urlRewrite validation value \
    weight wellKnownCACertificates";

pub(super) fn suggest(unknown: &str) -> Option<&'static str> {
    crate::syntax::nearest(unknown, NAMES.split_whitespace())
}
