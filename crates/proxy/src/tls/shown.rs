//! A client's certificate as text, in the forms that nginx's variables have.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

use super::legacy;

const SHORT_NAMES: [(&str, &str); 14] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.4", "SN"),
    ("2.5.4.5", "serialNumber"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "street"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("2.5.4.12", "title"),
    ("2.5.4.42", "GN"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
    ("1.2.840.113549.1.9.1", "emailAddress"),
];

pub struct Shown {
    /// These two are as RFC 2253 writes them.
    pub subject: String,
    pub issuer: String,
    pub serial: String,
    pub fingerprint: String,
    pub pem: String,
}

impl Shown {
    pub(super) fn new(der: &[u8]) -> Option<Self> {
        let parsed = legacy::parse(der).ok()?;
        let lines: String = der
            .chunks(48)
            .map(|line| STANDARD.encode(line) + "\n")
            .collect();
        Some(Self {
            subject: name(parsed.subject()),
            issuer: name(parsed.issuer()),
            serial: hex(&parsed.serial.to_bytes_be()),
            fingerprint: hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, der).as_ref()).to_ascii_lowercase(),
            pem: format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n"),
        })
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect()
}

fn name(name: &X509Name<'_>) -> String {
    let mut parts: Vec<String> = name
        .iter()
        .map(|part| part.iter().map(attribute).collect::<Vec<_>>().join("+"))
        .collect();
    parts.reverse();
    parts.join(",")
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let id = attribute.attr_type().to_id_string();
    let short = SHORT_NAMES.iter().find(|(known, _)| *known == id);
    format!(
        "{}={}",
        short.map_or(id.as_str(), |(_, short)| short),
        escape(attribute.as_slice())
    )
}

/// So no value can pass for a further attribute, or end a header.
fn escape(value: &[u8]) -> String {
    let escaped = value.iter().enumerate().map(|(at, &byte)| {
        let is_special = b",+\"\\<>;".contains(&byte)
            || (at == 0 && byte == b'#')
            || (byte == b' ' && (at == 0 || at + 1 == value.len()));
        match byte {
            _ if is_special => format!("\\{}", char::from(byte)),
            b' '..=b'~' => char::from(byte).to_string(),
            _ => format!("\\{byte:02X}"),
        }
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_pass_for_another_attribute() {
        assert_eq!(
            escape("a,CN=admin\r\né ".as_bytes()),
            r"a\,CN=admin\0D\0A\C3\A9\ "
        );
    }
}
