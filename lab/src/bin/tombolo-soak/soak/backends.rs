//! HTTP servers that misbehave on demand, and remember to which requests.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

pub const PORT: u16 = 3000;
/// Numbers the requests of the load. No others are harmed.
pub const ID_HEADER: &str = "x-soak-id";
const COUNT: u8 = 3;

#[derive(Clone, Copy)]
pub enum Harm {
    Reset,
    /// Never answers.
    Stall,
    /// Sends a body so slowly that it would take minutes.
    Trickle,
}

#[derive(Default)]
pub struct Backends {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What to do to the next requests.
    due: Vec<Harm>,
    harmed: HashSet<u64>,
    /// Absent while the first backend refuses connections.
    first: Option<JoinHandle<()>>,
}

impl Backends {
    pub fn start() -> Result<Arc<Self>> {
        let backends = Arc::new(Self::default());
        backends.accept_again()?;
        for address in backends.addresses().skip(1) {
            backends.listen(address)?;
        }
        Ok(backends)
    }

    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> + use<> {
        (1..=COUNT).map(address)
    }

    pub fn harm(&self, harm: Harm, requests: usize) {
        self.state.lock().unwrap().due = vec![harm; requests];
    }

    pub fn has_harm_due(&self) -> bool {
        !self.state.lock().unwrap().due.is_empty()
    }

    pub fn has_harmed(&self, id: u64) -> bool {
        self.state.lock().unwrap().harmed.contains(&id)
    }

    /// The first backend stops listening, and ends each open connection with its next answer.
    pub fn refuse(&self) {
        self.state
            .lock()
            .unwrap()
            .first
            .take()
            .inspect(|listening| listening.abort());
    }

    pub fn accept_again(self: &Arc<Self>) -> Result<()> {
        self.state.lock().unwrap().first = Some(self.listen(address(1))?);
        Ok(())
    }

    fn listen(self: &Arc<Self>, address: SocketAddr) -> Result<JoinHandle<()>> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let backends = self.clone();
        Ok(tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(backends.clone().serve(stream, address));
            }
        }))
    }

    /// Requests have no body. The body of an answer is the backend's address.
    async fn serve(self: Arc<Self>, stream: TcpStream, own: SocketAddr) -> Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if stream.read_line(&mut head).await? == 0 {
                    return Ok(());
                }
            }
            let id = head.lines().find_map(|line| {
                line.strip_prefix(ID_HEADER)?
                    .strip_prefix(": ")?
                    .parse()
                    .ok()
            });
            match id.and_then(|id| self.harm_for(id)) {
                Some(Harm::Reset) => return Ok(stream.get_ref().set_zero_linger()?),
                Some(Harm::Stall) => return Ok(stream.read_u8().await.map(drop)?),
                Some(Harm::Trickle) => return trickle(stream.into_inner()).await,
                None => {}
            }
            let is_last = own == address(1) && self.state.lock().unwrap().first.is_none();
            let close = if is_last { "connection: close\r\n" } else { "" };
            let body = own.ip().to_string();
            let answer = format!(
                "HTTP/1.1 200 OK\r\n{close}content-length: {}\r\n\r\n{body}",
                body.len()
            );
            stream.write_all(answer.as_bytes()).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    fn harm_for(&self, id: u64) -> Option<Harm> {
        let mut state = self.state.lock().unwrap();
        state.due.pop().inspect(|_| _ = state.harmed.insert(id))
    }
}

async fn trickle(mut stream: TcpStream) -> Result<()> {
    stream
        .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 10000\r\n\r\n")
        .await?;
    loop {
        stream.write_all(b".").await?;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn address(number: u8) -> SocketAddr {
    (Ipv4Addr::new(10, 245, 9, number), PORT).into()
}
