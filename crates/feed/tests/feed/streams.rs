//! A server and its subscribers. Tokens are looked up in a table here; the lab has a real API server.

use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;
use jiff::Timestamp;
use prometheus_client::registry::Registry;
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::timeout;
use tombolo_feed::authority::{Authorities, FEED};
use tombolo_feed::client::{CallError, Credentials, Url};
use tombolo_feed::server::{self, Host, Inputs};
use tombolo_feed::subscriber::{Event, Subscriber};
use tombolo_feed::{Decoder, Greeting, Mark, Position};
use tombolo_model::dns::{Entry, Record};

use crate::*;

const PATIENCE: Duration = Duration::from_secs(60);
const PRESENT_VERSION: u64 = 1000;

struct Table;

impl Host for Table {
    fn identify<'a>(
        &'a self,
        token: &'a str,
    ) -> BoxFuture<'a, Result<Option<(String, Roles)>, String>> {
        let roles = match token {
            "both" => Some(BOTH),
            "dns" => Some(DNS),
            "stranger" => Some(Roles::default()),
            _ => None,
        };
        async move { Ok(roles.map(|it| (token.to_owned(), it))) }.boxed()
    }

    fn present_version<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Option<u64>> {
        async { Some(PRESENT_VERSION) }.boxed()
    }

    fn lists(&self, addresses: Vec<IpAddr>) -> BoxFuture<'_, bool> {
        async move { !addresses.is_empty() }.boxed()
    }
}

struct Cluster {
    authorities: Authorities,
    folder: TempDir,
}

struct Replica {
    url: Url,
    editions: watch::Sender<Option<Edition>>,
    is_in_touch: watch::Sender<bool>,
    registry: Registry,
}

impl Cluster {
    fn new() -> Self {
        let mut authorities = Authorities::default();
        authorities.renew(&FEED, Timestamp::now()).unwrap();
        Self {
            authorities,
            folder: TempDir::new_in("/dev/shm").unwrap(),
        }
    }

    fn replica(&self, edition: Edition) -> Replica {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap())
            .parse()
            .unwrap();
        let editions = watch::Sender::new(Some(edition));
        let is_in_touch = watch::Sender::new(true);
        let (_, tls) = watch::channel(self.authorities.server_config(Timestamp::now()).ok());
        let inputs = Inputs {
            editions: editions.subscribe(),
            tls,
            is_in_touch: is_in_touch.subscribe(),
            host: Arc::new(Table),
        };
        let mut registry = Registry::default();
        server::start(listener, inputs, &mut registry).unwrap();
        Replica {
            url,
            editions,
            is_in_touch,
            registry,
        }
    }

    fn credentials(&self, token: &str) -> Credentials {
        let credentials = Credentials {
            token_file: self.folder.path().join(token),
            ca_file: self.folder.path().join("ca.crt"),
        };
        std::fs::write(&credentials.token_file, format!("{token}\n")).unwrap();
        std::fs::write(&credentials.ca_file, self.authorities.certificates()).unwrap();
        credentials
    }

    fn subscriber(&self, replicas: &[&Replica]) -> Subscriber {
        Subscriber::new(
            replicas.iter().map(|it| it.url.clone()).collect(),
            self.credentials("both"),
            BOTH,
            None,
        )
    }
}

impl Replica {
    fn metric(&self, series: &str) -> u64 {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
        text.lines()
            .find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
            .unwrap_or(0)
    }
}

/// Its one name has the version as its TTL, and a record of this many bytes.
fn edition(version: u64, bytes: usize) -> Edition {
    let mut model = tombolo_model::Model::default();
    let records = vec![Record::Txt("x".repeat(bytes).into())].into();
    model.dns.names.insert(
        "a.test".into(),
        Entry {
            ttl: version as u32,
            records,
        },
    );
    let position = Position(
        [(
            "slices".into(),
            Mark {
                version,
                digest: version,
            },
        )]
        .into(),
    );
    Edition {
        model: Arc::new(model),
        position,
        ..Edition::default()
    }
}

fn version_of(edition: &Edition) -> u64 {
    edition.model.dns.names["a.test"].ttl.into()
}

/// Every version that the subscriber has served, in order.
fn follow(subscriber: Subscriber) -> watch::Receiver<Vec<u64>> {
    let (served, receiver) = watch::channel(Vec::new());
    spawn_local(subscriber.run(move |event| {
        if let Event::Restored(it) | Event::Received(it) = event {
            served.send_modify(|all| all.push(version_of(it)));
        }
    }));
    receiver
}

async fn reaches(served: &mut watch::Receiver<Vec<u64>>, version: u64) {
    timeout(
        PATIENCE,
        served.wait_for(|all| all.last() == Some(&version)),
    )
    .await
    .unwrap()
    .unwrap();
}

async fn until(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, waiting).await.unwrap();
}

fn run(test: impl Future<Output = ()>) {
    LocalSet::new().block_on(
        &tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap(),
        test,
    );
}

async fn status(credentials: &Credentials, replica: &Replica, greeting: Greeting) -> StatusCode {
    match credentials.subscribe(&replica.url, &greeting).await {
        Ok(_) => StatusCode::OK,
        Err(CallError::Refused(status, _)) => status,
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn a_token_gives_only_its_own_roles_and_another_authority_is_not_trusted() {
    run(async {
        let cluster = Cluster::new();
        let replica = cluster.replica(edition(1, 0));
        for (token, roles, expected) in [
            ("dns", DNS, 200),
            ("dns", PROXY, 403),
            ("dns", BOTH, 403),
            ("stranger", Roles::default(), 403),
            ("forged", DNS, 401),
        ] {
            let greeting = Greeting {
                roles,
                ..Greeting::default()
            };
            assert_eq!(
                status(&cluster.credentials(token), &replica, greeting).await,
                expected,
                "{token} {roles:?}"
            );
        }
        assert!(
            cluster
                .credentials("dns")
                .is_listed(&replica.url, &[])
                .await
                .is_err()
        );
        assert!(
            !cluster
                .credentials("both")
                .is_listed(&replica.url, &[])
                .await
                .unwrap()
        );
        let other = Cluster::new();
        let error = other
            .credentials("both")
            .subscribe(&replica.url, &Greeting::default())
            .await
            .err()
            .unwrap();
        assert!(error.to_string().contains("certificate"), "{error}");
    });
}

#[test]
fn credentials_may_have_a_byte_order_mark_and_crlf_and_a_wrong_file_is_named() {
    run(async {
        let cluster = Cluster::new();
        let replica = cluster.replica(edition(1, 0));
        let credentials = cluster.credentials("dns");
        for file in [&credentials.token_file, &credentials.ca_file] {
            let text = std::fs::read_to_string(file).unwrap();
            std::fs::write(file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        }
        assert_eq!(
            status(&credentials, &replica, Greeting::default()).await,
            200
        );

        for (token_file, ca_file, cause) in [
            (
                &credentials.ca_file,
                &credentials.ca_file,
                "ca.crt must hold a token",
            ),
            (
                &credentials.token_file,
                &credentials.token_file,
                "dns holds no PEM certificate",
            ),
        ] {
            let swapped = Credentials {
                token_file: token_file.clone(),
                ca_file: ca_file.clone(),
            };
            let error = swapped
                .subscribe(&replica.url, &Greeting::default())
                .await
                .err()
                .unwrap();
            assert!(error.to_string().contains(cause), "{error}");
        }
    });
}

#[test]
fn a_subscriber_waits_for_a_replica_that_is_behind_and_is_sent_nothing_twice() {
    run(async {
        let cluster = Cluster::new();
        let ahead = cluster.replica(edition(5, 0));
        let behind = cluster.replica(edition(4, 0));
        behind.is_in_touch.send_replace(false);
        let mut served = follow(cluster.subscriber(&[&ahead, &behind]));
        reaches(&mut served, 5).await;

        ahead.is_in_touch.send_replace(false);
        behind.is_in_touch.send_replace(true);
        until(|| behind.metric("feed_refusals_total{reason=\"behind\"}") > 0).await;
        behind.editions.send_replace(Some(edition(5, 0)));
        until(|| behind.metric("feed_subscribers") == 1 && served.borrow().len() == 2).await;
        behind.editions.send_replace(Some(edition(6, 0)));
        reaches(&mut served, 6).await;
        assert_eq!(*served.borrow(), [5, 5, 6]);
        assert_eq!(behind.metric("feed_fresh_starts_total"), 0);
    });
}

#[test]
fn a_later_version_is_no_obstacle_where_nothing_has_changed_or_etcd_was_restored() {
    run(async {
        let cluster = Cluster::new();
        let replica = cluster.replica(edition(4, 0));
        for (version, digest) in [(9, 4), (PRESENT_VERSION + 1, 7)] {
            let greeting = Greeting {
                roles: DNS,
                position: Position([("slices".into(), Mark { version, digest })].into()),
                digest: None,
            };
            assert_eq!(
                status(&cluster.credentials("dns"), &replica, greeting).await,
                200
            );
        }
    });
}

#[test]
fn a_slow_subscriber_holds_up_nobody_and_gets_a_fresh_start() {
    const LAST: u64 = 400;
    run(async {
        let cluster = Cluster::new();
        let replica = cluster.replica(edition(0, 0));
        let mut decoder = Decoder::default();
        let mut slow = cluster
            .credentials("both")
            .subscribe(&replica.url, &decoder.greet(BOTH))
            .await
            .unwrap();
        let mut quick = follow(cluster.subscriber(&[&replica]));
        for version in 1..=LAST {
            replica.editions.send_replace(Some(edition(version, 8192)));
            reaches(&mut quick, version).await;
        }
        assert_eq!(replica.metric("feed_fresh_starts_total"), 2);

        while decoder.edition().map(version_of) != Some(LAST) {
            decoder
                .read(
                    &timeout(PATIENCE, slow.next())
                        .await
                        .unwrap()
                        .unwrap()
                        .unwrap(),
                )
                .unwrap();
        }
        assert_eq!(replica.metric("feed_fresh_starts_total"), 3);
    });
}

#[test]
fn a_restart_with_no_controller_serves_from_the_copy_which_stays_small() {
    const LAST: u64 = 60;
    let cluster = Cluster::new();
    let replica = cluster.replica(edition(0, 0));
    let copy = cluster.folder.path().join("copy");
    let start = || {
        let mut subscriber = cluster.subscriber(&[&replica]);
        subscriber.keep_copy(&copy).unwrap();
        follow(subscriber)
    };
    run(async {
        let mut served = start();
        for version in 1..=LAST {
            replica
                .editions
                .send_replace(Some(edition(version, 64 * 1024)));
            reaches(&mut served, version).await;
        }
    });
    assert!(copy.metadata().unwrap().len() < 2 << 20);
    replica.is_in_touch.send_replace(false);
    run(async { reaches(&mut start(), LAST).await });

    let refusal = cluster
        .subscriber(&[&replica])
        .keep_copy(Path::new("/proc/copy"))
        .unwrap_err();
    assert!(refusal.to_string().contains("in memory"), "{refusal}");
}
