//! The server on real sockets.

use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, UdpSocket};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tombolo_dns::{Options, Resolver, Server, StartError};
use tombolo_model::Model;
use tombolo_model::dns::{Entry, Record};

const PATIENCE: Duration = Duration::from_secs(60);

struct Running {
    address: SocketAddr,
    models: watch::Sender<Option<Arc<Model>>>,
    registry: Registry,
    drain: CancellationToken,
    thread: JoinHandle<Result<(), StartError>>,
}

impl Running {
    fn start(configure: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::new(([127, 0, 0, 1], 0).into());
        let mut registry = Registry::default();
        configure(&mut options);
        let server = Server::bind(options, &mut registry).unwrap();
        let address = server.local_addr();
        let models = watch::Sender::new(None);
        let drain = CancellationToken::new();
        let run = server.run(models.subscribe(), drain.clone());
        let thread = thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread()
                .build()
                .unwrap()
                .block_on(run)
        });
        Self {
            address,
            models,
            registry,
            drain,
            thread,
        }
    }

    /// Sets a name's records, and makes its last label a zone.
    fn set(&self, name: &str, ttl: u32, records: impl IntoIterator<Item = Record>) {
        let mut model = self.models.borrow().as_deref().cloned().unwrap_or_default();
        let zone = name.rsplit('.').next().unwrap().into();
        if !model.dns.zones.contains(&zone) {
            model.dns.zones = model.dns.zones.iter().cloned().chain([zone]).collect();
        }
        model.dns.names.insert(
            name.into(),
            Entry {
                ttl,
                records: records.into_iter().collect(),
            },
        );
        self.models.send_replace(Some(Arc::new(model)));
    }

    fn await_answer(&self, name: &str, expected: &[&str]) {
        eventually(|| data(&ask(self.address, name)) == expected);
    }

    fn await_metric(&self, holds: impl Fn(&str) -> bool) {
        eventually(|| {
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
            text.lines().any(&holds)
        });
    }

    fn stop(self) {
        self.drain.cancel();
        self.thread.join().unwrap().unwrap();
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "the condition never held");
        thread::sleep(Duration::from_millis(20));
    }
}

fn address(last: u8) -> Record {
    Record::Address([10, 0, 0, last].into())
}

fn query(id: u16, name: &str) -> Vec<u8> {
    let mut message = Message::query();
    message.metadata.id = id;
    message
        .add_query(Query::query(Name::from_ascii(name).unwrap(), RecordType::A))
        .to_vec()
        .unwrap()
}

fn framed(id: u16, name: &str) -> Vec<u8> {
    let query = query(id, name);
    [&(query.len() as u16).to_be_bytes(), &query[..]].concat()
}

/// Returns a connected socket, which takes replies from that address only.
fn udp(server: SocketAddr) -> UdpSocket {
    let socket = UdpSocket::bind(if server.is_ipv4() {
        "127.0.0.1:0"
    } else {
        "[::1]:0"
    })
    .unwrap();
    socket.connect(server).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

fn tcp(server: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(server).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn receive(socket: &UdpSocket) -> Message {
    let mut buffer = [0; 1500];
    let length = socket.recv(&mut buffer).unwrap();
    Message::from_vec(&buffer[..length]).unwrap()
}

fn read(stream: &mut TcpStream) -> Message {
    let mut length = [0; 2];
    stream.read_exact(&mut length).unwrap();
    let mut buffer = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut buffer).unwrap();
    Message::from_vec(&buffer).unwrap()
}

fn ask(server: SocketAddr, name: &str) -> Message {
    let mut stream = tcp(server);
    stream.write_all(&framed(1, name)).unwrap();
    read(&mut stream)
}

fn data(reply: &Message) -> Vec<String> {
    reply
        .answers
        .iter()
        .map(|record| record.data.to_string())
        .collect()
}

fn is_closed(stream: &mut TcpStream) -> bool {
    matches!(
        stream.read(&mut [0]).map_err(|error| error.kind()),
        Ok(0) | Err(ErrorKind::ConnectionReset)
    )
}

#[test]
fn queries_wait_for_the_first_model_and_junk_among_them_is_passed_over() {
    let server = Running::start(|options| options.workers = 3.try_into().unwrap());
    let socket = udp(server.address);
    for id in 0..40 {
        let mut response = query(999, "a.z");
        response[2] |= 0x80;
        for datagram in [&query(id, "a.z")[..], b"short", &response] {
            socket.send(datagram).unwrap();
        }
    }
    server.set("a.z", 30, [address(1)]);
    for id in 0..40 {
        let reply = receive(&socket);
        assert_eq!(
            (reply.metadata.id, data(&reply)),
            (id, vec!["10.0.0.1".to_owned()])
        );
    }
    server
        .await_metric(|line| line == r#"dns_responses_total{transport="udp",rcode="NOERROR"} 40"#);
    server.await_metric(|line| line == "dns_unanswered_messages_total 80");

    server.set("a.z", 30, [address(2)]);
    server.await_answer("a.z", &["10.0.0.2"]);
    server.set("a.y", 30, [address(3)]);
    server.await_answer("a.y", &["10.0.0.3"]);
    server.await_metric(|line| line == "dns_names 2");
    server.stop();
}

#[test]
fn on_a_wildcard_bind_replies_leave_from_the_address_that_was_asked() {
    let other_loopback = "127.0.0.53";
    for listen in ["0.0.0.0:0", "[::]:0"] {
        let server = Running::start(|options| options.listen = listen.parse().unwrap());
        server.set("a.z", 30, [address(1)]);
        let socket = udp((
            other_loopback.parse::<IpAddr>().unwrap(),
            server.address.port(),
        )
            .into());
        socket.send(&query(1, "a.z")).unwrap();
        assert_eq!(data(&receive(&socket)), ["10.0.0.1"]);
        server.stop();
    }
}

#[test]
fn a_second_server_cannot_share_the_port() {
    let server = Running::start(|options| options.workers = 2.try_into().unwrap());
    let options = Options {
        workers: 2.try_into().unwrap(),
        ..Options::new(server.address)
    };
    assert!(matches!(
        Server::bind(options, &mut Registry::default()),
        Err(StartError::Bind { .. })
    ));
    server.stop();
}

#[test]
fn tcp_answers_pipelined_queries_however_they_are_split() {
    let server = Running::start(|_| {});
    server.set("a.z", 30, (0..200).map(address));
    let mut stream = tcp(server.address);
    stream.set_nodelay(true).unwrap();
    for piece in (0..20)
        .flat_map(|id| framed(id, "a.z"))
        .collect::<Vec<_>>()
        .chunks(37)
    {
        stream.write_all(piece).unwrap();
    }
    for id in 0..20 {
        let reply = read(&mut stream);
        assert_eq!((reply.metadata.id, reply.answers.len()), (id, 200));
    }
    server.stop();
    assert!(is_closed(&mut stream));
}

#[test]
fn stalled_connections_time_out() {
    let server = Running::start(|options| options.tcp_idle_timeout = Duration::from_millis(100));
    server.set("a.z", 30, []);
    let mut silent = tcp(server.address);
    let mut stalled = tcp(server.address);
    stalled.write_all(&framed(1, "a.z")[..5]).unwrap();
    assert!(is_closed(&mut silent) && is_closed(&mut stalled));
    server.stop();
}

#[test]
fn at_the_cap_the_oldest_connection_makes_room() {
    let server = Running::start(|options| {
        options.max_tcp_connections = 2.try_into().unwrap();
        options.tcp_idle_timeout = PATIENCE * 2;
    });
    server.set("a.z", 30, [address(1)]);
    let mut oldest = tcp(server.address);
    let mut newer = tcp(server.address);
    assert_eq!(data(&ask(server.address, "a.z")), ["10.0.0.1"]);
    assert!(is_closed(&mut oldest));
    newer.write_all(&framed(7, "a.z")).unwrap();
    assert_eq!(read(&mut newer).metadata.id, 7);

    newer.write_all(&u16::MAX.to_be_bytes()).unwrap();
    assert!(
        is_closed(&mut newer),
        "a query past the limit of size is refused at once"
    );
    server.stop();
}

#[test]
fn outside_targets_are_resolved_refreshed_and_kept_through_an_outage() {
    let upstream = Running::start(|_| {});
    let server =
        Running::start(|options| options.resolver = Some(Resolver::Address(upstream.address)));
    server.set("a.z", 30, [Record::Cname("alias.cloud".into())]);
    // The upstream has no Model and says nothing, yet the query is answered.
    assert_eq!(data(&ask(server.address, "a.z")), ["alias.cloud."]);

    upstream.set("alias.cloud", 300, [Record::Cname("lb.cloud".into())]);
    upstream.set("lb.cloud", 1, [address(1)]);
    server.await_answer("a.z", &["alias.cloud.", "10.0.0.1"]);
    let record = &ask(server.address, "a.z").answers[1];
    assert_eq!(
        (record.name.to_string(), record.ttl),
        ("alias.cloud.".to_owned(), 1)
    );

    // So many addresses reach the resolver only over TCP.
    upstream.set("lb.cloud", 1, (0..200).map(address));
    eventually(|| ask(server.address, "a.z").answers.len() == 201);

    upstream.stop();
    server.await_metric(|line| line.contains(r#"{result="failed"}"#) && !line.ends_with(" 0"));
    server.set("a.y", 30, [address(9)]);
    server.await_answer("a.y", &["10.0.0.9"]);
    assert_eq!(ask(server.address, "a.z").answers.len(), 201);
    server.stop();
}
