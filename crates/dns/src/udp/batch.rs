//! Receives and sends many datagrams a system call, each reply leaving from the address that its
//! query reached.
//!
//! This calls libc directly because the wrappers of `sendmmsg` give every datagram the same source
//! address.

#![allow(unsafe_code)]

use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::{io, mem};

use nix::errno::Errno;
use nix::libc;

use crate::reply::MAX_UDP_PAYLOAD;

const CAPACITY: usize = 64;
/// A longer query is cut short, and so gets FORMERR.
const MAX_QUERY_LEN: usize = 1500;

pub struct Batch {
    /// The headers point into these. Neither ever moves, and nothing in a slot is touched during a
    /// system call.
    messages: Box<[Message]>,
    headers: Box<[sys::Header]>,
    received: usize,
    /// How many slots, from the first, have headers that are not ready to receive.
    used: usize,
}

struct Message {
    peer: libc::sockaddr_storage,
    /// Room for one packet-info message of either family, aligned for it.
    control: [u64; 8],
    buffer: libc::iovec,
    query: [u8; MAX_QUERY_LEN],
    query_len: usize,
    reply: Vec<u8>,
}

impl Batch {
    pub fn new() -> Self {
        let message = |_| Message {
            // SAFETY: this C structure is valid when all zero.
            peer: unsafe { mem::zeroed() },
            control: [0; 8],
            buffer: libc::iovec {
                iov_base: std::ptr::null_mut(),
                iov_len: 0,
            },
            query: [0; MAX_QUERY_LEN],
            query_len: 0,
            reply: Vec::with_capacity(MAX_UDP_PAYLOAD.into()),
        };
        // SAFETY: this C structure is valid when all zero.
        let header = |_| unsafe { mem::zeroed() };
        Self {
            messages: (0..CAPACITY).map(message).collect(),
            headers: (0..CAPACITY).map(header).collect(),
            received: 0,
            used: CAPACITY,
        }
    }

    /// Waits for one datagram, and takes as many more as have arrived.
    pub fn receive(&mut self, socket: &UdpSocket) -> io::Result<()> {
        self.received = 0;
        for (message, header) in self.messages[..self.used].iter_mut().zip(&mut self.headers) {
            message.buffer = libc::iovec {
                iov_base: message.query.as_mut_ptr().cast(),
                iov_len: MAX_QUERY_LEN,
            };
            header.msg_hdr.msg_namelen = size_of_val(&message.peer) as _;
            header.msg_hdr.msg_controllen = size_of_val(&message.control) as _;
            message.attach(&mut header.msg_hdr);
        }
        // SAFETY: each header points at its slot's buffers, with their true sizes. Only those of received
        // datagrams are ever changed, by the kernel and by `send`, and they have just been set again.
        self.received = unsafe { sys::receive(socket.as_raw_fd(), &mut self.headers) }?;
        self.used = self.received;
        Ok(())
    }

    /// Returns each query with an empty buffer for its reply. A buffer that stays empty is not
    /// sent.
    pub fn exchanges(&mut self) -> impl Iterator<Item = (&[u8], &mut Vec<u8>)> {
        self.messages
            .iter_mut()
            .zip(&self.headers[..self.received])
            .map(|(message, header)| {
                message.reply.clear();
                message.query_len = MAX_QUERY_LEN.min(header.msg_len as usize);
                (&message.query[..message.query_len], &mut message.reply)
            })
    }

    /// Sends the replies. One that is too large for its path is given to `shorten` with its query, and sent
    /// again. One that fails otherwise, say for want of a route, is dropped without harm to the rest.
    pub fn send(&mut self, socket: &UdpSocket, mut shorten: impl FnMut(&[u8], &mut Vec<u8>)) {
        let mut count = 0;
        // For each header that is sent, the slot of its message.
        let mut slots = [0_u8; CAPACITY];
        for (index, message) in self.messages[..mem::take(&mut self.received)]
            .iter_mut()
            .enumerate()
        {
            if message.reply.is_empty() {
                continue;
            }
            // The lengths of the address and of the control message stay as the kernel set them.
            let mut header = self.headers[index].msg_hdr;
            message.attach_reply(&mut header);
            header.msg_flags = 0;
            // SAFETY: the header points at the control data that the kernel wrote, with its length.
            unsafe { destination_to_source(&mut header) };
            self.headers[count].msg_hdr = header;
            slots[count] = index as u8;
            count += 1;
        }
        let mut next = 0;
        let mut shortened = None;
        while next < count {
            // SAFETY: each of these headers has just been pointed at a slot's reply, address and
            // control data.
            next += match unsafe { sys::send(socket.as_raw_fd(), &mut self.headers[next..count]) } {
                Ok(sent) => sent.max(1),
                Err(Errno::EINTR) => 0,
                Err(Errno::EMSGSIZE) if shortened != Some(next) => {
                    shortened = Some(next);
                    let message = &mut self.messages[usize::from(slots[next])];
                    shorten(&message.query[..message.query_len], &mut message.reply);
                    message.attach_reply(&mut self.headers[next].msg_hdr);
                    0
                }
                Err(_) => 1,
            };
        }
    }
}

impl Message {
    fn attach_reply(&mut self, header: &mut libc::msghdr) {
        self.buffer = libc::iovec {
            iov_base: self.reply.as_mut_ptr().cast(),
            iov_len: self.reply.len(),
        };
        self.attach(header);
    }

    fn attach(&mut self, header: &mut libc::msghdr) {
        header.msg_name = (&raw mut self.peer).cast();
        header.msg_iov = &raw mut self.buffer;
        header.msg_iovlen = 1;
        header.msg_control = (&raw mut self.control).cast();
    }
}

/// Turns the packet info of a query into that of its reply: the same local address, by whichever
/// interface routing picks.
///
/// # Safety
///
/// The header's control data must be as `recvmsg` left it.
unsafe fn destination_to_source(header: &mut libc::msghdr) {
    // SAFETY: the kernel wrote whole messages, and a message's level and type say what its data is.
    unsafe {
        let message = libc::CMSG_FIRSTHDR(header);
        match message
            .as_ref()
            .map(|message| (message.cmsg_level, message.cmsg_type))
        {
            Some((libc::IPPROTO_IP, libc::IP_PKTINFO)) => {
                let info = &mut *libc::CMSG_DATA(message).cast::<libc::in_pktinfo>();
                info.ipi_ifindex = 0;
            }
            Some((libc::IPPROTO_IPV6, libc::IPV6_PKTINFO)) => {
                let info = &mut *libc::CMSG_DATA(message).cast::<libc::in6_pktinfo>();
                if !std::net::Ipv6Addr::from(info.ipi6_addr.s6_addr).is_unicast_link_local() {
                    info.ipi6_ifindex = 0;
                }
            }
            _ => (header.msg_control, header.msg_controllen) = (std::ptr::null_mut(), 0),
        }
    }
}

/// The system calls. Their callers must pass headers whose pointers are valid for the lengths
/// given.
mod sys {
    use nix::errno::Errno;
    use nix::libc::{self, c_int};

    pub type Header = libc::mmsghdr;

    pub unsafe fn receive(socket: c_int, headers: &mut [Header]) -> nix::Result<usize> {
        let first = headers.as_mut_ptr();
        let count = headers.len() as _;
        // SAFETY: the caller vouches for the headers.
        let result = unsafe {
            libc::recvmmsg(
                socket,
                first,
                count,
                libc::MSG_WAITFORONE as _,
                std::ptr::null_mut(),
            )
        };
        Ok(Errno::result(result)? as usize)
    }

    pub unsafe fn send(socket: c_int, headers: &mut [Header]) -> nix::Result<usize> {
        // SAFETY: the caller vouches for the headers.
        Ok(Errno::result(unsafe {
            libc::sendmmsg(socket, headers.as_mut_ptr(), headers.len() as _, 0)
        })? as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_is_too_large_is_shortened_once_and_the_rest_are_sent() {
        let server = UdpSocket::bind("127.0.0.1:0").unwrap();
        let client = UdpSocket::bind("127.0.0.1:0").unwrap();
        client.connect(server.local_addr().unwrap()).unwrap();
        client
            .set_read_timeout(Some(std::time::Duration::from_secs(10)))
            .unwrap();
        let mut waiting = 0;
        for query in ["ignored", "first", "large", "hopeless", "last"] {
            client.send(query.as_bytes()).unwrap();
            waiting += 1;
        }

        let mut batch = Batch::new();
        while waiting > 0 {
            batch.receive(&server).unwrap();
            for (query, reply) in batch.exchanges() {
                waiting -= 1;
                match query {
                    b"ignored" => {}
                    b"large" | b"hopeless" => reply.resize(70_000, 0),
                    _ => reply.extend(query),
                }
            }
            batch.send(&server, |query, reply| {
                if query == b"large" {
                    *reply = b"shortened".to_vec();
                }
            });
        }

        for expected in ["first", "shortened", "last"] {
            let mut reply = [0; 16];
            let length = client.recv(&mut reply).unwrap();
            assert_eq!(&reply[..length], expected.as_bytes());
        }
    }
}
