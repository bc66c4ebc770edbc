//! The server's folder: uploads on their way in, and each job's files and log.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Component, Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};
use morpho_testbed::Bytes;
use tempfile::TempDir;

use super::wire::{JobId, UPLOADED};
use crate::{
    data::MOST_FILES,
    error::{BadInput, DoesNotFit, refuse},
};

/// In a job's folder.
pub const FILES: &str = "files";
pub const LOG: &str = "log";
/// A file or folder takes a block, however little is in it.
pub const BLOCK: u64 = 4096;

pub struct Spool {
    root: PathBuf,
    limit: Bytes,
    used: Arc<AtomicU64>,
    _lock: File,
}

impl Spool {
    /// Keeps other servers out for as long as it lives. Uploads take at most `limit` together.
    pub fn open(root: &Path, limit: Bytes) -> Result<Self> {
        let private = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
        private(root)
            .map_err(|error| BadInput(format!("cannot make {}: {error}", root.display())))?;
        let root = root.canonicalize()?;
        let (incoming, jobs, database) =
            (root.join("incoming"), root.join("jobs"), database_in(&root));
        if !database.exists() && (incoming.exists() || jobs.exists()) {
            refuse!(
                "{} has a `jobs` or `incoming` that is no queue's; choose another --state",
                root.display()
            );
        }
        // SQLite gives its other files the mode of this one.
        let touch = |file: &Path| File::options().create(true).append(true).mode(0o600).open(file);
        let lock = touch(&root.join("queue.lock"))
            .with_context(|| format!("writing in {}", root.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                refuse!("another server is at work in {}", root.display())
            }
            locked => locked?,
        }
        touch(&database)?;
        remove_folder(&incoming)?;
        private(&incoming).and(private(&jobs))?;
        Ok(Self { root, limit, used: Arc::default(), _lock: lock })
    }

    pub fn database(&self) -> PathBuf {
        database_in(&self.root)
    }

    pub fn folder(&self, id: JobId) -> PathBuf {
        self.root.join("jobs").join(id.to_string())
    }

    pub fn used(&self) -> Bytes {
        Bytes(self.used.load(Relaxed))
    }

    /// For the files of jobs that an earlier server accepted.
    pub fn count(&self, bytes: Bytes) {
        self.used.fetch_add(bytes.0, Relaxed);
    }

    pub fn check_has_room(&self, bytes: Bytes) -> Result<()> {
        check_has_room(self.used(), bytes, self.limit)
    }

    pub fn receive(&self) -> Result<Incoming> {
        let folder = tempfile::tempdir_in(self.root.join("incoming"))
            .context("making a folder for an upload")?;
        Ok(Incoming { folder, bytes: Bytes::ZERO, limit: self.limit, used: Arc::clone(&self.used) })
    }

    /// Makes the upload the job's files, for good.
    pub fn keep(&self, upload: &mut Incoming, id: JobId) -> Result<()> {
        // A server may have been killed while it gave another job this id.
        let folder = self.folder(id);
        remove_folder(&folder)?;
        if upload.bytes > Bytes::ZERO {
            fs::create_dir(&folder)?;
            fs::rename(upload.path(), folder.join(FILES))?;
            for changed in folder.join(FILES).ancestors().take(3) {
                File::open(changed)?.sync_all()?;
            }
        }
        upload.bytes = Bytes::ZERO;
        Ok(())
    }

    /// For a job that has ended.
    pub fn release(&self, id: JobId, bytes: Bytes) -> Result<()> {
        self.used.fetch_sub(bytes.0, Relaxed);
        remove_folder(&self.folder(id).join(FILES))
    }
}

fn database_in(root: &Path) -> PathBuf {
    root.join("queue.db")
}

fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("removing {}", folder.display())),
    }
}

fn check_has_room(used: Bytes, more: Bytes, limit: Bytes) -> Result<()> {
    if more > limit {
        refuse!(
            "the upload is larger than the {limit} that the server's --spool allows; `data put` has no limit"
        );
    }
    match used + more <= limit {
        true => Ok(()),
        false => Err(DoesNotFit(format!(
            "uploads take {used} of the {limit} that the server's --spool allows; try again when jobs have ended"
        ))
        .into()),
    }
}

/// A folder that is being uploaded to. It goes when dropped, unless it is kept.
pub struct Incoming {
    folder: TempDir,
    pub bytes: Bytes,
    limit: Bytes,
    used: Arc<AtomicU64>,
}

impl Incoming {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Before so many more bytes are written.
    pub fn reserve(&mut self, bytes: u64) -> Result<()> {
        let bytes = Bytes(bytes.min(self.limit.0 + 1));
        let others = Bytes(self.used.load(Relaxed)).saturating_sub(self.bytes);
        check_has_room(others, self.bytes + bytes, self.limit)?;
        self.used.fetch_add(bytes.0, Relaxed);
        self.bytes += bytes;
        Ok(())
    }

    /// Takes only plain files and folders, since the server would follow a link with its own rights.
    pub fn unpack(&mut self, archive: impl Read) -> Result<()> {
        let unreadable =
            |error: io::Error| BadInput(format!("reading the uploaded tar archive: {error}"));
        let mut archive = tar::Archive::new(archive);
        for (count, entry) in archive.entries().map_err(unreadable)?.enumerate() {
            let mut entry = entry.map_err(unreadable)?;
            let (name, kind) =
                (entry.path().map_err(unreadable)?.into_owned(), entry.header().entry_type());
            let is_inside = name.starts_with(UPLOADED)
                && name.components().all(|it| matches!(it, Component::Normal(_)));
            if !is_inside || !(kind.is_file() || kind.is_dir()) {
                refuse!(
                    "the archive may hold only plain files and folders, at or below `{UPLOADED}`, and not {name:?}"
                );
            }
            if count == MOST_FILES {
                refuse!("the input has more than {MOST_FILES} files and folders; put it in parts");
            }
            self.reserve(entry.size().max(BLOCK))?;
            let path = self.path().join(&name);
            if kind.is_dir() {
                fs::create_dir_all(&path)?;
            } else {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                if io::copy(&mut entry, &mut File::create(&path)?)? != entry.size() {
                    refuse!("the uploaded archive ends in the midst of {name:?}");
                }
            }
        }
        Ok(())
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes.0, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(name: &str, kind: tar::EntryType, size: usize) -> Vec<u8> {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size as u64);
        header.set_cksum();
        let mut archive = tar::Builder::new(Vec::new());
        archive.append(&header, vec![b'x'; size].as_slice()).unwrap();
        archive.into_inner().unwrap()
    }

    #[test]
    fn an_upload_is_plain_whole_and_within_the_limit_or_leaves_nothing() {
        use tar::EntryType::{Link, Regular, Symlink};
        let root = tempfile::tempdir().unwrap();
        let spool = Spool::open(root.path(), Bytes(10_000)).unwrap();
        let mut first = spool.receive().unwrap();
        first.unpack(archive("input/a", Regular, 5000).as_slice()).unwrap();
        assert_eq!(fs::read(first.path().join("input/a")).unwrap().len(), 5000);

        let refused = [
            (archive("input/b", Symlink, 0), 2),
            (archive("input/b", Link, 0), 2),
            (archive("input/../../b", Regular, 1), 2),
            (archive("/input", Regular, 1), 2),
            (archive("input", Regular, 2000)[..1000].to_vec(), 2),
            (archive("input", Regular, 10_001), 2),
            (archive("input", Regular, 5001), 3),
        ];
        for (archive, exit_code) in refused {
            let error = spool.receive().unwrap().unpack(archive.as_slice()).unwrap_err();
            assert_eq!(crate::error::exit_code(&error), exit_code, "{error:#}");
        }
        drop(first);
        assert_eq!(
            (spool.used(), fs::read_dir(root.path().join("incoming")).unwrap().count()),
            (Bytes::ZERO, 0)
        );
        assert!(Spool::open(root.path(), Bytes(1)).is_err());
    }

    #[test]
    fn a_folder_with_someones_own_jobs_is_left_alone() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("incoming")).unwrap();
        assert!(
            Spool::open(root.path(), Bytes(1)).is_err() && root.path().join("incoming").exists()
        );
    }
}
