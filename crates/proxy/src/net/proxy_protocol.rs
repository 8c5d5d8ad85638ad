//! The header by which a load balancer names the real client: versions 1 and 2 of the PROXY
//! protocol.

use std::net::{IpAddr, SocketAddr};

const TEXT_SIGNATURE: &[u8] = b"PROXY ";
const MAX_TEXT_BYTES: usize = 107;
const BINARY_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

#[derive(Debug, PartialEq, Eq)]
pub struct Header {
    pub length: usize,
    /// Unset where the load balancer speaks for itself, or of an address that is not IP.
    pub source: Option<SocketAddr>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct BadHeader;

/// Returns nothing while `bytes` is only the start of a header.
pub fn parse(bytes: &[u8]) -> Result<Option<Header>, BadHeader> {
    let starts = |signature: &[u8]| bytes.iter().zip(signature).all(|(a, b)| a == b);
    let (length, source) = if starts(BINARY_SIGNATURE) {
        let Some(&[command, family, high, low]) = bytes.get(12..16) else {
            return Ok(None);
        };
        let length = 16 + usize::from(u16::from_be_bytes([high, low]));
        let Some(addresses) = bytes.get(16..length) else {
            return Ok(None);
        };
        (length, binary_source(command, family, addresses))
    } else if starts(TEXT_SIGNATURE) {
        match bytes
            .windows(2)
            .take(MAX_TEXT_BYTES - 1)
            .position(|pair| pair == b"\r\n")
        {
            Some(end) => (end + 2, text_source(&bytes[..end])),
            None if bytes.len() < MAX_TEXT_BYTES => return Ok(None),
            None => return Err(BadHeader),
        }
    } else {
        return Err(BadHeader);
    };
    let source = source.ok_or(BadHeader)?;
    Ok(Some(Header {
        length,
        source: source.map(|(ip, port)| SocketAddr::new(ip.to_canonical(), port)),
    }))
}

/// The header, in version 1, for a connection between these two.
pub fn text_header(source: SocketAddr, destination: SocketAddr) -> String {
    let ports = format!("{} {}", source.port(), destination.port());
    let as_v6 = |address: IpAddr| match address {
        IpAddr::V4(it) => it.to_ipv6_mapped(),
        IpAddr::V6(it) => it,
    };
    match (source.ip().to_canonical(), destination.ip().to_canonical()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => format!("PROXY TCP4 {from} {to} {ports}\r\n"),
        (from, to) => format!("PROXY TCP6 {} {} {ports}\r\n", as_v6(from), as_v6(to)),
    }
}

type Source = Option<(IpAddr, u16)>;

fn text_source(line: &[u8]) -> Option<Source> {
    match str::from_utf8(line).ok()?.split(' ').collect::<Vec<_>>()[..] {
        [_, "UNKNOWN", ..] => Some(None),
        [_, "TCP4" | "TCP6", source, _, port, _] => {
            Some(Some((source.parse().ok()?, port.parse().ok()?)))
        }
        _ => None,
    }
}

fn binary_source(command: u8, family: u8, addresses: &[u8]) -> Option<Source> {
    const LOCAL: u8 = 0x20;
    const PROXY: u8 = 0x21;
    let port = |at: usize| {
        Some(u16::from_be_bytes(
            *addresses.get(at..at + 4)?.first_chunk()?,
        ))
    };
    match (command, family >> 4) {
        (PROXY, 1) => Some(Some((
            IpAddr::from(*addresses.first_chunk::<4>()?),
            port(8)?,
        ))),
        (PROXY, 2) => Some(Some((
            IpAddr::from(*addresses.first_chunk::<16>()?),
            port(32)?,
        ))),
        (PROXY | LOCAL, _) => Some(None),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_read_once_it_is_complete() {
        let binary = |rest: &[u8]| [BINARY_SIGNATURE, rest].concat();
        for (header, source) in [
            (
                b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\n".to_vec(),
                Some("192.0.2.1:1000"),
            ),
            (
                b"PROXY TCP6 2001:db8::1 2001:db8::2 1000 80\r\n".to_vec(),
                Some("[2001:db8::1]:1000"),
            ),
            (b"PROXY UNKNOWN\r\n".to_vec(), None),
            (
                binary(&[
                    0x21, 0x11, 0, 15, 192, 0, 2, 1, 192, 0, 2, 2, 1, 0, 0, 80, 4, 0, 0,
                ]),
                Some("192.0.2.1:256"),
            ),
            (binary(&[0x20, 0, 0, 0]), None),
        ] {
            for end in 0..header.len() {
                assert_eq!(parse(&header[..end]), Ok(None));
            }
            let expected = Header {
                length: header.len(),
                source: source.map(|source| source.parse().unwrap()),
            };
            assert_eq!(parse(&[&header[..], b"GET"].concat()), Ok(Some(expected)));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let endless = [TEXT_SIGNATURE, &[b'1'; 200]].concat();
        let short = [BINARY_SIGNATURE, &[0x21, 0x11, 0, 4, 1, 2, 3, 4]].concat();
        for bytes in [b"GET /", &b"PROXY TCP4 x y 1 2\r\n"[..], &endless, &short] {
            assert_eq!(parse(bytes), Err(BadHeader));
        }
    }
}
