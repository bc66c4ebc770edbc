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

pub struct ClusterFiles<'a> {
    plan: &'a Plan,
    /// A fingerprint of what was asked for.
    request: &'a str,
    seed: Vec<u8>,
    login_key: KeyPair,
    host_key: KeyPair,
}

impl<'a> ClusterFiles<'a> {
    pub fn new(testbed: &Testbed, plan: &'a Plan, request: &'a str, load: Load) -> Result<Self> {
        let (login_key, host_key) = (KeyPair::generate()?, KeyPair::generate()?);
        let mut seed = Archive::new();
        seed.add("ssh/authorized_keys", PUBLIC, &login_key.public);
        seed.add("ssh/host_key", SECRET, &host_key.private);
        seed.add("hosts", PUBLIC, hosts_file(testbed, Some(plan)));
        for role in [GuestRole::Master, GuestRole::Worker] {
            let files = guests::configuration(testbed, plan, role, &Settings::default());
            seed.add_folder(&format!("roles/{role}"), files);
        }
        for guest in &plan.vms {
            let address = format!("{}/{}", guest.address, testbed.network.subnet.prefix());
            let daemons = match load {
                Load::Hadoop => guests::daemons(plan, guest.role).join(" "),
                Load::Nothing => String::new(),
            };
            let (name, mtu) = (guest.hostname(), testbed.network.mtu());
            let line = format!("{name} {address} {mtu} {} {daemons}\n", guest.role);
            seed.add(&format!("guests/{}", guest.label), PUBLIC, line);
        }
        Ok(Self { plan, request, seed: seed.finish(), login_key, host_key })
    }

    /// The master host also keeps what another controller needs to find and enter the cluster.
    pub fn folder_for(&self, host: &Host) -> Result<Vec<u8>> {
        let mark = FolderMark { format: plan::FORMAT, owner: self.plan.owner.clone() };
        let mut folder = Archive::new();
        folder.add("morpho-cluster", PUBLIC, serde_json::to_string(&mark)?);
        folder.add("seed.tar", SECRET, &self.seed);
        if host.has(Role::Master) {
            folder.add(PLAN_FILE, PUBLIC, serde_json::to_string_pretty(self.plan)?);
            folder.add(REQUEST_FILE, PUBLIC, self.request);
            folder.add(KEY_FILE, SECRET, &self.login_key.private);
            folder.add(
                KNOWN_HOSTS_FILE,
                PUBLIC,
                format!("{HOST_KEY_ALIAS} {}", self.host_key.public),
            );
        }
        Ok(folder.finish())
    }
}

/// `/etc/hosts` for the experiment network, which has no DNS.
pub fn hosts_file(testbed: &Testbed, plan: Option<&Plan>) -> String {
    let guests = plan.into_iter().flat_map(|plan| &plan.vms).map(|it| (it.address, it.hostname()));
    let hosts = testbed.hosts.iter().map(|host| (host.address, host.name.clone()));
    let lines: String =
        guests.chain(hosts).map(|(address, name)| format!("{address} {name}\n")).collect();
    format!("127.0.0.1 localhost\n{lines}")
}
