//! Whether a job's output is right, by the digests that `images/plugin/Digest.java` prints.

use serde::{Deserialize, Serialize};

use crate::hadoop::workload::Workload;

#[derive(Clone, Debug, Deserialize)]
pub struct FileDigest {
    records: u64,
    sum: String,
    sorted: bool,
    /// In hexadecimal, which sorts as the bytes do.
    first_key: String,
    last_key: String,
    native_library: bool,
}

/// Of all the files of a dataset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub records: u64,
    /// In hexadecimal, since not every reader of JSON has 64 bits.
    pub sum: String,
    pub each_file_sorted: bool,
    /// Whether the files follow each other in order too.
    pub files_in_order: bool,
    /// Whether Hadoop's native library loaded in the guests.
    pub native_library: bool,
}

/// How to read a workload's input and output so that the two give the same digest.
pub struct Readings<'a> {
    /// Nothing if the right output cannot be told from it.
    pub input: Option<&'static str>,
    pub output: &'static str,
    pub pattern: &'a str,
}

impl<'a> Readings<'a> {
    pub fn of(workload: &'a Workload) -> Self {
        let (input, output, pattern) = match workload {
            Workload::WordCount => (Some("words"), "word-counts", ""),
            Workload::Grep { pattern } => (Some("matches"), "match-counts", &**pattern),
            Workload::Sort => (Some("any"), "any", ""),
            Workload::TeraSort => (Some("rows"), "rows", ""),
            Workload::Dfsio => (None, "dfsio", ""),
            Workload::Jar { .. } | Workload::Streaming { .. } => (None, "any", ""),
        };
        Self { input, output, pattern }
    }
}

impl Digest {
    /// `files` are in the order of their names.
    pub fn of(files: &[FileDigest]) -> Result<Self, std::num::ParseIntError> {
        let sum = files.iter().try_fold(0, |sum: u64, it| {
            u64::from_str_radix(&it.sum, 16).map(|it| sum.wrapping_add(it))
        })?;
        let filled: Vec<_> = files.iter().filter(|file| file.records > 0).collect();
        Ok(Self {
            records: files.iter().map(|file| file.records).sum(),
            sum: format!("{sum:016x}"),
            each_file_sorted: files.iter().all(|file| file.sorted),
            files_in_order: filled.windows(2).all(|pair| pair[0].last_key <= pair[1].first_key),
            native_library: files.iter().any(|file| file.native_library),
        })
    }

    pub fn has_same_records(&self, other: &Self) -> bool {
        (self.records, &self.sum) == (other.records, &other.sum)
    }

    /// What is wrong with this output of `workload`. A jar's is held against its other trials' later.
    pub fn fault(
        &self,
        workload: &Workload,
        input: Option<&Self>,
        input_bytes: u64,
    ) -> Option<String> {
        let records = self.records;
        match (workload, input) {
            (Workload::Dfsio, _) if records != input_bytes => {
                Some(format!("it read {records} of {input_bytes} bytes"))
            }
            (_, Some(input)) if input.records != records => {
                Some(format!("it accounts for {records} of the input's {} records", input.records))
            }
            (_, Some(input)) if !self.has_same_records(input) => {
                Some("its records are not the input's".into())
            }
            (Workload::WordCount | Workload::Sort | Workload::TeraSort, _)
                if !self.each_file_sorted =>
            {
                Some("a part is out of order".into())
            }
            (Workload::TeraSort, _) if !self.files_in_order => Some("its parts overlap".into()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_between_parts_counts_only_where_it_is_promised() {
        let file = |sum: u64, first: &str, last: &str, sorted| FileDigest {
            records: 1,
            sum: format!("{sum:x}"),
            sorted,
            first_key: first.into(),
            last_key: last.into(),
            native_library: false,
        };
        let input = Digest::of(&[file(u64::MAX, "", "", false), file(3, "", "", false)]).unwrap();
        let fault =
            |workload, files: &[_]| Digest::of(files).unwrap().fault(&workload, Some(&input), 0);
        let overlapping = [file(1, "0a", "0c", true), file(1, "0b", "0d", true)];
        assert_eq!(fault(Workload::Sort, &overlapping), None);
        assert_eq!(fault(Workload::TeraSort, &overlapping).unwrap(), "its parts overlap");
        assert!(
            fault(Workload::Sort, &[file(1, "", "", true), file(1, "", "", false)])
                .unwrap()
                .contains("order")
        );
        assert!(
            fault(Workload::Sort, &[file(1, "", "", true), file(2, "", "", true)])
                .unwrap()
                .contains("not the input's")
        );
    }
}
