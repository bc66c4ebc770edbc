//! Lets the API's handlers use the hosts, whose connections cannot leave the task that made them.

use anyhow::{Context, Result};
use futures::{StreamExt, channel::mpsc, future::LocalBoxFuture};
use tokio::sync::oneshot;

use crate::remote::Hosts;

type Errand = Box<dyn for<'a> FnOnce(&'a Hosts) -> LocalBoxFuture<'a, ()> + Send>;

/// More wait their turn, so that a flood of requests takes little memory.
const AT_ONCE: usize = 16;

pub struct Desk(mpsc::UnboundedSender<Errand>);
pub struct Clerk(mpsc::UnboundedReceiver<Errand>);

pub fn open() -> (Desk, Clerk) {
    let (send, receive) = mpsc::unbounded();
    (Desk(send), Clerk(receive))
}

impl Desk {
    /// `work` runs to its end even if its caller goes away.
    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl for<'a> FnOnce(&'a Hosts) -> LocalBoxFuture<'a, Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let errand: Errand =
            Box::new(|hosts| Box::pin(async { drop(reply.send(work(hosts).await)) }));
        // If the clerk has gone, so has the reply.
        drop(self.0.unbounded_send(errand));
        answer.await.context("the server is stopping")?
    }
}

impl Clerk {
    pub async fn serve(self, hosts: &Hosts) {
        self.0.for_each_concurrent(AT_ONCE, |errand| errand(hosts)).await;
    }
}
