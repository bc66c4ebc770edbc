//! Calls to a NameNode in Hadoop's own RPC, one at a time.

use std::path::Path;

use anyhow::Result;
use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

use super::messages::{AnswerHeader, CallHeader, Greeting, Method, Name};
use crate::remote::http::Thrown;

/// Version 9, with no authentication.
const OPENING: &[u8] = b"hrpc\x09\0\0";
const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
const PROTOCOL_BUFFERS: i32 = 2;
const GREETING_NUMBER: i32 = -3;
const LARGEST_ANSWER: u32 = 16 << 20;

pub struct Rpc {
    stream: UnixStream,
    /// The NameNode takes a call with the same caller and number for a repeat.
    caller: [u8; 16],
    calls: i32,
}

impl Rpc {
    pub async fn open(socket: &Path, user: &str) -> Result<Self> {
        let stream = UnixStream::connect(socket).await?;
        let mut rpc = Self { stream, caller: rand::random(), calls: 0 };
        rpc.stream.write_all(OPENING).await?;
        let greeting = Greeting { user: Name { name: user.into() }, protocol: PROTOCOL.into() };
        rpc.send(GREETING_NUMBER, &[greeting.encode_length_delimited_to_vec()]).await?;
        Ok(rpc)
    }

    pub async fn call<T: Message + Default>(
        &mut self,
        name: &str,
        request: &impl Message,
    ) -> Result<T> {
        let method = Method { name: name.into(), protocol: PROTOCOL.into(), version: 1 };
        let parts =
            [method.encode_length_delimited_to_vec(), request.encode_length_delimited_to_vec()];
        self.calls += 1;
        self.send(self.calls, &parts).await?;

        let mut answer = vec![0; self.stream.read_u32().await?.min(LARGEST_ANSWER) as usize];
        self.stream.read_exact(&mut answer).await?;
        let mut answer = answer.as_slice();
        match AnswerHeader::decode_length_delimited(&mut answer)? {
            AnswerHeader { status: 0, .. } => Ok(T::decode_length_delimited(answer)?),
            AnswerHeader { exception, message, .. } => {
                let exception = exception.rsplit('.').next().unwrap_or_default().into();
                Err(Thrown { exception, message }.into())
            }
        }
    }

    async fn send(&mut self, number: i32, parts: &[Vec<u8>]) -> Result<()> {
        let header = CallHeader {
            engine: PROTOCOL_BUFFERS,
            operation: 0,
            number,
            caller: self.caller.into(),
        };
        let body = [header.encode_length_delimited_to_vec(), parts.concat()].concat();
        Ok(self.stream.write_all(&[&(body.len() as u32).to_be_bytes(), &*body].concat()).await?)
    }
}
