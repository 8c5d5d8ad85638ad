//! Answering a datagram from the address that it was sent to.
//!
//! A socket on the wildcard address would otherwise answer from whichever address the route back
//! prefers, and the client would drop the answer.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;

use nix::libc::{in_addr, in_pktinfo, in6_addr, in6_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use tokio::net::UdpSocket;

/// The two ends of a client's datagrams.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Flow {
    pub peer: SocketAddr,
    local: Option<IpAddr>,
}

pub fn ask_for_local_address(socket: &socket2::Socket, address: SocketAddr) -> io::Result<()> {
    match address.ip() {
        ip if !ip.is_unspecified() => Ok(()),
        IpAddr::V4(_) => Ok(setsockopt(socket, sockopt::Ipv4PacketInfo, &true)?),
        IpAddr::V6(_) => Ok(setsockopt(socket, sockopt::Ipv6RecvPacketInfo, &true)?),
    }
}

pub fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<(usize, Flow)> {
    let mut parts = [IoSliceMut::new(buffer)];
    let mut control = nix::cmsg_space!(in6_pktinfo);
    let message = recvmsg::<SockaddrStorage>(
        socket.as_raw_fd(),
        &mut parts,
        Some(&mut control),
        MsgFlags::empty(),
    )?;
    let local = message.cmsgs()?.find_map(|control| match control {
        ControlMessageOwned::Ipv4PacketInfo(info) => {
            Some(info.ipi_spec_dst.s_addr.to_ne_bytes().into())
        }
        ControlMessageOwned::Ipv6PacketInfo(info) => Some(info.ipi6_addr.s6_addr.into()),
        _ => None,
    });
    let peer = message
        .address
        .and_then(|address| match address.as_sockaddr_in() {
            Some(&ipv4) => Some(ipv4.into()),
            None => Some((*address.as_sockaddr_in6()?).into()),
        });
    Ok((
        message.bytes,
        Flow {
            peer: peer.ok_or(io::ErrorKind::InvalidData)?,
            local,
        },
    ))
}

pub fn send(socket: &UdpSocket, bytes: &[u8], flow: Flow) -> io::Result<usize> {
    let parts = [IoSlice::new(bytes)];
    let peer = SockaddrStorage::from(flow.peer);
    let send = |control| {
        Ok(sendmsg(
            socket.as_raw_fd(),
            &parts,
            &[control],
            MsgFlags::empty(),
            Some(&peer),
        )?)
    };
    match flow.local {
        None => socket2::SockRef::from(socket).send_to(bytes, &flow.peer.into()),
        Some(IpAddr::V4(ip)) => send(ControlMessage::Ipv4PacketInfo(&in_pktinfo {
            ipi_ifindex: 0,
            ipi_spec_dst: in_addr {
                s_addr: u32::from_ne_bytes(ip.octets()),
            },
            ipi_addr: in_addr { s_addr: 0 },
        })),
        Some(IpAddr::V6(ip)) => send(ControlMessage::Ipv6PacketInfo(&in6_pktinfo {
            ipi6_addr: in6_addr {
                s6_addr: ip.octets(),
            },
            ipi6_ifindex: 0,
        })),
    }
}
