//! WebHDFS: a NameNode's operations, and a DataNode's.

pub mod status;

use std::{
    io::{self, BufReader},
    net::{Ipv4Addr, SocketAddrV4},
    ops::Range,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use morpho_testbed::Host;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response};
use serde::Deserialize;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{
    Hosts,
    http::{Http, Thrown},
};
use crate::{
    blocks::{BlockMap, fsck},
    hadoop::{hosts::Instance, settings::Ports, step::Location},
    names::HdfsPath,
    progress,
};

const FSCK_DEADLINE: Duration = Duration::from_secs(1800);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

fn operation(
    http: &Http,
    user: &str,
    method: Method,
    path: &HdfsPath,
    name: &str,
) -> RequestBuilder {
    progress::step(&format!("asking HDFS for {name}"), path);
    let path = format!("/webhdfs/v1{}", utf8_percent_encode(path.as_str(), ESCAPED));
    http.request(method, &path).query(&[("op", name), ("user.name", user)])
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    file_id: u64,
    #[serde(rename = "type")]
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Kind {
    File,
    Directory,
}

pub struct NameNode {
    http: Http,
    user: String,
    rpc: SocketAddrV4,
}

impl NameNode {
    pub async fn of(hosts: &Hosts, instance: Instance) -> Result<Self> {
        let host = instance.namenode(&hosts.testbed);
        let daemon = format!("the {instance} HDFS's NameNode on {}", host.name);
        Self::at(hosts, host, host.address, instance.ports(&hosts.testbed), daemon).await
    }

    /// One at any address that the host `via` can reach.
    pub async fn at(
        hosts: &Hosts,
        via: &Host,
        address: Ipv4Addr,
        ports: Ports,
        daemon: String,
    ) -> Result<Self> {
        let web = SocketAddrV4::new(address, ports.namenode_http);
        let http = Http::open(hosts.ssh(via).await?, web, daemon).await?;
        Ok(Self {
            http,
            user: hosts.testbed.hdfs.user().into(),
            rpc: SocketAddrV4::new(address, ports.namenode_rpc),
        })
    }

    pub fn location(&self, path: &HdfsPath) -> Location {
        Location { namenode: self.rpc, path: path.clone() }
    }

    fn get(&self, path: &HdfsPath, name: &str) -> RequestBuilder {
        operation(&self.http, &self.user, Method::GET, path, name)
    }

    async fn change(
        &self,
        method: Method,
        path: &HdfsPath,
        name: &str,
        query: &[(&str, &str)],
    ) -> Result<()> {
        let attempt = async {
            let request = operation(&self.http, &self.user, method, path, name).query(query);
            let answer = self.http.call(request).await?.text().await?;
            ensure!(!answer.contains("false"), "{} refused", self.http.daemon);
            Ok(())
        };
        attempt.await.with_context(|| format!("{name} of {path}"))
    }

    async fn status(&self, path: &HdfsPath) -> Result<Option<Status>> {
        let not_found = |thrown: &Thrown| thrown.exception == "FileNotFoundException";
        match self.http.json(self.get(path, "GETFILESTATUS"), "FileStatus").await {
            Err(error) if error.downcast_ref().is_some_and(not_found) => Ok(None),
            result => result.map(Some).with_context(|| format!("looking up {path}")),
        }
    }

    pub async fn kind(&self, path: &HdfsPath) -> Result<Option<Kind>> {
        Ok(self.status(path).await?.map(|status| status.kind))
    }

    /// Every file, folder and block below `root`, in one request to fsck. WebHDFS would need one
    /// for each file.
    pub async fn block_map(&self, root: &HdfsPath) -> Result<BlockMap> {
        let attempt = async {
            // fsck's servlet turns `&` and quotes in a path into HTML entities, so it gets the inode.
            let status = self.status(root).await?.context("it does not exist")?;
            let inode = format!("/.reserved/.inodes/{}", status.file_id);
            // Its flags act by their presence, whatever their value.
            let flags = ["files", "blocks", "racks", "replicadetails", "openforwrite"]
                .map(|flag| (flag, "1"));
            let request = self
                .http
                .request(Method::GET, "/fsck")
                .query(&[("user.name", &self.user), ("path", &inode)])
                .query(&flags);
            let body = self.http.send(request.timeout(FSCK_DEADLINE)).await?.bytes_stream();
            let report = SyncIoBridge::new(StreamReader::new(body.map_err(io::Error::other)));
            let read = move || fsck::read(BufReader::with_capacity(1 << 16, report), false);
            let mut map = tokio::task::spawn_blocking(read).await??;

            let reported = std::mem::replace(&mut map.root, root.clone());
            for path in map.files.iter_mut().map(|file| &mut file.path).chain(&mut map.folders) {
                *path = root.join(path.below(&reported).context("fsck listed another path")?);
            }
            anyhow::Ok(map)
        };
        attempt
            .await
            .with_context(|| format!("asking {} for the blocks of {root}", self.http.daemon))
    }

    pub async fn make_folder(&self, path: &HdfsPath) -> Result<()> {
        self.change(Method::PUT, path, "MKDIRS", &[]).await
    }

    /// Removes a whole tree. One that does not exist is no error.
    pub async fn delete(&self, path: &HdfsPath) -> Result<()> {
        let request = operation(&self.http, &self.user, Method::DELETE, path, "DELETE")
            .query(&[("recursive", true)]);
        self.http.call(request).await.map(drop).with_context(|| format!("deleting {path}"))
    }

    /// Fails if `to` exists. Without the option, a rename onto a folder would move into it.
    pub async fn rename(&self, from: &HdfsPath, to: &HdfsPath) -> Result<()> {
        let query = [("destination", to.as_str()), ("renameoptions", "NONE")];
        self.change(Method::PUT, from, "RENAME", &query).await
    }

    /// Moves the blocks of `parts`, whose names hold no comma, to the end of `file`.
    pub async fn concatenate(&self, file: &HdfsPath, parts: &[HdfsPath]) -> Result<()> {
        // In batches, because the names go into the URL.
        for batch in parts.chunks(50) {
            let sources = batch.iter().map(HdfsPath::as_str).collect::<Vec<_>>().join(",");
            self.change(Method::POST, file, "CONCAT", &[("sources", &sources)]).await?;
        }
        Ok(())
    }

    pub async fn set_replication(&self, file: &HdfsPath, replication: u16) -> Result<()> {
        self.change(
            Method::PUT,
            file,
            "SETREPLICATION",
            &[("replication", &replication.to_string())],
        )
        .await
    }

    /// `value` is plain text with no quotes.
    pub async fn set_attribute(&self, path: &HdfsPath, name: &str, value: &str) -> Result<()> {
        let query = [
            ("xattr.name", name),
            ("xattr.value", &format!("\"{value}\"")),
            ("flag", "CREATE,REPLACE"),
        ];
        self.change(Method::PUT, path, "SETXATTR", &query).await
    }

    pub async fn attribute(&self, path: &HdfsPath, name: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Attribute {
            name: String,
            value: Option<String>,
        }
        let request = self.get(path, "GETXATTRS").query(&[("encoding", "text")]);
        let all: Vec<Attribute> = self.http.json(request, "XAttrs").await?;
        let value = all.into_iter().find(|it| it.name == name).and_then(|it| it.value);
        Ok(value.map(|quoted| quoted.trim_matches('"').into()))
    }

    /// Whether our user may make folders in `path`.
    pub async fn may_write(&self, path: &HdfsPath) -> Result<bool> {
        let denied = |thrown: &Thrown| thrown.exception == "AccessControlException";
        match self.http.call(self.get(path, "CHECKACCESS").query(&[("fsaction", "rwx")])).await {
            Err(error) if error.downcast_ref().is_some_and(denied) => Ok(false),
            result => result.map(|_| true),
        }
    }
}

/// Asked directly, rather than by the NameNode's redirect, so that we choose the host.
pub struct DataNode {
    http: Http,
    user: String,
    namenode: SocketAddrV4,
}

impl DataNode {
    pub async fn of(hosts: &Hosts, instance: Instance, host: &Host) -> Result<Self> {
        let address = SocketAddrV4::new(host.address, instance.ports(&hosts.testbed).datanode_http);
        let daemon = format!("the {instance} HDFS's DataNode on {}", host.name);
        let http = Http::open(hosts.ssh(host).await?, address, daemon).await?;
        Ok(Self {
            http,
            user: hosts.testbed.hdfs.user().into(),
            namenode: instance.rpc_address(&hosts.testbed),
        })
    }

    fn operation(&self, method: Method, file: &HdfsPath, name: &str) -> RequestBuilder {
        operation(&self.http, &self.user, method, file, name)
            .query(&[("namenoderpcaddress", self.namenode)])
    }

    pub async fn read(&self, file: &HdfsPath, range: Range<u64>) -> Result<Response> {
        let query = [("offset", range.start), ("length", range.end - range.start)];
        self.http.send(self.operation(Method::GET, file, "OPEN").query(&query)).await
    }

    /// Made from the checksums stored beside the blocks, so it reads no data.
    pub async fn checksum(&self, file: &HdfsPath) -> Result<Checksum> {
        let request = self.operation(Method::GET, file, "GETFILECHECKSUM");
        self.http
            .json(request, "FileChecksum")
            .await
            .with_context(|| format!("getting the checksum of {file}"))
    }
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Checksum {
    algorithm: String,
    bytes: String,
}
