//! An issuer's public keys, and the tokens that they have signed.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Validation};
use serde_json::Value;
use tombolo_model::Str;

/// How far our clock and the issuer's may differ.
pub(super) const LEEWAY_SECONDS: u64 = 30;
const MAX_KEYS: usize = 100;
/// The keys that a token which names none is tried against.
const MAX_TRIES: usize = 8;

pub(super) struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// The key decides these, and never a token.
    algorithms: Vec<Algorithm>,
    key: DecodingKey,
}

pub(super) enum Rejection {
    /// The issuer may have made a new one.
    UnknownKey,
    Invalid(&'static str),
}

impl KeySet {
    /// Keys that cannot check a signature are passed over. So are shared secrets, which in a
    /// published set would be no secret.
    pub fn parse(json: &[u8]) -> Option<Self> {
        let set: Value = serde_json::from_slice(json).ok()?;
        let keys: Vec<Key> = set["keys"]
            .as_array()?
            .iter()
            .filter_map(Key::parse)
            .take(MAX_KEYS)
            .collect();
        (!keys.is_empty()).then_some(Self(keys))
    }

    /// Returns the token's claims.
    pub fn verify(
        &self,
        token: &[u8],
        issuer: &str,
        audiences: &[Str],
    ) -> Result<Value, Rejection> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Rejection::Invalid("the token is malformed"))?;
        if header.crit.is_some() {
            return Err(Rejection::Invalid("the token needs an extension"));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[issuer]);
        validation.set_audience(audiences);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY_SECONDS;

        let is_named =
            |key: &&Key| header.kid.is_none() || key.id.is_none() || key.id == header.kid;
        let keys = self
            .0
            .iter()
            .filter(is_named)
            .filter(|key| key.algorithms.contains(&header.alg));
        for Key { key, .. } in keys.take(MAX_TRIES) {
            let why = match jsonwebtoken::decode(token, key, &validation)
                .map_err(|error| error.into_kind())
            {
                Ok(token) => return Ok(token.claims),
                Err(ErrorKind::InvalidSignature) => continue,
                Err(ErrorKind::ExpiredSignature) => "the token has expired",
                Err(ErrorKind::ImmatureSignature) => "the token is not valid yet",
                Err(ErrorKind::InvalidIssuer) => "the token is of another issuer",
                Err(ErrorKind::InvalidAudience) => "the token is for another audience",
                Err(ErrorKind::MissingRequiredClaim(_)) => "the token lacks exp, iss or aud",
                Err(_) => "the token is malformed",
            };
            return Err(Rejection::Invalid(why));
        }
        Err(Rejection::UnknownKey)
    }
}

impl Key {
    fn parse(json: &Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json.clone()).ok()?;
        if jwk
            .common
            .public_key_use
            .as_ref()
            .is_some_and(|it| *it != PublicKeyUse::Signature)
        {
            return None;
        }
        let mut algorithms = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => AlgorithmFamily::Rsa.algorithms().to_vec(),
            AlgorithmParameters::EllipticCurve(it) if it.curve == EllipticCurve::P256 => {
                vec![Algorithm::ES256]
            }
            AlgorithmParameters::EllipticCurve(it) if it.curve == EllipticCurve::P384 => {
                vec![Algorithm::ES384]
            }
            AlgorithmParameters::OctetKeyPair(_) => vec![Algorithm::EdDSA],
            _ => return None,
        };
        if let Some(declared) = jwk.common.key_algorithm {
            let declared = Algorithm::try_from(declared).ok()?;
            algorithms.retain(|it| *it == declared);
        }
        Some(Self {
            key: DecodingKey::from_jwk(&jwk).ok()?,
            id: jwk.common.key_id,
            algorithms,
        })
    }
}
