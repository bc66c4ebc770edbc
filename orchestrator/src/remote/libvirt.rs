//! The adapter to libvirt, and the only module that uses the `virt` crate.

use std::{
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use futures::future::try_join_all;
use morpho_testbed::Hypervisor;
use serde::Serialize;
use tokio::{
    sync::{Mutex, Semaphore},
    task::spawn_blocking,
    time::{sleep, timeout},
};
use virt::{
    connect::Connect,
    domain::Domain,
    error::{Error, ErrorNumber},
    sys,
};

use super::ssh::Connection;
use crate::{
    plan::{domain, observed},
    progress,
};

/// libvirtd serves five of a client's calls at a time.
const CALLS: usize = 4;
const DEADLINE: Duration = Duration::from_secs(120);
/// How long libvirtd may be away, as when it restarts.
const PATIENCE: Duration = Duration::from_secs(15);

/// A host's QEMU and LXC domains are in separate lists, and both use its cores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    Qemu,
    Lxc,
}

impl From<Hypervisor> for Driver {
    fn from(hypervisor: Hypervisor) -> Self {
        if hypervisor == Hypervisor::Lxc { Self::Lxc } else { Self::Qemu }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Paused,
    Stopped,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub domain: observed::Domain,
    pub driver: Driver,
    pub state: State,
}

/// A call is repeated once if its connection to libvirtd breaks.
pub struct Libvirt {
    /// Dropped first, so that closing `drivers` cannot wait on a stuck daemon.
    ssh: Rc<Connection>,
    /// Each has its socket on the host, and its latest connection.
    drivers: Vec<(Driver, String, Mutex<Arc<Open>>)>,
    calls: Semaphore,
}

/// `Connect` does not close itself.
struct Open(Connect);

impl Drop for Open {
    fn drop(&mut self) {
        // This fails if ssh has already gone, and then there is nothing left to close.
        let _ = self.0.close();
    }
}

impl Driver {
    fn scheme(self) -> &'static str {
        if self == Self::Lxc { "lxc" } else { "qemu" }
    }
}

impl Libvirt {
    /// Opens the driver for `hypervisor`, and the other one too if the host has it.
    pub async fn open(ssh: &Rc<Connection>, hypervisor: Hypervisor) -> Result<Self> {
        virt::error::clear_error_callback();
        let mut libvirt =
            Self { ssh: Rc::clone(ssh), drivers: Vec::new(), calls: Semaphore::new(CALLS) };
        let open = async |driver: Driver| {
            let candidates = [format!("virt{}d-sock", driver.scheme()), "libvirt-sock".into()];
            let socket = candidates.iter().find(|name| ssh.libvirt_files.contains(name));
            let Some(socket) = socket.map(|name| format!("/run/libvirt/{name}")) else {
                return Ok(None);
            };
            let open = libvirt.connect(driver, &socket).await?;
            anyhow::Ok(open.map(|open| (driver, socket, Mutex::new(open))))
        };
        let (qemu, lxc) = tokio::try_join!(open(Driver::Qemu), open(Driver::Lxc))?;
        libvirt.drivers.extend(qemu.into_iter().chain(lxc));
        let (needed, host) = (Driver::from(hypervisor), &ssh.name);
        anyhow::ensure!(
            libvirt.drivers.iter().any(|(driver, ..)| *driver == needed),
            "libvirt is not running on {host}, or lacks its {} driver: nothing in /run/libvirt serves that",
            needed.scheme()
        );
        Ok(libvirt)
    }

    /// Nothing if the daemon has no such driver.
    async fn connect(&self, driver: Driver, socket: &str) -> Result<Option<Arc<Open>>> {
        let (scheme, start) = (driver.scheme(), Instant::now());
        loop {
            let local = self.ssh.forward(socket).await?;
            let uri = format!("{scheme}+unix:///system?socket={}", local.display());
            let connect = move || match Connect::open(Some(&uri)) {
                Err(error) if error.code() == ErrorNumber::NoConnect => Ok(None),
                result => result.map(|connect| Some(Arc::new(Open(connect)))),
            };
            match self.blocking("opening", &format!("libvirt's {scheme} driver"), connect).await {
                Err(_) if start.elapsed() < PATIENCE => sleep(Duration::from_millis(500)).await,
                result => return result,
            }
        }
    }

    /// Each call is a round trip, so all that can go together do.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        let list = async |driver, open: Arc<Open>| {
            let all = |flags| {
                let open = Arc::clone(&open);
                self.blocking("listing", "domains", move || open.0.list_all_domains(flags))
            };
            let (domains, paused) =
                tokio::try_join!(all(0), all(sys::VIR_CONNECT_LIST_DOMAINS_PAUSED))?;
            let paused = paused.iter().map(Domain::get_name).collect::<Result<Vec<_>, _>>()?;
            let describe = async |found: Domain| {
                let name = found.get_name()?;
                let state = match found.get_id() {
                    None => State::Stopped,
                    Some(_) if paused.contains(&name) => State::Paused,
                    Some(_) => State::Running,
                };
                let read = move || unless_gone(found.get_xml_desc(0));
                let xml = self.blocking("reading", &name, read).await?;
                let domain = (xml.as_deref().map(domain::read).transpose())
                    .with_context(|| format!("reading the domain {name} on {}", self.ssh.name))?;
                anyhow::Ok(domain.map(|domain| Listed { domain, driver, state }))
            };
            try_join_all(domains.into_iter().map(describe)).await
        };
        let of_driver = async |&(driver, ..): &(Driver, _, _)| {
            self.with(driver, async |open| list(driver, open).await).await
        };
        let listed = try_join_all(self.drivers.iter().map(of_driver)).await?;
        Ok(listed.into_iter().flatten().flatten().collect())
    }

    /// The names of the domains that have been started, and whether each is paused. It is far
    /// cheaper for libvirt than `list`.
    pub async fn active(&self) -> Result<Vec<(String, bool)>> {
        let look = |connect: &Connect, _: &str| {
            let names = |flags| {
                connect
                    .list_all_domains(flags)?
                    .iter()
                    .map(Domain::get_name)
                    .collect::<Result<Vec<_>, _>>()
            };
            let active = names(sys::VIR_CONNECT_LIST_DOMAINS_ACTIVE)?;
            let paused = if active.is_empty() {
                Vec::new()
            } else {
                names(sys::VIR_CONNECT_LIST_DOMAINS_PAUSED)?
            };
            Ok(Vec::from_iter(
                active.into_iter().map(|name| (name.clone(), paused.contains(&name))),
            ))
        };
        let mut all = Vec::new();
        for &(driver, ..) in &self.drivers {
            all.extend(self.call(driver, "listing", "domains", look).await?);
        }
        Ok(all)
    }

    /// Fails if another's domain has the name.
    pub async fn define(&self, driver: Driver, name: &str, xml: String) -> Result<()> {
        let define = move |connect: &Connect, _: &str| Domain::define_xml(connect, &xml).map(drop);
        self.call(driver, "defining", name, define).await
    }

    pub async fn start(&self, driver: Driver, name: &str) -> Result<()> {
        let start = |connect: &Connect, name: &str| {
            let domain = Domain::lookup_by_name(connect, name)?;
            domain
                .create()
                .map(drop)
                .or_else(|error| domain.is_active()?.then_some(()).ok_or(error))
        };
        self.call(driver, "starting", name, start).await
    }

    /// Stops and undefines a domain. One that is already gone is no error.
    pub async fn remove(&self, driver: Driver, name: &str) -> Result<()> {
        let remove = |connect: &Connect, name: &str| {
            let domain = Domain::lookup_by_name(connect, name)?;
            // It may not be running, or may stop by itself meanwhile.
            if let Err(error) = domain.destroy()
                && domain.is_active()?
            {
                return Err(error);
            }
            domain.undefine()
        };
        let remove = move |connect: &Connect, name: &str| unless_gone(remove(connect, name));
        self.call(driver, "removing", name, remove).await.map(drop)
    }

    async fn call<T: Send + 'static>(
        &self,
        driver: Driver,
        what: &str,
        name: &str,
        call: impl FnOnce(&Connect, &str) -> Result<T, Error> + Clone + Send + 'static,
    ) -> Result<T> {
        let attempt = async |open: Arc<Open>| {
            let (call, owned) = (call.clone(), name.to_owned());
            self.blocking(what, name, move || call(&open.0, &owned)).await
        };
        self.with(driver, attempt).await
    }

    async fn with<T>(
        &self,
        driver: Driver,
        work: impl AsyncFn(Arc<Open>) -> Result<T>,
    ) -> Result<T> {
        let lacking = || format!("libvirt on {} has no {} driver", self.ssh.name, driver.scheme());
        let (_, socket, current) =
            self.drivers.iter().find(|(it, ..)| *it == driver).with_context(lacking)?;
        let is_alive = |open: &Arc<Open>| open.0.is_alive().unwrap_or(false);
        let live = async || {
            let mut current = current.lock().await;
            if !is_alive(&current) {
                *current = self.connect(driver, socket).await?.with_context(lacking)?;
            }
            anyhow::Ok(Arc::clone(&current))
        };
        let open = live().await?;
        match work(Arc::clone(&open)).await {
            Err(_) if !is_alive(&open) => work(live().await?).await,
            result => result,
        }
    }

    /// A call cannot be cancelled. One that times out keeps its thread until our ssh ends.
    async fn blocking<T: Send + 'static>(
        &self,
        what: &str,
        name: &str,
        call: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T> {
        let (_turn, host) = (self.calls.acquire().await?, &self.ssh.name);
        progress::step(&format!("{what} in libvirt"), format_args!("{name} on {host}"));
        match timeout(DEADLINE, spawn_blocking(call)).await {
            Ok(result) => result?.map_err(|error| anyhow!("{}", error.message())),
            Err(_) => Err(anyhow!("libvirt gave no answer in {} s", DEADLINE.as_secs())),
        }
        .with_context(|| format!("{what} {name} on {host}"))
    }
}

/// Someone else may remove a domain between two of our calls.
fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code() == ErrorNumber::NoDomain => Ok(None),
        result => result.map(Some),
    }
}
