//! The few routing requests that the lab makes. `ip` cannot be installed without root, so they are
//! spelt out here, after rtnetlink(7).

use std::fs::File;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::libc::{self, IFLA_IFNAME, IFLA_INFO_DATA, IFLA_INFO_KIND, IFLA_LINKINFO};
use nix::net::if_::if_nametoindex;
use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};

const VETH_INFO_PEER: u16 = 1;
const CREATE: i32 = libc::NLM_F_CREATE | libc::NLM_F_EXCL;
const REPLACE: i32 = libc::NLM_F_CREATE | libc::NLM_F_REPLACE;

/// Brings a link up.
pub fn set_up(name: &str) -> Result<()> {
    request(libc::RTM_NEWLINK, 0, &link(name, true))
        .with_context(|| format!("cannot bring {name} up"))
}

/// Creates a bridge. Its hardware address is fixed, or it would change as ports come and go.
pub fn add_bridge(name: &str) -> Result<()> {
    let info = attribute(IFLA_LINKINFO, &attribute(IFLA_INFO_KIND, b"bridge"));
    let address = attribute(libc::IFLA_ADDRESS, &[2, 0, 0, 0, 0, 1]);
    request(
        libc::RTM_NEWLINK,
        CREATE,
        &[link(name, true), address, info].concat(),
    )
    .context("cannot create a bridge")
}

/// Creates a veth pair, with one end on `bridge` and the other, still down, in `namespace`.
pub fn add_veth(name: &str, bridge: &str, peer: &str, namespace: &File) -> Result<()> {
    let peer = [
        link(peer, false),
        attribute(libc::IFLA_NET_NS_FD, &namespace.as_raw_fd().to_ne_bytes()),
    ]
    .concat();
    let info = [
        attribute(IFLA_INFO_KIND, b"veth"),
        attribute(IFLA_INFO_DATA, &attribute(VETH_INFO_PEER, &peer)),
    ];
    let master = attribute(libc::IFLA_MASTER, &if_nametoindex(bridge)?.to_ne_bytes());
    let body = [
        link(name, true),
        master,
        attribute(IFLA_LINKINFO, &info.concat()),
    ]
    .concat();
    request(libc::RTM_NEWLINK, CREATE, &body).context("cannot create a veth pair")
}

/// Gives a link an address, which can be used at once.
pub fn add_address(link: &str, address: IpAddr, prefix: u8) -> Result<()> {
    let (family, octets) = encode(address);
    let header = [
        [family, prefix, libc::IFA_F_NODAD as u8, 0],
        if_nametoindex(link)?.to_ne_bytes(),
    ]
    .concat();
    let body = [header, attribute(libc::IFA_LOCAL, &octets)].concat();
    request(libc::RTM_NEWADDR, REPLACE, &body)
        .with_context(|| format!("cannot add the address {address}"))
}

/// Routes a range through a gateway.
pub fn add_route(range: &str, gateway: IpAddr) -> Result<()> {
    let via = attribute(libc::RTA_GATEWAY, &encode(gateway).1);
    route(
        range,
        libc::RT_TABLE_MAIN,
        libc::RT_SCOPE_UNIVERSE,
        libc::RTN_UNICAST,
        via,
    )
}

/// Makes every address of a range local, and so bindable.
pub fn add_local_range(range: &str) -> Result<()> {
    let device = attribute(libc::RTA_OIF, &if_nametoindex("lo")?.to_ne_bytes());
    route(
        range,
        libc::RT_TABLE_LOCAL,
        libc::RT_SCOPE_HOST,
        libc::RTN_LOCAL,
        device,
    )
}

fn route(range: &str, table: u8, scope: u8, kind: u8, next_hop: Vec<u8>) -> Result<()> {
    let (address, prefix) = range
        .split_once('/')
        .context("a range needs a prefix length")?;
    let (family, octets) = encode(address.parse()?);
    let header = vec![
        family,
        prefix.parse()?,
        0,
        0,
        table,
        libc::RTPROT_BOOT,
        scope,
        kind,
        0,
        0,
        0,
        0,
    ];
    let body = [header, attribute(libc::RTA_DST, &octets), next_hop].concat();
    request(libc::RTM_NEWROUTE, CREATE, &body)
        .with_context(|| format!("cannot add a route to {range}"))
}

/// Returns an address's family and bytes.
fn encode(address: IpAddr) -> (u8, Vec<u8>) {
    match address {
        IpAddr::V4(it) => (libc::AF_INET as u8, it.octets().to_vec()),
        IpAddr::V6(it) => (libc::AF_INET6 as u8, it.octets().to_vec()),
    }
}

/// Encodes an `ifinfomsg` and the link's name.
fn link(name: &str, up: bool) -> Vec<u8> {
    let flags = (if up { libc::IFF_UP } else { 0 }).to_ne_bytes();
    [
        &[0; 8][..],
        &flags,
        &flags,
        &attribute(IFLA_IFNAME, format!("{name}\0").as_bytes()),
    ]
    .concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [
        &(value.len() as u16 + 4).to_ne_bytes(),
        &kind.to_ne_bytes(),
        value,
    ]
    .concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// Sends a request in the calling thread's network namespace, and waits for its acknowledgement.
fn request(kind: u16, flags: i32, body: &[u8]) -> Result<()> {
    let socket = socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkRoute,
    )?;
    let length = body.len() as u32 + 16;
    let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let message = [
        &length.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        body,
    ]
    .concat();
    send(socket.as_raw_fd(), &message, MsgFlags::empty())?;
    let mut reply = [0; 1024];
    recv(socket.as_raw_fd(), &mut reply, MsgFlags::empty())?;
    match i32::from_ne_bytes(reply[16..20].try_into()?) {
        0 => Ok(()),
        error => Err(std::io::Error::from_raw_os_error(-error).into()),
    }
}
