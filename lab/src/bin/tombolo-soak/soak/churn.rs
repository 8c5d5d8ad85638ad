//! Edits objects all the time. The names are few, so that the amount of state stays level.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::objects::{self, Api, Kind};
use super::world::{MEMBERS, World};

/// How many names each family of objects has: `placed-0`, `local-0`, `name-0` and so on.
pub const NAMES: u32 = 8;
const PAUSE: Duration = Duration::from_millis(150);

pub struct Churn(Arc<Mutex<Editor>>);

pub struct Editor {
    hub: Api,
    members: [Api; 2],
    backends: Vec<SocketAddr>,
    random: StdRng,
    tries: u64,
    made: u64,
    is_stopped: bool,
}

impl Churn {
    pub fn start(world: &World<'_>, seed: u64) -> Self {
        let editor = Arc::new(Mutex::new(Editor {
            hub: world.hub.api.clone(),
            members: world.members.each_ref().map(|member| member.api.clone()),
            backends: world.backends.addresses().collect(),
            random: StdRng::seed_from_u64(!seed),
            tries: 0,
            made: 0,
            is_stopped: false,
        }));
        let shared = editor.clone();
        std::thread::spawn(move || {
            while shared.lock().unwrap().step() {
                std::thread::sleep(PAUSE);
            }
        });
        Self(editor)
    }

    /// No edit is made while the guard lives.
    pub fn pause(&self) -> MutexGuard<'_, Editor> {
        self.0.lock().unwrap()
    }

    /// Returns how many edits were made.
    pub fn stop(&self) -> u64 {
        let mut editor = self.pause();
        editor.is_stopped = true;
        editor.made
    }
}

impl Editor {
    /// An edit fails when its API server is down or its object is absent. The checks read what came
    /// of them all.
    fn step(&mut self) -> bool {
        if !self.is_stopped {
            self.tries += 1;
            self.made += u64::from(self.edit().is_ok());
        }
        !self.is_stopped
    }

    fn edit(&mut self) -> Result<()> {
        let edit = self.tries;
        let random = &mut self.random;
        let hub = &self.hub;
        let number = random.random_range(0..NAMES);
        let deletes = random.random_ratio(1, 4);
        let member = &self.members[random.random_range(0..2)];
        let target = MEMBERS.get(random.random_range(0..3)).copied();
        let [placed, local, name] =
            ["placed", "local", "name"].map(|family| format!("{family}-{number}"));
        let set = |api: &Api, kind: Kind, name: &str, object| {
            if deletes {
                api.delete(kind, name)
            } else {
                api.apply(kind, name, object)
            }
        };
        match random.random_range(0..12) {
            0 | 1 => set(
                hub,
                objects::PLACED_ROUTE,
                &placed,
                objects::placed(&placed, target, objects::route(&placed, edit)),
            ),
            2 | 3 => set(
                hub,
                objects::PLACED_MAP,
                &placed,
                objects::placed(&placed, target, objects::map(edit)),
            ),
            4 => hub.apply(
                objects::PLACED_ROUTE,
                "shop",
                objects::placed("shop", None, objects::route("shop", edit)),
            ),
            5 | 6 => set(member, objects::ROUTE, &local, objects::route(&local, edit)),
            7 => set(
                member,
                objects::GRPC_ROUTE,
                &local,
                objects::grpc_route(edit),
            ),
            8 => set(
                member,
                objects::DNS_SLICE,
                &name,
                objects::dns_slice(&name, edit),
            ),
            9 => {
                let gateway = objects::gateway(random.random_range(8000..8003));
                set(
                    member,
                    objects::GATEWAY,
                    &format!("local-{}", number % 3),
                    gateway,
                )
            }
            10 => {
                let mut backends = self.backends.clone();
                backends.remove(random.random_range(0..backends.len()));
                member.apply(objects::SLICE, "shop", objects::backend_slice(backends))
            }
            _ if deletes => member.delete(objects::ROUTE, &placed),
            _ => member.merge(
                objects::CONFIG_MAP,
                &placed,
                json!({ "data": { "edit": "drift" } }),
            ),
        }
    }
}
