//! The way to the hosts. Everything goes through one ssh connection for each.

pub mod channel;
pub mod http;
pub mod keys;
pub mod lease;
pub mod libvirt;
pub mod script;
pub mod ssh;
pub mod upload;
pub mod webhdfs;

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use anyhow::{Context, Result};
use futures::future::{OptionFuture, join_all};
use morpho_testbed::{Host, Testbed};
use tokio::sync::{OnceCell, Semaphore};

use self::{libvirt::Libvirt, ssh::Connection};
use crate::error;

/// By default an sshd, a jump host's included, drops some handshakes beyond ten at once.
pub const HANDSHAKES: usize = 8;

/// A testbed's hosts. Each is connected to when it is first needed.
pub struct Hosts {
    pub testbed: Testbed,
    links: HashMap<String, Link>,
    /// By the jump host or proxy command that they pass.
    handshakes: RefCell<HashMap<String, Rc<Semaphore>>>,
}

#[derive(Default)]
struct Link {
    ssh: OnceCell<Rc<Connection>>,
    libvirt: OnceCell<Libvirt>,
}

impl Hosts {
    pub fn new(testbed: Testbed) -> Self {
        let links = testbed.hosts.iter().map(|host| (host.name.clone(), Link::default())).collect();
        Self { testbed, links, handshakes: RefCell::default() }
    }

    /// For a name that was stored on the hosts, and may since have left the file.
    pub fn named(&self, name: &str) -> Result<&Host> {
        self.testbed.host(name).with_context(|| format!("the testbed file has no host {name}"))
    }

    pub async fn ssh(&self, host: &Host) -> Result<&Rc<Connection>> {
        let connect = async || {
            let (destination, config) =
                (host.ssh_destination(), self.testbed.ssh_config.as_deref());
            let gate = ssh::gateway(&destination, config).await.map(|gateway| {
                let fresh = || Rc::new(Semaphore::new(HANDSHAKES));
                Rc::clone(self.handshakes.borrow_mut().entry(gateway).or_insert_with(fresh))
            });
            let _turn = OptionFuture::from(gate.as_deref().map(Semaphore::acquire)).await;
            Connection::to_host(&host.name, &destination, config).await.map(Rc::new)
        };
        self.links[&host.name].ssh.get_or_try_init(|| Box::pin(connect())).await
    }

    pub async fn libvirt(&self, host: &Host) -> Result<&Libvirt> {
        let open = async || Libvirt::open(self.ssh(host).await?, self.testbed.hypervisor).await;
        self.links[&host.name].libvirt.get_or_try_init(|| Box::pin(open())).await
    }
}

/// Does `work` for all items at once. Each runs to its end even if another fails.
pub async fn for_each<I, T>(
    items: impl IntoIterator<Item = I>,
    work: impl AsyncFn(I) -> Result<T>,
) -> Result<Vec<T>> {
    error::all(join_all(items.into_iter().map(|item| work(item))).await)
}
