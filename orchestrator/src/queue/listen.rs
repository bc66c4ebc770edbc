//! The server's socket, and its page's port.

use std::{
    fs::{self, Permissions},
    io::ErrorKind,
    net::Ipv4Addr,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::Path,
};

use anyhow::Result;
use tokio::net::{TcpListener, UnixListener, UnixStream};

use super::store::Store;
use crate::error::{BadInput, refuse};

pub async fn on_socket(path: &Path) -> Result<UnixListener> {
    let shown = path.display();
    if let Ok(found) = path.symlink_metadata() {
        match UnixStream::connect(path).await {
            _ if !found.file_type().is_socket() => {
                refuse!("{shown} exists and is no socket; choose another --socket")
            }
            // A server that was killed left it.
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            _ => refuse!("another program listens on {shown}; choose another --socket"),
        }
    }
    let socket = UnixListener::bind(path)
        .map_err(|error| BadInput(format!("cannot listen on {shown}: {error}")))?;
    // Whoever can connect can run code with access to HDFS, so that is for the server's group.
    fs::set_permissions(path, Permissions::from_mode(0o660))?;
    Ok(socket)
}

pub async fn on_loopback(store: &Store, asked: Option<u16>) -> Result<Option<TcpListener>> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    // The addresses that users were given should go on working.
    let bound = match (bind(asked.unwrap_or(store.port()?)).await, asked) {
        (Err(error), Some(port)) => refuse!("cannot serve the page on port {port}: {error}"),
        (Err(_), None) => bind(0).await,
        (bound, _) => bound,
    };
    match bound {
        Ok(page) => store.set_port(page.local_addr()?.port()).map(|()| Some(page)),
        Err(error) => {
            tracing::warn!(
                "the status page is only on the socket, since loopback cannot be used: {error}"
            );
            Ok(None)
        }
    }
}
