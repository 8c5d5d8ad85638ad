//! Bearer tokens, and key sets that change or go away.

use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use super::*;

struct Signer {
    id: &'static str,
    key: EncodingKey,
}

impl Signer {
    fn new(id: &'static str) -> Self {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)
            .unwrap()
            .to_pkcs8v1()
            .unwrap();
        Self {
            id,
            key: EncodingKey::from_ec_der(key.as_ref()),
        }
    }

    fn key_set(&self) -> String {
        let mut jwk = Jwk::from_encoding_key(&self.key, Algorithm::ES256).unwrap();
        jwk.common.key_id = Some(self.id.to_owned());
        json!({ "keys": [{ "kty": "oct", "k": "c2VjcmV0" }, { "kty": "new" }, jwk] }).to_string()
    }

    /// A good token, but for `changes`. A null takes a claim out.
    fn bearer(&self, issuer: &str, changes: Value) -> String {
        let header = Header {
            kid: Some(self.id.to_owned()),
            ..Header::new(Algorithm::ES256)
        };
        format!(
            "Bearer {}",
            jsonwebtoken::encode(&header, &claims(issuer, changes), &self.key).unwrap()
        )
    }
}

fn claims(issuer: &str, changes: Value) -> Value {
    let mut claims = json!({ "iss": issuer, "aud": ["shop"], "sub": "ada", "exp": get_current_timestamp() + 600 });
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    claims
}

const ISSUER: &str = "https://id.test";
const INLINE: &str = "authentication: [{jwt: {issuer: 'https://id.test', audiences: [shop], jwks: {configMapName: keys}, \
    claimsToHeaders: {sub: X-User, realm.roles: X-Roles}}}]";

fn key_map(signer: &Signer) -> String {
    object(
        "v1",
        "ConfigMap",
        "name: keys",
        &format!("data: {{jwks: '{}'}}", signer.key_set()),
    )
}

#[tokio::test]
async fn only_a_token_of_the_issuer_for_the_audience_and_of_today_passes() {
    let signer = Signer::new("a");
    let mut site = Site::with_policy(INLINE, &key_map(&signer)).await;
    let now = get_current_timestamp();
    let good = signer.bearer(ISSUER, json!({ "realm": { "roles": ["a", "b"] } }));
    let with_secret = |secret: &[u8]| {
        let token = jsonwebtoken::encode(
            &Header::default(),
            &claims(ISSUER, json!({})),
            &EncodingKey::from_secret(secret).unwrap(),
        );
        format!("Bearer {}", token.unwrap())
    };
    let unsigned = format!(
        "Bearer eyJhbGciOiJub25lIn0.{}.",
        good.split('.').nth(1).unwrap()
    );
    for bad in [
        Signer::new("a").bearer(ISSUER, json!({})),
        signer.bearer("https://other.test", json!({})),
        signer.bearer(ISSUER, json!({ "aud": "blog" })),
        signer.bearer(ISSUER, json!({ "aud": null })),
        signer.bearer(ISSUER, json!({ "exp": now - 60 })),
        signer.bearer(ISSUER, json!({ "exp": null })),
        signer.bearer(ISSUER, json!({ "nbf": now + 600 })),
        with_secret(b"secret"),
        with_secret(signer.key_set().as_bytes()),
        unsigned,
        good[..good.len() - 2].to_owned(),
    ] {
        let reply = site.get("/", &[("authorization", &bad)]).await;
        assert_eq!(
            (reply.status, reply.header("www-authenticate")),
            (401, Some("Bearer error=\"invalid_token\"")),
            "{bad}"
        );
    }
    for _ in 0..2 {
        let reply = site
            .get("/", &[("authorization", &good), ("x_roles", "root")])
            .await;
        assert_eq!(
            [
                reply.echoed("x-user"),
                reply.echoed("x-roles"),
                reply.echoed("x_roles")
            ],
            [vec!["ada"], vec!["a,b"], vec![]]
        );
    }
    let splitting = signer.bearer(ISSUER, json!({ "sub": "a\r\nx-roles: root" }));
    let reply = site
        .get("/", &[("authorization", &splitting), ("x-user", "root")])
        .await;
    assert_eq!((reply.status, reply.body.contains("root")), (200, false));

    // A token that has been remembered still expires, and goes with its key.
    let ending = signer.bearer(ISSUER, json!({ "exp": get_current_timestamp() - 27 }));
    assert_eq!(site.status("/", &[("authorization", &ending)]).await, 200);
    eventually(async || site.status("/", &[("authorization", &ending)]).await == 401).await;
    site.apply(&key_map(&Signer::new("b"))).await;
    assert_eq!(site.status("/", &[("authorization", &good)]).await, 401);
}

#[tokio::test]
async fn a_route_may_require_claims_of_the_gateways_token() {
    let signer = Signer::new("a");
    let required = "requiredClaims: {groups: [staff, admin], scope: [write]}";
    let site = Site::with_policy(
        required,
        &(policy("platform", ON_GATEWAY, INLINE) + &key_map(&signer)),
    )
    .await;
    for (claims, status) in [
        (
            json!({ "groups": ["x", "admin"], "scope": "read write" }),
            200,
        ),
        (json!({ "groups": "staff", "scope": "write" }), 200),
        (json!({ "groups": "not staff", "scope": "write" }), 403),
        (json!({ "groups": ["staff"], "scope": "rewrite" }), 403),
        (json!({}), 403),
    ] {
        assert_eq!(
            site.status(
                "/",
                &[("authorization", &signer.bearer(ISSUER, claims.clone()))]
            )
            .await,
            status,
            "{claims}"
        );
    }
}

/// It is called by the name in `Host`, and fails while it has no key set.
async fn issuer(published: &Arc<Mutex<Option<String>>>) -> Server {
    let published = published.clone();
    Server::start(move |request| {
        let base = format!("http://{}", request.headers()["host"].to_str().unwrap());
        std::future::ready(
            match (request.uri().path(), published.lock().unwrap().clone()) {
                (_, None) => status(500),
                ("/keys", Some(keys)) => response(200, &[], keys),
                _ => response(
                    200,
                    &[],
                    json!({ "issuer": base, "jwks_uri": format!("{base}/keys") }).to_string(),
                ),
            },
        )
    })
    .await
}

#[tokio::test]
async fn keys_are_discovered_follow_a_rotation_and_outlast_their_server() {
    let published = Arc::new(Mutex::new(None));
    let server = issuer(&published).await;
    let url = "http://id.default.svc";
    let spec = format!("authentication: [{{jwt: {{issuer: '{url}', audiences: [shop]}}}}]");
    let mut site = Site::with_policy(&spec, &service("id", &[server.address])).await;
    let (first, second) = (Signer::new("a"), Signer::new("b"));
    let ask = async |site: &Site, signer: &Signer| {
        site.status("/", &[("authorization", &signer.bearer(url, json!({})))])
            .await
    };
    let has_keys = |site: &Site| site.rig.proxy.policies().borrow().values().eq([&true]);
    assert_eq!(ask(&site, &first).await, 503);
    assert!(!has_keys(&site));

    *published.lock().unwrap() = Some(first.key_set());
    eventually(async || has_keys(&site)).await;
    assert_eq!(ask(&site, &first).await, 200);
    *published.lock().unwrap() = Some(second.key_set());
    eventually(async || ask(&site, &second).await == 200).await;
    assert_eq!(ask(&site, &first).await, 401);

    server.stop();
    site.apply(&policy(
        "own",
        ON_ROUTE,
        &format!("{spec}, identityHeader: X-User"),
    ))
    .await;
    assert_eq!(ask(&site, &second).await, 200);
}

#[tokio::test]
async fn an_outside_issuer_is_called_only_where_the_operator_allows_it() {
    let signer = Signer::new("a");
    let server = issuer(&Arc::new(Mutex::new(Some(signer.key_set())))).await;
    for (host, status) in [("127.0.0.1", 200), ("localhost", 500)] {
        let url = format!("http://{host}:{}", server.address.port());
        let site = Site::with_policy(
            &format!("authentication: [{{jwt: {{issuer: '{url}', audiences: [shop]}}}}]"),
            "",
        )
        .await;
        assert_eq!(
            site.status("/", &[("authorization", &signer.bearer(&url, json!({})))])
                .await,
            status
        );
    }

    // Nor can an issuer's metadata lead elsewhere.
    let calls = server.connections();
    let metadata = json!({ "issuer": "http://id", "jwks_uri": format!("http://localhost:{}/keys", server.address.port()) });
    let leading =
        Server::start(move |_| std::future::ready(response(200, &[], metadata.to_string()))).await;
    let spec = "authentication: [{jwt: {issuer: 'http://id', audiences: [shop]}}]";
    let site = Site::with_policy(spec, &service("id", &[leading.address])).await;
    assert_eq!(
        site.status(
            "/",
            &[("authorization", &signer.bearer("http://id", json!({})))]
        )
        .await,
        503
    );
    assert_eq!(
        (leading.connections() > 0, server.connections()),
        (true, calls)
    );
}
