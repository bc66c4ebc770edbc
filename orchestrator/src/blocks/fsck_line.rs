//! One line of `hdfs fsck`'s output, from Hadoop 1.x to 3.5. Vendors mix the versions' forms, so
//! each line is recognised by itself.

use std::net::Ipv4Addr;

use memchr::{memchr, memchr_iter, memrchr};
use morpho_testbed::Bytes;
use smallvec::SmallVec;

use super::BlockId;

pub enum Line<'a> {
    Start {
        path: &'a str,
    },
    Folder {
        path: &'a str,
    },
    File {
        path: &'a str,
        size: u64,
        blocks: u64,
        striped: bool,
        open: bool,
    },
    /// It comes before the lines of its file's blocks.
    Corrupt(BlockId),
    Block(BlockLine),
    /// It begins as a block's line does, but is cut or wrapped.
    BrokenBlock,
    Total(Total, u64),
    End,
    /// fsck could not report on the path.
    Refusal,
    /// A line of `hdfs dfsadmin`, which people pass by mistake.
    OtherReport(&'static str),
    Other,
}

#[derive(Clone, Copy)]
pub enum Total {
    Bytes,
    Files,
    Blocks,
}

pub struct BlockLine {
    pub id: BlockId,
    pub size: Bytes,
    pub state: State,
}

pub enum State {
    Missing,
    Unfinished,
    /// The line has no list, because fsck was not asked for one.
    Unlocated,
    /// `listed` may name more than the `live` ones, unless the report has `-replicaDetails`.
    Located {
        live: usize,
        listed: SmallVec<Ipv4Addr, 4>,
    },
}

pub fn read(line: &str) -> Line<'_> {
    // Progress dots can touch the text after them.
    let line = line.trim().trim_start_matches('.');
    match line.as_bytes().first() {
        Some(b'0'..=b'9') => block(line),
        Some(b'/') => entry(line),
        _ => remark(line),
    }
    .unwrap_or(Line::Other)
}

/// `3. POOL:blk_ID_STAMP len=N Live_repl=R  [ENTRY, ENTRY]`
fn block(line: &str) -> Option<Line<'_>> {
    let rest = line.trim_start_matches(|it: char| it.is_ascii_digit()).strip_prefix(". ")?;
    if !rest.starts_with("BP-") && !rest.starts_with("blk_") {
        return None;
    }
    let parse = || {
        let list_start = memchr(b'[', rest.as_bytes());
        let mut words = rest[..list_start.unwrap_or(rest.len())].split_ascii_whitespace();
        let id = BlockId(words.next()?.rsplit('_').nth(1)?.parse().ok()?);
        let size = Bytes(words.next()?.strip_prefix("len=")?.parse().ok()?);
        let state = match (words.next()?, list_start) {
            ("MISSING!", _) => State::Missing,
            (word, _) if word.starts_with("Expected_repl=") => State::Unfinished,
            (_, None) => State::Unlocated,
            (word, Some(start)) => State::Located {
                live: word.split_once('=')?.1.parse().ok()?,
                listed: replicas(rest[start + 1..].strip_suffix(']')?)?,
            },
        };
        Some(Line::Block(BlockLine { id, size, state }))
    };
    parse().or(Some(Line::BrokenBlock))
}

/// An entry is `ADDRESS:PORT`, with `/rack/` before it or `DatanodeInfoWithStorage[...]` around it.
/// A striped block's starts with `blk_ID:`, and `-replicaDetails` adds `(STATE)`.
fn replicas(list: &str) -> Option<SmallVec<Ipv4Addr, 4>> {
    let (mut addresses, mut start) = (SmallVec::new(), 0);
    let bytes = list.as_bytes();
    let ends = memchr_iter(b' ', bytes).filter(|at| *at > 0 && bytes[at - 1] == b',');
    for end in ends.map(|at| at - 1).chain([list.len()]).filter(|end| *end > 0) {
        let entry = &list[std::mem::replace(&mut start, end + 2)..end];
        let bracket = memchr(b'[', entry.as_bytes());
        if bracket.is_some() && memrchr(b']', entry.as_bytes()).is_none() {
            return None;
        }
        let before_port = &entry[..memrchr(b':', entry.as_bytes())?];
        let address_start = before_port.bytes().rposition(|it| it != b'.' && !it.is_ascii_digit());
        let address = before_port.get(address_start.map_or(0, |at| at + 1)..)?.parse().ok()?;
        let state = entry.strip_suffix(')').and_then(|it| it.rsplit('(').next());
        if state.is_none_or(|it| it == "LIVE" || it.starts_with("STALE") || it.starts_with("ud=")) {
            addresses.push(address);
        }
    }
    Some(addresses)
}

/// Paths are not escaped, but hold no colon. So a line is read leftwards from its fixed text.
fn entry(line: &str) -> Option<Line<'_>> {
    if let Some(path) = line.strip_suffix(" <dir>") {
        return Some(Line::Folder { path });
    }
    let open = line.split_once(" block(s), OPENFORWRITE:");
    let Some((head, _)) = open.or_else(|| line.split_once(" block(s):")) else {
        let (_, block) = line.split_once(": CORRUPT block")?.1.rsplit_once("blk_")?;
        return Some(Line::Corrupt(BlockId(block.split('_').next()?.parse().ok()?)));
    };
    let (path_and_size, details) = head.rsplit_once(" bytes, ")?;
    let (path, size) = path_and_size.rsplit_once(' ')?;
    Some(Line::File {
        path,
        size: size.parse().ok()?,
        blocks: details.rsplit(' ').next()?.parse().ok()?,
        striped: details.starts_with("erasure-coded"),
        open: open.is_some(),
    })
}

fn remark(line: &str) -> Option<Line<'_>> {
    if line.starts_with("FSCK started by ") {
        return Some(Line::Start { path: line.split_once(" for path ")?.1.rsplit_once(" at ")?.0 });
    }
    if line.starts_with("FSCK ended at ") {
        return Some(Line::End);
    }
    if line.starts_with("Path '") && line.ends_with("does not exist")
        || line.starts_with("Fsck on path '")
    {
        return Some(Line::Refusal);
    }
    let (key, value) = line.split_once(':')?;
    let total = match key {
        "Total size" => Total::Bytes,
        "Total files" => Total::Files,
        "Total blocks (validated)" | "Total block groups (validated)" => Total::Blocks,
        "Configured Capacity" => return Some(Line::OtherReport("-report")),
        "Rack" => return Some(Line::OtherReport("-printTopology")),
        _ => return None,
    };
    Some(Line::Total(total, value.split_whitespace().next()?.parse().ok()?))
}
