//! The field names of the kinds we read, for suggesting one in place of a misspelling.

const NAMES: &str = "absoluteTimeout add addressType addresses affinity algorithm allow allowCredentials allowHeaders \
    allowMethods allowOrigins allowedListeners allowedRoutes annotations apiKey appProtocol attempts \
    audiences authentication backend backendRef backendRefs backendRequest backoff basic burst by \
    caBundle caCertificateRefs certificateRefs claimsToHeaders clientCertificateRef clientID clientSecretName \
    clusterIP codes compression conditions configMapName controller controllerName cookie cookiePath \
    cookieSecretName cors credentials data defaultBackend deny drain endpoints errorPages exceptPaths \
    exposeHeaders extensionRef external externalAuth externalName filters forwardPath fraction from \
    frontend gatewayClassName group hashOn hashOnFallback header headers healthchecks healthy host \
    hostname hostnames hosts http httpFailures httpPath httpStatuses identityHeader infrastructure \
    ingressClassName interval issuer jwks jwt kind kinds labels listeners logoutPath \
    matchExpressions matchLabels matches maxAge maxBodyBytes method mode name namespace namespaces \
    number oidc order parametersRef parentRef parentRefs path pathType paths per percent port ports \
    protocol queryParams rateLimits ready realm redirectPath remove replaceFullPath \
    replacePrefixMatch request requestHeaderModifier requestHeaders requestMirror requestRedirect \
    requests requiredClaims responseHeaderModifier responseHeaders retry retryConstraint rules \
    scheme scopes secretName sectionName selector service sessionName sessionPersistence set \
    signInURL slots sources spec statusCode statuses stickySessions stringData subjectAltNames \
    successes targetPort targetRefs tcpFailures threshold timeouts tls to type unhealthy url \
    urlRewrite validation value weight weights wellKnownCACertificates";

pub(super) fn suggest(unknown: &str) -> Option<&'static str> {
    crate::syntax::nearest(unknown, NAMES.split_whitespace())
}
