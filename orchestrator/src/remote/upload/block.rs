//! Sends one block down a pipeline of DataNodes. Its checksums are made here, from the bytes as they
//! were read, and the last DataNode holds each packet against them.

use std::future::pending;

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use super::messages::{
    Accepted, Access, Checksum, Client, Located, Node, PacketHeader, Receipt, WriteBlock,
};
use crate::remote::ssh::Connection;

/// Version 28 of the protocol, and its operation 80.
const OPENING: &[u8] = &[0, 28, 80];
const NEW_PIPELINE: i32 = 6;
const CRC32C: i32 = 2;
const CHUNK: usize = 512;
/// Four times Hadoop's own, which saves the DataNodes work. Each must still arrive within a minute.
const PACKET: u64 = 256 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the DataNode at {address} did not take a block")]
pub struct BadNode {
    address: String,
    /// As the NameNode described it.
    pub node: Vec<u8>,
    pub is_first: bool,
}

fn address(node: &[u8]) -> String {
    let id = Node::decode(node).unwrap_or_default().id;
    format!("{}:{}", id.address, id.port)
}

impl Located {
    fn blame(&self, at: usize) -> BadNode {
        let node = self.nodes.get(at).cloned().unwrap_or_default();
        BadNode { address: address(&node), node, is_first: at == 0 }
    }

    pub async fn send(
        &self,
        (via, client): (&Connection, &str),
        content: &mut (impl AsyncRead + Unpin),
        length: u64,
        count: &impl Fn(usize),
    ) -> Result<()> {
        let first = self.nodes.first().context("the NameNode named no DataNode")?;
        let (from, mut to) =
            UnixStream::connect(via.forward(&address(first)).await?).await?.into_split();
        let request = WriteBlock {
            header: Client {
                access: Access { block: self.block.clone(), token: self.token.clone() },
                name: client.into(),
            },
            further_nodes: self.nodes[1..].into(),
            stage: NEW_PIPELINE,
            node_count: self.nodes.len() as u32,
            checksum: Checksum { kind: CRC32C, chunk_size: CHUNK as u32 },
            medium: self.media.first().copied(),
            further_media: self.media.iter().skip(1).copied().collect(),
            ..WriteBlock::default()
        };
        let opening = [OPENING, &request.encode_length_delimited_to_vec()].concat();
        // If the pipeline breaks, its answers say where.
        let send = async {
            if to.write_all(&opening).await.is_ok() {
                send_packets(&mut to, content, length, count).await?;
            }
            pending().await
        };
        tokio::select! {
            failure = send => failure,
            received = self.hear_receipts(BufReader::new(from), length.div_ceil(PACKET)) => received,
        }
    }

    async fn hear_receipts(&self, mut from: impl AsyncRead + Unpin, last: u64) -> Result<()> {
        let accepted: Accepted = read(&mut from).await.with_context(|| self.blame(0))?;
        if accepted.status != 0 {
            let bad = self.nodes.iter().position(|it| address(it) == accepted.first_bad_node);
            bail!(self.blame(bad.unwrap_or(0)));
        }
        loop {
            let receipt: Receipt = read(&mut from).await.with_context(|| self.blame(0))?;
            if let Some(at) = receipt.statuses.iter().position(|status| *status != 0) {
                bail!(self.blame(at));
            }
            if receipt.number == last as i64 {
                return Ok(());
            }
        }
    }
}

/// An empty packet ends the block. It fails only if `content` does.
async fn send_packets(
    to: &mut (impl AsyncWrite + Unpin),
    content: &mut (impl AsyncRead + Unpin),
    length: u64,
    count: &impl Fn(usize),
) -> Result<()> {
    let mut data = Vec::new();
    for number in 0..=length.div_ceil(PACKET) {
        let offset = (number * PACKET).min(length);
        data.resize(PACKET.min(length - offset) as usize, 0);
        content.read_exact(&mut data).await.context("the file shrank, or cannot be read")?;
        let header = PacketHeader {
            offset: offset as i64,
            number: number as i64,
            is_last: data.is_empty(),
            length: data.len() as i32,
        };
        let sums = data.chunks(CHUNK).flat_map(|chunk| crc32c::crc32c(chunk).to_be_bytes());
        // This length counts itself, the checksums and the data, but not the header.
        let size = (4 + 4 * data.len().div_ceil(CHUNK) + data.len()) as u32;
        let mut front =
            [&size.to_be_bytes()[..], &(header.encoded_len() as u16).to_be_bytes()].concat();
        front.extend(header.encode_to_vec().into_iter().chain(sums));
        if to.write_all_buf(&mut prost::bytes::Buf::chain(&*front, &*data)).await.is_err() {
            break;
        }
        count(data.len());
    }
    Ok(())
}

/// A message that follows its length, which has seven bits to a byte.
async fn read<T: Message + Default>(from: &mut (impl AsyncRead + Unpin)) -> Result<T> {
    let mut length = vec![from.read_u8().await?];
    while length.last().is_some_and(|byte| *byte >= 0x80) {
        ensure!(length.len() < 3, "its answer is not a DataNode's");
        length.push(from.read_u8().await?);
    }
    let mut message = vec![0; prost::decode_length_delimiter(&*length)?];
    from.read_exact(&mut message).await?;
    Ok(T::decode(&*message)?)
}
