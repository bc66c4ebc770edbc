//! Reads an `hdfs fsck` report into a block map, and holds it against the report's own summary.

use std::io::{self, BufRead, Read};

use super::{
    Block, BlockId, BlockMap, File,
    fsck_line::{self, BlockLine, Line, State},
};
use crate::{error::BadInput, names::HdfsPath};

/// Longer than any line of a report. It bounds the memory that a file of another kind can take.
const LONGEST_LINE: u64 = 1 << 20;
const MOST_PIB: u64 = 64;
/// About 2 GB of memory.
const MOST_BLOCKS: u64 = 20_000_000;

/// With `partial`, a report that is cut off or has gaps gives what it has.
pub fn read(mut input: impl BufRead, partial: bool) -> Result<BlockMap, Refused> {
    let (mut report, mut line) = (Report::default(), Vec::new());
    while (&mut input)
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)
        .map_err(Refused::Unreadable)?
        > 0
    {
        report.add(&String::from_utf8_lossy(&line))?;
        line.clear();
    }
    report.finish(partial)
}

#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error("it cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("it is not a report of `hdfs fsck`")]
    NotAReport,
    #[error(
        "it is the output of `hdfs dfsadmin {0}`, which describes DataNodes and has no block locations"
    )]
    OtherReport(&'static str),
    #[error("its lines end in carriage returns alone; save it with Unix or Windows line ends")]
    CarriageReturns,
    #[error("fsck itself failed: {0}")]
    FsckFailed(String),
    #[error("a second report starts at line {0}; give one, of a folder that has all the input")]
    TwoReports(u64),
    #[error("it has more than {MOST_BLOCKS} blocks or {MOST_PIB} PiB, which are the limits")]
    TooLarge,
    #[error("it has no block locations")]
    NoLocations(Option<HdfsPath>),
    #[error("it is incomplete: {1}. --partial reads what there is")]
    Incomplete(Option<HdfsPath>, String),
}

impl Refused {
    /// For a report that the user saved: adds the command that makes the right one.
    pub fn of_file(&self, name: &str) -> BadInput {
        let refusal = format!("cannot use {name} as a block report: {self}");
        let path = match self {
            Self::Unreadable(_) | Self::TooLarge => return BadInput(refusal),
            Self::NoLocations(Some(root)) | Self::Incomplete(Some(root), _) => root.as_str(),
            _ => "PATH",
        };
        let path = shell_words::quote(path);
        BadInput(format!("{refusal}\nMake one with: hdfs fsck {path} -files -blocks -locations"))
    }
}

/// Bytes, files and blocks, in the order of `fsck_line::Total`.
type Totals = [u64; 3];

#[derive(Default)]
struct Report {
    lines: u64,
    root: Option<HdfsPath>,
    files: Vec<File>,
    folders: Vec<HdfsPath>,
    /// What the lines of the files add up to.
    listed: Totals,
    /// What the summary says. In 3.x it has two sections, with the same keys.
    stated: [Option<u64>; 3],
    /// The size and blocks that the last file's line announced.
    announced: (u64, u64),
    corrupt_in_file: Vec<BlockId>,
    block_bytes: u64,
    located: u64,
    missing: u64,
    /// Blocks that list more replicas than are live.
    uncertain: u64,
    omits_open_files: bool,
    first_gap: Option<String>,
    other_report: Option<&'static str>,
    /// fsck prints the reason for a failure here.
    after_end: Option<String>,
}

impl Report {
    fn add(&mut self, text: &str) -> Result<(), Refused> {
        self.lines += 1;
        if self.lines == 1 && text.contains("\r/") {
            return Err(Refused::CarriageReturns);
        }
        match fsck_line::read(text) {
            Line::Block(block) => {
                self.block_bytes = self.block_bytes.saturating_add(block.size.0);
                if self.block_bytes > MOST_PIB << 50 {
                    return Err(Refused::TooLarge);
                }
                self.add_block(block);
            }
            Line::BrokenBlock => self.gap(|line| format!("line {line} is cut or wrapped")),
            Line::Start { .. } if !self.files.is_empty() => {
                return Err(Refused::TwoReports(self.lines));
            }
            Line::Start { path } => self.root = Some(HdfsPath::reported(path)),
            Line::Folder { path } => self.folders.push(HdfsPath::reported(path)),
            Line::File { path, size, blocks, striped, open } => {
                self.close_file();
                self.announced = (size, blocks);
                for (total, more) in self.listed.iter_mut().zip([size, 1, blocks]) {
                    *total = total.saturating_add(more);
                }
                if self.listed[1].max(self.listed[2]) > MOST_BLOCKS {
                    return Err(Refused::TooLarge);
                }
                let blocks = Vec::with_capacity(blocks as usize);
                self.files.push(File { path: HdfsPath::reported(path), striped, open, blocks });
            }
            Line::Corrupt(id) => self.corrupt_in_file.push(id),
            Line::Total(total, value) => {
                let stated = &mut self.stated[total as usize];
                *stated = Some(stated.unwrap_or(0).saturating_add(value));
                self.omits_open_files |= text.contains("currently being written");
            }
            Line::End => self.after_end = Some(String::new()),
            Line::Refusal => {
                let reason = self.after_end.take().unwrap_or_default();
                return Err(Refused::FsckFailed(format!("{} {reason}", text.trim()).trim().into()));
            }
            Line::OtherReport(option) => self.other_report = self.other_report.or(Some(option)),
            Line::Other => {
                if let Some(reason) = self.after_end.as_mut().filter(|it| it.is_empty()) {
                    *reason = text.trim().into();
                }
            }
        }
        Ok(())
    }

    fn gap(&mut self, describe: impl FnOnce(u64) -> String) {
        self.first_gap.get_or_insert_with(|| describe(self.lines));
    }

    fn add_block(&mut self, BlockLine { id, size, state }: BlockLine) {
        let Some(file) = self.files.last_mut() else {
            return self.gap(|line| format!("the block at line {line} belongs to no file"));
        };
        let mut block = Block { id, size, replicas: Default::default(), readable: false };
        match state {
            State::Unfinished => return,
            State::Unlocated => return self.gap(|line| format!("line {line} has no locations")),
            State::Missing => self.missing += 1,
            State::Located { live, mut listed } => {
                self.located += 1;
                block.readable = !self.corrupt_in_file.contains(&id);
                if block.readable && !file.striped {
                    self.uncertain += u64::from(listed.len() > live && live > 0);
                    listed.truncate(live);
                    listed.sort_unstable();
                    // One host may run several DataNodes.
                    listed.dedup();
                    block.replicas = listed;
                }
            }
        }
        file.blocks.push(block);
    }

    /// Holds the last file's blocks against its own line.
    fn close_file(&mut self) {
        self.corrupt_in_file.clear();
        let Some(file) = self.files.last() else { return };
        let ((size, blocks), found) = (self.announced, file.blocks.len() as u64);
        // An open file's line may count its unfinished block.
        if (file.size().0, found) != (size, blocks) && !(file.open && found + 1 >= blocks) {
            let (path, bytes) = (file.path.clone(), file.size().0);
            self.gap(|_| {
                format!(
                    "{path} has {blocks} blocks of {size} bytes, but {found} of {bytes} are listed"
                )
            });
        }
    }

    fn finish(mut self, partial: bool) -> Result<BlockMap, Refused> {
        self.close_file();
        let has_summary = self.stated.iter().all(Option::is_some);
        let root = self.root.take().or_else(|| match (self.folders.first(), self.files.first()) {
            (Some(folder), file) if file.is_none_or(|it| it.path.below(folder).is_some()) => {
                Some(folder.clone())
            }
            (_, file) => file.map(|it| it.path.parent()),
        });
        if root.is_none() && !has_summary {
            return Err(self.other_report.map_or(Refused::NotAReport, Refused::OtherReport));
        }
        let expected_blocks = self.listed[2].max(self.stated[2].unwrap_or(0));
        if self.located == 0
            && self.missing < expected_blocks
            && !self.files.iter().all(|it| it.open)
            || self.files.is_empty() && self.stated[1] > Some(0)
        {
            return Err(Refused::NoLocations(root));
        }

        let stated = self.stated.map(Option::unwrap_or_default);
        let describe = |[bytes, files, blocks]: Totals| {
            format!("{files} files, {blocks} blocks and {bytes} bytes")
        };
        let gap = if !has_summary {
            Some(format!("it is cut off at line {}, before its summary", self.lines))
        } else if stated != self.listed {
            Some(format!(
                "its summary has {}, but it lists {}",
                describe(stated),
                describe(self.listed)
            ))
        } else {
            self.first_gap.take()
        };
        let mut doubts = Vec::new();
        match gap {
            Some(gap) if partial && self.located > 0 => {
                doubts.push(format!("The report is incomplete: {gap}."))
            }
            Some(gap) => return Err(Refused::Incomplete(root, gap)),
            None => {}
        }
        if self.omits_open_files {
            doubts.push(
                "The report leaves out files that are being written; -openforwrite adds them."
                    .into(),
            );
        }
        if self.uncertain > 0 {
            doubts.push(format!(
                "{} blocks list more replicas than are live, so the first ones were taken; \
                 -replicaDetails tells which are.",
                self.uncertain
            ));
        }
        let root = root.unwrap_or_else(HdfsPath::root);
        Ok(BlockMap { root, files: self.files, folders: self.folders, chosen: Vec::new(), doubts })
    }
}
