//! The plugins that the built-in proxy runs, with Kong's own field names and defaults.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::Str;

/// In the order in which Kong runs them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Builtin {
    CorrelationId(CorrelationId),
    Cors(Cors),
    Jwt(Jwt),
    KeyAuth(KeyAuth),
    BasicAuth(BasicAuth),
    IpRestriction(IpRestriction),
    RequestSizeLimiting(RequestSizeLimiting),
    Acl(Acl),
    RateLimiting(RateLimiting),
    RequestTransformer(RequestTransformer),
    ResponseTransformer(ResponseTransformer),
    RequestTermination(RequestTermination),
}

impl Builtin {
    /// In the same order.
    pub const NAMES: [&str; 12] = [
        "correlation-id",
        "cors",
        "jwt",
        "key-auth",
        "basic-auth",
        "ip-restriction",
        "request-size-limiting",
        "acl",
        "rate-limiting",
        "request-transformer",
        "response-transformer",
        "request-termination",
    ];

    /// Whether it runs once the consumer is known, and so may differ from one to another.
    pub fn can_follow_consumer(&self) -> bool {
        !matches!(
            self,
            Self::CorrelationId(_)
                | Self::Cors(_)
                | Self::Jwt(_)
                | Self::KeyAuth(_)
                | Self::BasicAuth(_)
                | Self::Acl(_)
        )
    }

    pub fn restricts_access(&self) -> bool {
        matches!(
            self,
            Self::Jwt(_)
                | Self::KeyAuth(_)
                | Self::BasicAuth(_)
                | Self::IpRestriction(_)
                | Self::Acl(_)
                | Self::RequestTermination(_)
        )
    }
}

/// Declares a configuration in which each field has a default, and no other field may stand.
macro_rules! config {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

config!(CorrelationId {
    header_name: Str = "Kong-Request-ID".into(),
    generator: Generator = Generator::UuidCounter,
    echo_downstream: bool = false,
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Generator {
    Uuid,
    #[serde(rename = "uuid#counter")]
    UuidCounter,
    Tracker,
}

config!(Cors {
    origins: Vec<Str> = Vec::new(),
    methods: Vec<Str> = ["GET", "HEAD", "PUT", "PATCH", "POST", "DELETE", "OPTIONS", "TRACE", "CONNECT"]
        .map(Str::from)
        .into(),
    headers: Vec<Str> = Vec::new(),
    exposed_headers: Vec<Str> = Vec::new(),
    max_age: Option<u32> = None,
    credentials: bool = false,
    private_network: bool = false,
    preflight_continue: bool = false,
});

impl Cors {
    /// Whether Kong reads this origin as a regular expression.
    pub fn is_pattern(origin: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".:/-".contains(&byte);
        origin != "*" && !origin.bytes().all(is_plain)
    }
}

config!(Jwt {
    header_names: Vec<Str> = vec!["authorization".into()],
    uri_param_names: Vec<Str> = vec!["jwt".into()],
    cookie_names: Vec<Str> = Vec::new(),
    key_claim_name: Str = "iss".into(),
    claims_to_verify: Vec<TimeClaim> = Vec::new(),
    /// In seconds. Zero means no limit.
    maximum_expiration: u64 = 0,
    secret_is_base64: bool = false,
    run_on_preflight: bool = true,
    anonymous: Option<Str> = None,
    realm: Option<Str> = None,
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeClaim {
    Exp,
    Nbf,
}

config!(KeyAuth {
    key_names: Vec<Str> = vec!["apikey".into()],
    key_in_header: bool = true,
    key_in_query: bool = true,
    /// Translation refuses it.
    key_in_body: bool = false,
    hide_credentials: bool = false,
    run_on_preflight: bool = true,
    anonymous: Option<Str> = None,
    realm: Option<Str> = None,
});

config!(BasicAuth {
    hide_credentials: bool = false,
    realm: Str = "service".into(),
    anonymous: Option<Str> = None,
});

config!(IpRestriction {
    allow: Vec<IpNet> = Vec::new(),
    deny: Vec<IpNet> = Vec::new(),
    status: u16 = 403,
    message: Option<Str> = None,
});

config!(RequestSizeLimiting {
    allowed_payload_size: u64 = 128,
    size_unit: SizeUnit = SizeUnit::Megabytes,
    require_content_length: bool = false,
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SizeUnit {
    Bytes,
    Kilobytes,
    Megabytes,
}

config!(Acl {
    allow: Vec<Str> = Vec::new(),
    deny: Vec<Str> = Vec::new(),
    hide_groups_header: bool = false,
    /// It has no effect, as none of these plugins brings groups of its own.
    always_use_authenticated_groups: bool = false,
});

config!(RateLimiting {
    second: Option<u32> = None,
    minute: Option<u32> = None,
    hour: Option<u32> = None,
    day: Option<u32> = None,
    month: Option<u32> = None,
    year: Option<u32> = None,
    limit_by: LimitBy = LimitBy::Consumer,
    header_name: Option<Str> = None,
    path: Option<Str> = None,
    policy: Counting = Counting::Local,
    hide_client_headers: bool = false,
    error_code: u16 = 429,
    error_message: Str = "API rate limit exceeded".into(),
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LimitBy {
    Consumer,
    Credential,
    Ip,
    Service,
    Header,
    Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Counting {
    Local,
    #[serde(alias = "cluster")]
    Redis,
}

config!(RequestTransformer {
    http_method: Option<Str> = None,
    remove: Edits = Edits::default(),
    rename: Edits = Edits::default(),
    replace: Edits = Edits::default(),
    add: Edits = Edits::default(),
    append: Edits = Edits::default(),
});

config!(ResponseTransformer {
    remove: Edits = Edits::default(),
    rename: Edits = Edits::default(),
    replace: Edits = Edits::default(),
    add: Edits = Edits::default(),
    append: Edits = Edits::default(),
});

config!(Edits {
    /// Each is `NAME`, or `NAME:VALUE`.
    headers: Vec<Str> = Vec::new(),
    querystring: Vec<Str> = Vec::new(),
    uri: Option<Str> = None,
});

config!(RequestTermination {
    status_code: u16 = 503,
    message: Option<Str> = None,
    body: Option<Str> = None,
    content_type: Option<Str> = None,
    trigger: Option<Str> = None,
    /// Translation refuses it.
    echo: bool = false,
});
