//! The fields of Hadoop's protocol buffers that writing a file needs. A message that is only passed
//! from the NameNode to a DataNode stays as bytes.

macro_rules! messages {
    ($($name:ident { $($field:ident: $kind:ty = ($($wire:tt)*)),* $(,)? })*) => {$(
        #[derive(Clone, prost::Message)]
        pub struct $name {
            $(#[prost($($wire)*)] pub $field: $kind),*
        }
    )*};
}

// From RpcHeader.proto, IpcConnectionContext.proto and ProtobufRpcEngine2.proto.
messages! {
    CallHeader {
        engine: i32 = (int32, required, tag = "1"),
        operation: i32 = (int32, required, tag = "2"),
        number: i32 = (sint32, required, tag = "3"),
        caller: Vec<u8> = (bytes = "vec", required, tag = "4"),
    }
    Greeting {
        user: Name = (message, required, tag = "2"),
        protocol: String = (string, required, tag = "3"),
    }
    Name { name: String = (string, required, tag = "1") }
    Method {
        name: String = (string, required, tag = "1"),
        protocol: String = (string, required, tag = "2"),
        version: u64 = (uint64, required, tag = "3"),
    }
    AnswerHeader {
        status: i32 = (int32, required, tag = "2"),
        exception: String = (string, tag = "4"),
        message: String = (string, tag = "5"),
    }
}

// From ClientNamenodeProtocol.proto and hdfs.proto.
messages! {
    Create {
        path: String = (string, required, tag = "1"),
        permission: Permission = (message, required, tag = "2"),
        client: String = (string, required, tag = "3"),
        flags: u32 = (uint32, required, tag = "4"),
        make_parents: bool = (bool, required, tag = "5"),
        replication: u32 = (uint32, required, tag = "6"),
        block_size: u64 = (uint64, required, tag = "7"),
    }
    Permission { mode: u32 = (uint32, required, tag = "1") }
    // For both `addBlock` and `complete`.
    Progress {
        path: String = (string, required, tag = "1"),
        client: String = (string, required, tag = "2"),
        finished: Option<Block> = (message, optional, tag = "3"),
        avoid: Vec<Vec<u8>> = (bytes = "vec", repeated, tag = "4"),
    }
    Added { block: Located = (message, required, tag = "1") }
    Completed { done: bool = (bool, required, tag = "1") }
    Block {
        pool: String = (string, required, tag = "1"),
        id: u64 = (uint64, required, tag = "2"),
        generation: u64 = (uint64, required, tag = "3"),
        length: u64 = (uint64, required, tag = "4"),
    }
    Located {
        block: Block = (message, required, tag = "1"),
        nodes: Vec<Vec<u8>> = (bytes = "vec", repeated, tag = "3"),
        token: Vec<u8> = (bytes = "vec", required, tag = "5"),
        media: Vec<i32> = (int32, repeated, tag = "7"),
    }
    Node { id: NodeId = (message, required, tag = "1") }
    NodeId {
        address: String = (string, required, tag = "1"),
        port: u32 = (uint32, required, tag = "4"),
    }
}

// From datatransfer.proto.
messages! {
    WriteBlock {
        header: Client = (message, required, tag = "1"),
        further_nodes: Vec<Vec<u8>> = (bytes = "vec", repeated, tag = "2"),
        stage: i32 = (int32, required, tag = "4"),
        node_count: u32 = (uint32, required, tag = "5"),
        least_received: u64 = (uint64, required, tag = "6"),
        most_received: u64 = (uint64, required, tag = "7"),
        new_generation: u64 = (uint64, required, tag = "8"),
        checksum: Checksum = (message, required, tag = "9"),
        medium: Option<i32> = (int32, optional, tag = "11"),
        further_media: Vec<i32> = (int32, repeated, tag = "12"),
    }
    Client {
        access: Access = (message, required, tag = "1"),
        name: String = (string, required, tag = "2"),
    }
    Access {
        block: Block = (message, required, tag = "1"),
        token: Vec<u8> = (bytes = "vec", required, tag = "2"),
    }
    Checksum {
        kind: i32 = (int32, required, tag = "1"),
        chunk_size: u32 = (uint32, required, tag = "2"),
    }
    Accepted {
        status: i32 = (int32, required, tag = "1"),
        first_bad_node: String = (string, tag = "2"),
    }
    PacketHeader {
        offset: i64 = (sfixed64, required, tag = "1"),
        number: i64 = (sfixed64, required, tag = "2"),
        is_last: bool = (bool, required, tag = "3"),
        length: i32 = (sfixed32, required, tag = "4"),
    }
    Receipt {
        number: i64 = (sint64, required, tag = "1"),
        statuses: Vec<i32> = (int32, repeated, tag = "2"),
    }
}
