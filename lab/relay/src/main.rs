//! Gives each client a connection to the backend, and passes on what either sends, with one read and one
//! write. No proxy of HTTP can do much less.
//!
//! It is only for small messages: a connection that does not take a whole write is closed.

#![forbid(unsafe_code)]

use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

const LISTENER: Token = Token(usize::MAX);

/// A client and its backend. Their tokens are twice the pair's position, and one more.
type Pair = [TcpStream; 2];

fn main() -> Result<(), Box<dyn Error>> {
    let addresses = std::env::args().skip(1).map(|text| text.parse());
    let [listen, backend] = addresses.collect::<Result<Vec<SocketAddr>, _>>()?[..] else {
        return Err("usage: tombolo-relay LISTEN BACKEND".into());
    };
    let mut poll = Poll::new()?;
    let mut listener = TcpListener::bind(listen)?;
    poll.registry()
        .register(&mut listener, LISTENER, Interest::READABLE)?;
    let mut pairs: Vec<Option<Pair>> = Vec::new();
    let mut events = Events::with_capacity(1024);
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((client, _)) = listener.accept() {
                    pairs.push(open(client, backend, &poll, pairs.len()).ok());
                }
                continue;
            }
            let Token(token) = event.token();
            let slot = &mut pairs[token / 2];
            if let Some(pair) = slot
                && (pass_on(pair, token % 2, &mut buffer).is_err() || event.is_read_closed())
            {
                *slot = None;
            }
        }
    }
}

fn open(client: TcpStream, backend: SocketAddr, poll: &Poll, position: usize) -> io::Result<Pair> {
    let backend = std::net::TcpStream::connect(backend)?;
    backend.set_nonblocking(true)?;
    let mut pair = [client, TcpStream::from_std(backend)];
    for (side, stream) in pair.iter_mut().enumerate() {
        stream.set_nodelay(true)?;
        let token = Token(2 * position + side);
        poll.registry()
            .register(stream, token, Interest::READABLE)?;
    }
    Ok(pair)
}

fn pass_on(pair: &mut Pair, from: usize, buffer: &mut [u8]) -> io::Result<()> {
    match pair[from].read(buffer) {
        Ok(length) => pair[1 - from].write_all(&buffer[..length]),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
        Err(error) => Err(error),
    }
}
