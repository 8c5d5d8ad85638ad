//! A span's place in its trace, as W3C Trace Context writes it.

use std::num::{NonZeroU64, NonZeroU128};

use http::{HeaderName, HeaderValue};

pub const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
pub const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Context {
    pub trace: NonZeroU128,
    pub span: NonZeroU64,
    pub is_sampled: bool,
}

/// What the gateway where a request entered the fleet has made of its trace.
#[derive(Clone, Copy, PartialEq)]
pub enum Decision {
    /// Nothing, so any `traceparent` is a client's word.
    Open,
    /// The `traceparent` is the gateway's own.
    Made,
    /// No gateway is to trace it.
    Untraced,
}

impl Context {
    /// The first span of a new trace.
    pub fn root(is_sampled: bool) -> Self {
        Self {
            trace: rand::random(),
            span: rand::random(),
            is_sampled,
        }
    }

    pub fn child(self) -> Self {
        Self {
            span: rand::random(),
            ..self
        }
    }

    pub fn parse(header: &[u8]) -> Option<Self> {
        let mut fields = std::str::from_utf8(header).ok()?.split('-');
        let mut hex = |digits: usize| {
            let field = fields.next()?;
            let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            if field.len() != digits || !field.bytes().all(is_digit) {
                return None;
            }
            u128::from_str_radix(field, 16).ok()
        };
        let version = hex(2)?;
        let context = Self {
            trace: NonZeroU128::new(hex(32)?)?,
            span: NonZeroU64::new(hex(16)? as u64)?,
            is_sampled: hex(2)? & 1 == 1,
        };
        // Only a later version may have more fields.
        let is_valid = version != 0xff && (version > 0 || fields.next().is_none());
        is_valid.then_some(context)
    }

    pub fn to_header(self) -> HeaderValue {
        let flags = u8::from(self.is_sampled);
        format!("00-{:032x}-{:016x}-{flags:02x}", self.trace, self.span)
            .try_into()
            .expect("hexadecimal digits are visible ASCII")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_header_is_continued() {
        let trace = "0123456789abcdef0123456789abcdef";
        let span = "00000000000000a1";
        let good = format!("00-{trace}-{span}-01");
        let context = Context::parse(good.as_bytes()).unwrap();
        assert_eq!(context.to_header(), good);
        let later = format!("01-{trace}-{span}-03-more");
        assert_eq!(Context::parse(later.as_bytes()), Some(context));
        for bad in [
            format!("{good}-more"),
            good.to_uppercase(),
            good.replace(trace, &"0".repeat(32)),
            good.replace("a1", "00"),
            format!("ff-{trace}-{span}-01"),
            format!("00-{trace}-+{}-01", &span[1..]),
            format!("00-{trace}-{span}"),
        ] {
            assert_eq!(Context::parse(bad.as_bytes()), None, "{bad}");
        }
    }
}
