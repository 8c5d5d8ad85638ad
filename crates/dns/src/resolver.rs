//! Looks up the targets of CNAMEs that leave the zones, in the background, and keeps their
//! addresses in the table.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::op::{Edns, Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::{RData, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::name;
use crate::reply::MAX_UDP_PAYLOAD;
use crate::server::Shared;

const PORT: u16 = 53;
const MAX_CONCURRENT_LOOKUPS: usize = 64;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(30);
const MAX_TTL: u32 = 3600;
/// A new load balancer's name takes minutes to appear, so a denial is not trusted for long.
const MAX_NEGATIVE_TTL: u32 = 30;

/// A recursive name server to ask about CNAME targets. It parses from `system`, an IP address, or
/// one with a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolver {
    /// The name servers of `/etc/resolv.conf`, as it is at startup.
    System,
    Address(SocketAddr),
}

/// The text names no resolver.
#[derive(Debug, thiserror::Error)]
#[error("expected `system` or an IP address, as in 10.0.0.2, 10.0.0.2:53 or [fd00::2]:53")]
pub struct ParseResolverError;

impl FromStr for Resolver {
    type Err = ParseResolverError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "system" {
            return Ok(Self::System);
        }
        let address = text
            .parse()
            .or_else(|_| text.parse().map(|ip| SocketAddr::new(ip, PORT)));
        address.map(Self::Address).map_err(|_| ParseResolverError)
    }
}

impl Resolver {
    pub(crate) fn addresses(self) -> io::Result<Vec<SocketAddr>> {
        match self {
            Self::Address(address) => Ok(vec![address]),
            Self::System => name_servers(&String::from_utf8_lossy(&std::fs::read(
                "/etc/resolv.conf",
            )?)),
        }
    }
}

fn name_servers(resolv_conf: &str) -> io::Result<Vec<SocketAddr>> {
    let address = |line: &str| {
        line.trim_start()
            .strip_prefix("nameserver")?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let servers: Vec<_> = resolv_conf
        .lines()
        .filter_map(address)
        .map(|ip| SocketAddr::new(ip, PORT))
        .collect();
    if servers.is_empty() {
        Err(io::Error::other("it has no nameserver line"))
    } else {
        Ok(servers)
    }
}

/// The tasks that keep targets fresh: one for each target and address family.
pub(crate) struct Lookups {
    client: Arc<Client>,
    tasks: HashMap<Box<[u8]>, [AbortOnDropHandle<()>; 2]>,
}

struct Client {
    servers: Vec<SocketAddr>,
    permits: Semaphore,
    shared: Arc<Shared>,
}

impl Lookups {
    /// With no servers, nothing is ever looked up.
    pub fn new(servers: Vec<SocketAddr>, shared: Arc<Shared>) -> Self {
        let client = Client {
            servers,
            permits: Semaphore::new(MAX_CONCURRENT_LOOKUPS),
            shared,
        };
        Self {
            client: Arc::new(client),
            tasks: HashMap::new(),
        }
    }

    /// Starts or stops the tasks of some names, according to whether the table has them as targets.
    pub fn update(&mut self, names: Vec<Box<[u8]>>) {
        let table = self.client.shared.table();
        for name in names
            .into_iter()
            .filter(|_| !self.client.servers.is_empty())
        {
            if table.target(&name).is_none() {
                self.tasks.remove(&name);
                continue;
            }
            self.tasks.entry(name).or_insert_with_key(|name| {
                [RecordType::A, RecordType::AAAA].map(|record_type| {
                    AbortOnDropHandle::new(tokio::spawn(
                        self.client.clone().follow(name.clone(), record_type),
                    ))
                })
            });
        }
    }
}

impl Client {
    /// Looks a name up again whenever its TTL is nearly over. While lookups fail, the last
    /// addresses stay.
    async fn follow(self: Arc<Self>, name: Box<[u8]>, record_type: RecordType) {
        let question = Query::query(name::to_hickory(&name), record_type);
        let mut retry_interval = MIN_INTERVAL;
        loop {
            match self.look_up(&question).await {
                Ok(reply) => {
                    let (addresses, ttl) = read_addresses(reply, record_type);
                    self.shared.table_mut().set_addresses(
                        &name,
                        record_type,
                        &addresses,
                        Instant::now() + ttl,
                    );
                    self.shared.metrics.lookups_answered.inc();
                    retry_interval = MIN_INTERVAL;
                    sleep(ttl.mul_f32(0.9).max(MIN_INTERVAL)).await;
                }
                Err(error) => {
                    if retry_interval == MIN_INTERVAL {
                        tracing::warn!(name = %question.name, r#type = %record_type, %error, "cannot look up a CNAME's target");
                    }
                    self.shared.metrics.lookups_failed.inc();
                    sleep(retry_interval).await;
                    retry_interval = (retry_interval * 2).min(MAX_RETRY_INTERVAL);
                }
            }
        }
    }

    /// Asks each server in turn until one knows.
    async fn look_up(&self, question: &Query) -> io::Result<Message> {
        let _permit = self.permits.acquire().await;
        let mut failures = Vec::new();
        for &server in &self.servers {
            let result = timeout(LOOKUP_TIMEOUT, ask(server, question)).await;
            let failure = match result.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
                Ok(reply) => match reply.metadata.response_code {
                    ResponseCode::NoError | ResponseCode::NXDomain => return Ok(reply),
                    code => code.to_string(),
                },
                Err(error) => error.to_string(),
            };
            failures.push(format!("{server}: {failure}"));
        }
        Err(io::Error::other(failures.join("; ")))
    }
}

/// Sends a query with a random ID from a fresh port, and repeats it over TCP if the reply is
/// truncated.
async fn ask(server: SocketAddr, question: &Query) -> io::Result<Message> {
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query
        .add_query(question.clone())
        .edns
        .insert(Edns::new())
        .set_max_payload(MAX_UDP_PAYLOAD);
    let request = query.to_vec().map_err(io::Error::other)?;
    let read_reply = |bytes: &[u8]| {
        Message::from_vec(bytes).ok().filter(|reply| {
            (reply.metadata.id, reply.metadata.message_type)
                == (query.metadata.id, MessageType::Response)
                && reply.queries == query.queries
        })
    };

    let any: IpAddr = if server.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&request).await?;
    let mut buffer = vec![0; 4096];
    loop {
        let length = socket.recv(&mut buffer).await?;
        match read_reply(&buffer[..length]) {
            Some(reply) if reply.metadata.truncation => break,
            Some(reply) => return Ok(reply),
            None => {}
        }
    }

    let mut stream = TcpStream::connect(server).await?;
    stream
        .write_all(&[&(request.len() as u16).to_be_bytes(), &request[..]].concat())
        .await?;
    buffer.resize(stream.read_u16().await?.into(), 0);
    stream.read_exact(&mut buffer).await?;
    read_reply(&buffer).ok_or_else(|| io::Error::other("the reply does not match the query"))
}

/// Returns the addresses at the end of a reply's chain of CNAMEs, and the shortest TTL on the way.
fn read_addresses(reply: Message, record_type: RecordType) -> (Vec<RData>, Duration) {
    let ttl = reply
        .answers
        .iter()
        .map(|record| record.ttl)
        .fold(MAX_TTL, u32::min);
    let mut addresses: Vec<_> = reply
        .answers
        .into_iter()
        .map(|record| record.data)
        .filter(|data| data.record_type() == record_type)
        .collect();
    addresses.sort_by_key(RData::ip_addr);
    addresses.dedup();
    let ttl = match addresses.is_empty() {
        true => reply
            .authorities
            .iter()
            .map(|soa| soa.ttl)
            .fold(ttl.min(MAX_NEGATIVE_TTL), u32::min),
        false => ttl,
    };
    (addresses, Duration::from_secs(ttl.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolver_is_the_system_or_an_address() {
        let address = |text: &str| Resolver::Address(text.parse().unwrap());
        assert_eq!("system".parse::<Resolver>().unwrap(), Resolver::System);
        assert_eq!(
            "fd00::2".parse::<Resolver>().unwrap(),
            address("[fd00::2]:53")
        );
        assert_eq!(
            "10.0.0.2:54".parse::<Resolver>().unwrap(),
            address("10.0.0.2:54")
        );
        assert!("dns.example".parse::<Resolver>().is_err());
    }

    #[test]
    fn name_servers_are_read_in_order() {
        let text = "# nameserver 10.0.0.9\r\nsearch a.b\nnameserver\t10.0.0.2 # vpc\r\n nameserver fd00::2\n";
        assert_eq!(
            name_servers(text).unwrap(),
            ["10.0.0.2:53", "[fd00::2]:53"].map(|text| text.parse().unwrap())
        );
        assert!(name_servers("search a.b\n").is_err());
    }
}
