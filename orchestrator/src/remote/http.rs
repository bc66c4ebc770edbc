//! HTTP to a daemon on the experiment network, through a host's ssh connection.

use std::{net::SocketAddrV4, rc::Rc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Method, RequestBuilder, Response, redirect::Policy};
use serde::{Deserialize, de::DeserializeOwned};

use super::ssh::Connection;

const DEADLINE: Duration = Duration::from_secs(120);

pub struct Http {
    via: Rc<Connection>,
    client: reqwest::Client,
    address: SocketAddrV4,
    /// Such as "the NameNode on head".
    pub daemon: String,
}

/// An exception that a Hadoop daemon answered with.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{exception}: {}", message.lines().next().unwrap_or_default())]
pub struct Thrown {
    pub exception: String,
    pub message: String,
}

impl Http {
    pub async fn open(via: &Rc<Connection>, address: SocketAddrV4, daemon: String) -> Result<Self> {
        let socket = via.forward(&address.to_string()).await?;
        let client =
            reqwest::Client::builder().unix_socket(socket).redirect(Policy::none()).build()?;
        Ok(Self { via: Rc::clone(via), client, address, daemon })
    }

    /// It has no deadline: `json` adds one, and a bulk transfer needs its own.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        #[derive(Deserialize)]
        struct Failure {
            #[serde(rename = "RemoteException")]
            thrown: Thrown,
        }
        self.via.revive().await?;
        let response = request.send().await.map_err(|error| {
            tracing::debug!("{:#}", anyhow!(error));
            anyhow!("{} does not answer at {}", self.daemon, self.address)
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match response.json::<Failure>().await {
            Ok(failure) => Err(anyhow!(failure.thrown).context(format!("{} refused", self.daemon))),
            Err(_) => bail!("{} answered {status}", self.daemon),
        }
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Response> {
        self.send(request.timeout(DEADLINE)).await
    }

    /// The value under `key` in the answer. Hadoop wraps each in an object of one key.
    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder, key: &str) -> Result<T> {
        let unreadable = || format!("reading {key} from {}", self.daemon);
        let mut wrapper: std::collections::HashMap<String, T> =
            self.call(request).await?.json().await.with_context(unreadable)?;
        wrapper.remove(key).with_context(unreadable)
    }
}
