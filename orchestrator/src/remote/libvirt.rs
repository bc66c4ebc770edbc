//! The adapter to libvirt, and the only module that uses the `virt` crate.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use futures::future::try_join_all;
use morpho_testbed::Hypervisor;
use serde::Serialize;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};
use virt::{
    connect::Connect,
    domain::Domain,
    error::{Error, ErrorNumber},
    sys,
};

use super::ssh::Connection;
use crate::plan::{domain, observed};

/// libvirtd serves five of a client's calls at a time.
const CALLS: usize = 4;
const DEADLINE: Duration = Duration::from_secs(120);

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

pub struct Libvirt {
    host: String,
    drivers: Vec<(Driver, Arc<Open>)>,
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

impl Libvirt {
    /// Opens the driver for `hypervisor`, and the other one too if the host has it.
    pub async fn open(ssh: &Connection, hypervisor: Hypervisor) -> Result<Self> {
        virt::error::clear_error_callback();
        let mut libvirt =
            Self { host: ssh.name.clone(), drivers: Vec::new(), calls: Semaphore::new(CALLS) };
        let open = async |(driver, scheme): (Driver, &str)| {
            let needed = driver == hypervisor.into();
            let candidates = [format!("virt{scheme}d-sock"), "libvirt-sock".into()];
            let Some(socket) = candidates.iter().find(|name| ssh.libvirt_files.contains(name))
            else {
                anyhow::ensure!(
                    !needed,
                    "libvirt is not running on {}: it has no socket in /run/libvirt",
                    ssh.name
                );
                return Ok(None);
            };
            let socket = ssh.forward(&format!("/run/libvirt/{socket}")).await?;
            let uri = format!("{scheme}+unix:///system?socket={}", socket.display());
            let connect = move || match Connect::open(Some(&uri)) {
                Err(error) if !needed && error.code() == ErrorNumber::NoConnect => Ok(None),
                result => result.map(|connect| Some((driver, Arc::new(Open(connect))))),
            };
            libvirt.blocking(format!("opening libvirt's {scheme} driver"), connect).await
        };
        let (qemu, lxc) =
            tokio::try_join!(open((Driver::Qemu, "qemu")), open((Driver::Lxc, "lxc")))?;
        libvirt.drivers.extend(qemu.into_iter().chain(lxc));
        Ok(libvirt)
    }

    /// Each call is a round trip, so all that can go together do.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        let of_driver = async |&(driver, _): &(Driver, _)| {
            let all = move |flags| {
                self.call(driver, "listing domains".into(), move |it| it.list_all_domains(flags))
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
                let xml = self.blocking(format!("reading {name}"), read).await?;
                let domain = (xml.as_deref().map(domain::read).transpose())
                    .with_context(|| format!("reading the domain {name} on {}", self.host))?;
                anyhow::Ok(domain.map(|domain| Listed { domain, driver, state }))
            };
            try_join_all(domains.into_iter().map(describe)).await
        };
        let listed = try_join_all(self.drivers.iter().map(of_driver)).await?;
        Ok(listed.into_iter().flatten().flatten().collect())
    }

    /// The names of the domains that have been started, and whether each is paused. It is far
    /// cheaper for libvirt than `list`.
    pub async fn active(&self) -> Result<Vec<(String, bool)>> {
        let look = |connect: &Connect| {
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
        for &(driver, _) in &self.drivers {
            all.extend(self.call(driver, "listing domains".into(), look).await?);
        }
        Ok(all)
    }

    /// Fails if the name is taken, because the XML has no UUID to match.
    pub async fn define(&self, driver: Driver, name: &str, xml: String) -> Result<()> {
        let define = move |connect: &Connect| Domain::define_xml(connect, &xml).map(drop);
        self.call(driver, format!("defining {name}"), define).await
    }

    pub async fn start(&self, driver: Driver, name: &str) -> Result<()> {
        let (what, name) = (format!("starting {name}"), name.to_owned());
        self.call(driver, what, move |connect| {
            Domain::lookup_by_name(connect, &name)?.create().map(drop)
        })
        .await
    }

    /// Stops and undefines a domain. One that is already gone is no error.
    pub async fn remove(&self, driver: Driver, name: &str) -> Result<()> {
        let (what, name) = (format!("removing {name}"), name.to_owned());
        let remove = move |connect: &Connect| {
            let domain = Domain::lookup_by_name(connect, &name)?;
            // It may not be running, or may stop by itself meanwhile.
            if let Err(error) = domain.destroy()
                && domain.is_active()?
            {
                return Err(error);
            }
            domain.undefine()
        };
        self.call(driver, what, move |connect| unless_gone(remove(connect)).map(drop)).await
    }

    async fn call<T: Send + 'static>(
        &self,
        driver: Driver,
        what: String,
        call: impl FnOnce(&Connect) -> Result<T, Error> + Send + 'static,
    ) -> Result<T> {
        let open = self.drivers.iter().find(|(it, _)| *it == driver).map(|(_, open)| open.clone());
        let open =
            open.with_context(|| format!("libvirt on {} has no {driver:?} driver", self.host))?;
        self.blocking(what, move || call(&open.0)).await
    }

    /// A call cannot be cancelled. One that times out keeps its thread until our ssh ends.
    async fn blocking<T: Send + 'static>(
        &self,
        what: String,
        call: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.calls.acquire().await?;
        tracing::debug!("{what} on {}", self.host);
        match timeout(DEADLINE, spawn_blocking(call)).await {
            Ok(result) => result?.map_err(|error| anyhow!("{}", error.message())),
            Err(_) => Err(anyhow!("libvirt gave no answer in {} s", DEADLINE.as_secs())),
        }
        .with_context(|| format!("{what} on {}", self.host))
    }
}

/// Someone else may remove a domain between two of our calls.
fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code() == ErrorNumber::NoDomain => Ok(None),
        result => result.map(Some),
    }
}
