//! The files that make a cluster: the guests' seed, and the folder that holds it on each host.

use anyhow::Result;
use morpho_testbed::{Host, Role, Testbed};

use super::{
    KEY_FILE, KNOWN_HOSTS_FILE, PLAN_FILE, REQUEST_FILE, login::HOST_KEY_ALIAS, survey::FolderMark,
};
use crate::{
    archive::{Archive, PUBLIC, SECRET},
    hadoop::{guests, settings::Settings},
    plan::{self, GuestRole, Plan},
    remote::keys::KeyPair,
};

/// What the guests run.
#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    Hadoop,
    Nothing,
}

/// The seed's files that hold the cluster's keys, which new workers must have too.
pub const AUTHORIZED_KEY: &str = "ssh/authorized_keys";
pub const HOST_KEY: &str = "ssh/host_key";

pub struct ClusterFiles {
    pub seed: Vec<u8>,
    mark: String,
    /// What another controller needs to find and enter the cluster: names, modes and contents.
    for_master: Vec<(&'static str, u32, String)>,
}

impl ClusterFiles {
    /// `request` is a fingerprint of what was asked for.
    pub fn new(testbed: &Testbed, plan: &Plan, request: &str, load: Load) -> Result<Self> {
        let (login_key, host_key) = (KeyPair::generate()?, KeyPair::generate()?);
        let files = Self::with_keys(testbed, plan, (&login_key.public, &host_key.private), load)?;
        let for_master = vec![
            (PLAN_FILE, PUBLIC, serde_json::to_string_pretty(plan)?),
            (REQUEST_FILE, PUBLIC, request.into()),
            (KEY_FILE, SECRET, login_key.private),
            (KNOWN_HOSTS_FILE, PUBLIC, format!("{HOST_KEY_ALIAS} {}", host_key.public)),
        ];
        Ok(Self { for_master, ..files })
    }

    /// For a cluster whose master host has its folder.
    pub fn with_keys(
        testbed: &Testbed,
        plan: &Plan,
        (authorized, host_key): (&str, &str),
        load: Load,
    ) -> Result<Self> {
        let mut seed = Archive::new();
        seed.add(AUTHORIZED_KEY, PUBLIC, authorized);
        seed.add(HOST_KEY, SECRET, host_key);
        seed.add("hosts", PUBLIC, hosts_file(testbed, Some(plan)));
        for role in [GuestRole::Master, GuestRole::Worker] {
            let files = guests::configuration(testbed, plan, role, &Settings::default());
            seed.add_folder(&format!("roles/{role}"), files);
        }
        // The master comes last, so that a seed that has it is whole.
        for guest in plan.all_guests().rev() {
            let address = format!("{}/{}", guest.address, testbed.network.subnet.prefix());
            let daemons = match load {
                Load::Hadoop => guests::daemons(plan, guest.role).join(" "),
                Load::Nothing => String::new(),
            };
            let (name, mtu) = (guest.hostname(), testbed.network.mtu());
            let line = format!("{name} {address} {mtu} {} {daemons}\n", guest.role);
            seed.add(&format!("guests/{}", guest.label), PUBLIC, line);
        }
        let mark =
            serde_json::to_string(&FolderMark { format: plan::FORMAT, owner: plan.owner.clone() })?;
        Ok(Self { seed: seed.finish(), mark, for_master: Vec::new() })
    }

    pub fn folder_for(&self, host: &Host) -> Vec<u8> {
        let mut folder = Archive::new();
        folder.add("morpho-cluster", PUBLIC, &self.mark);
        folder.add("seed.tar", SECRET, &self.seed);
        if host.has(Role::Master) {
            self.for_master.iter().for_each(|(name, mode, text)| folder.add(name, *mode, text));
        }
        folder.finish()
    }
}

/// `/etc/hosts` for the experiment network, which has no DNS.
pub fn hosts_file(testbed: &Testbed, plan: Option<&Plan>) -> String {
    let guests = plan.into_iter().flat_map(Plan::all_guests).map(|it| (it.address, it.hostname()));
    let hosts = testbed.hosts.iter().map(|host| (host.address, host.name.clone()));
    let lines: String =
        guests.chain(hosts).map(|(address, name)| format!("{address} {name}\n")).collect();
    format!("127.0.0.1 localhost\n{lines}")
}
