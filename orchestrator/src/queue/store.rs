//! The queue's database. Each change is on disk before anyone hears of it.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use morpho_testbed::Bytes;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};

use super::wire::{JobId, State};
use crate::{
    error::refuse,
    hadoop::workload::Job,
    local,
    names::{ClusterName, HdfsPath},
    plan::Request,
    trial::Trial,
};

const FORMAT: u32 = 1;

/// A job as it was accepted, with the testbed file's defaults of that time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spec {
    /// Its files go by their names alone.
    pub job: Job,
    pub request: Request,
    pub timeout: Duration,
}

pub struct Entry {
    pub id: JobId,
    pub uid: u32,
    pub name: String,
    pub spec: Spec,
    pub file_bytes: Bytes,
    pub state: State,
    /// By how many later jobs.
    pub passed: u32,
    pub cancelling: bool,
    pub submitted: f64,
    pub started: Option<f64>,
    pub ended: Option<f64>,
    pub result: Option<Trial>,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Succeeded(Box<Trial>),
    Failed(String),
    Cancelled,
}

pub struct Store {
    database: Connection,
    tag: String,
}

impl Store {
    pub fn open(file: &Path, testbed: &str) -> Result<Self> {
        let mut database = Connection::open(file)?;
        match database.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => {
                let setup = database.transaction()?;
                setup.execute_batch(include_str!("schema.sql"))?;
                setup.execute(
                    "INSERT INTO queue VALUES (?, ?, 0)",
                    [testbed, &local::random_id()[..4]],
                )?;
                setup.commit()?;
            }
            FORMAT => {}
            _ => refuse!("a newer morpho-orch wrote {}; upgrade this one", file.display()),
        }
        database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        let (own, tag): (String, _) =
            database.query_one("SELECT testbed, tag FROM queue", [], |row| row.try_into())?;
        if own != testbed {
            refuse!(
                "{} is the queue of the testbed {own}, not of {testbed}; choose another --state",
                file.display()
            );
        }
        Ok(Self { database, tag })
    }

    /// The page's, the last time. It is 0 at first.
    pub fn port(&self) -> Result<u16> {
        Ok(self.database.query_one("SELECT port FROM queue", [], |row| row.get(0))?)
    }

    pub fn set_port(&self, port: u16) -> Result<()> {
        self.change("UPDATE queue SET port = ?", [port]).map(drop)
    }

    pub fn token(&self, uid: u32) -> Result<String> {
        let fresh = hex::encode(rand::random::<[u8; 16]>());
        self.change(
            "INSERT INTO tokens VALUES (?, ?) ON CONFLICT DO NOTHING",
            params![uid, fresh],
        )?;
        Ok(self
            .database
            .query_one("SELECT token FROM tokens WHERE uid = ?", [uid], |row| row.get(0))?)
    }

    pub fn holder_of(&self, token: &str) -> Result<Option<u32>> {
        let query = "SELECT uid FROM tokens WHERE token = ?";
        Ok(self.database.query_one(query, [token], |row| row.get(0)).optional()?)
    }

    /// The job is accepted only if `keep_files` succeeds.
    pub fn add(
        &mut self,
        (uid, name): (u32, &str),
        spec: &Spec,
        file_bytes: Bytes,
        keep_files: impl FnOnce(JobId) -> Result<()>,
    ) -> Result<JobId> {
        let adding = self.database.transaction()?;
        adding.execute(
            "INSERT INTO jobs (uid, name, output, spec, file_bytes, submitted) VALUES (?, ?, ?, ?, ?, ?)",
            params![uid, name, spec.job.output.as_str(), serde_json::to_string(spec)?, file_bytes.0 as i64, local::now()],
        )?;
        let id = JobId(adding.last_insert_rowid());
        keep_files(id)?;
        adding.commit().context("writing to the queue's database")?;
        Ok(id)
    }

    pub fn get(&self, id: JobId) -> Result<Option<Entry>> {
        Ok(self.select("WHERE id = ?", [id.0])?.pop())
    }

    /// The unfinished job that is to write `output`.
    pub fn writer_of(&self, output: &HdfsPath) -> Result<Option<JobId>> {
        let query = "SELECT id FROM jobs WHERE output = ? AND state IN ('queued', 'running')";
        Ok(self
            .database
            .query_one(query, [output.as_str()], |row| row.get(0))
            .optional()?
            .map(JobId))
    }

    pub fn oldest(&self, state: State, limit: u32) -> Result<Vec<Entry>> {
        self.select("WHERE state = ? ORDER BY id LIMIT ?", params![state.to_string(), limit])
    }

    pub fn newest(
        &self,
        state: Option<State>,
        before: Option<JobId>,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        let before = before.map_or(i64::MAX, |it| it.0);
        match state {
            None => self.select("WHERE id < ? ORDER BY id DESC LIMIT ?", params![before, limit]),
            Some(state) => self.select(
                "WHERE state = ? AND id < ? ORDER BY id DESC LIMIT ?",
                params![state.to_string(), before, limit],
            ),
        }
    }

    /// Of all users, or of one.
    pub fn count(&self, state: State, uid: Option<u32>) -> Result<u32> {
        let query = "SELECT coalesce(sum(jobs), 0) FROM counts WHERE state = ?1 AND uid = coalesce(?2, uid)";
        Ok(self.database.query_one(query, params![state.to_string(), uid], |row| row.get(0))?)
    }

    /// What the files of the unfinished jobs take.
    pub fn file_bytes(&self) -> Result<Bytes> {
        let query =
            "SELECT coalesce(sum(file_bytes), 0) FROM jobs WHERE state IN ('queued', 'running')";
        Ok(Bytes(self.database.query_one(query, [], |row| row.get::<_, i64>(0))? as u64))
    }

    /// Returns whether it was still queued. It passes all queued jobs that came before it.
    pub fn start(&self, id: JobId) -> Result<bool> {
        let starting = self.database.unchecked_transaction()?;
        let start =
            "UPDATE jobs SET state = 'running', started = ? WHERE id = ? AND state = 'queued'";
        let started = self.change(start, params![local::now(), id.0])?;
        if started {
            self.change(
                "UPDATE jobs SET passed = passed + 1 WHERE state = 'queued' AND id < ?",
                [id.0],
            )?;
        }
        starting.commit()?;
        Ok(started)
    }

    /// Returns whether it has its place back, which one that is being cancelled does not get.
    pub fn requeue(&self, id: JobId) -> Result<bool> {
        self.change(
            "UPDATE jobs SET state = 'queued', started = NULL WHERE id = ? AND NOT cancelling",
            [id.0],
        )
    }

    pub fn ask_to_cancel(&self, id: JobId) -> Result<()> {
        self.change("UPDATE jobs SET cancelling = 1 WHERE id = ?", [id.0]).map(drop)
    }

    pub fn finish(&self, id: JobId, ending: &Ending) -> Result<()> {
        let (state, result, error) = match ending {
            Ending::Succeeded(trial) => {
                (State::Succeeded, Some(serde_json::to_string(trial)?), None)
            }
            Ending::Failed(error) => (State::Failed, None, Some(error)),
            Ending::Cancelled => (State::Cancelled, None, None),
        };
        let finish = "UPDATE jobs SET state = ?, ended = ?, result = ?, error = ? WHERE id = ?";
        self.change(finish, params![state.to_string(), local::now(), result, error, id.0]).map(drop)
    }

    /// Returns whether any row has changed.
    fn change(&self, statement: &str, values: impl rusqlite::Params) -> Result<bool> {
        Ok(self.database.execute(statement, values).context("writing to the queue's database")? > 0)
    }

    fn select(&self, clauses: &str, values: impl rusqlite::Params) -> Result<Vec<Entry>> {
        let mut query = self.database.prepare_cached(&format!(
            "SELECT id, uid, name, spec, file_bytes, state, passed, cancelling, submitted, started, ended, result, error \
             FROM jobs {clauses}"
        ))?;
        let entries = query.query_and_then(values, |row| self.read(row))?;
        entries.collect::<Result<_>>().context("reading the queue's database")
    }

    fn read(&self, row: &Row) -> Result<Entry> {
        let (id, mut spec): (_, Spec) =
            (JobId(row.get(0)?), serde_json::from_str(row.get_ref(3)?.as_str()?)?);
        spec.request.name =
            ClusterName::for_owner(&spec.request.owner, &format!("-job{id}-{}", self.tag));
        Ok(Entry {
            id,
            uid: row.get(1)?,
            name: row.get(2)?,
            spec,
            file_bytes: Bytes(row.get::<_, i64>(4)? as u64),
            state: clap::ValueEnum::from_str(row.get_ref(5)?.as_str()?, false)
                .map_err(anyhow::Error::msg)?,
            passed: row.get(6)?,
            cancelling: row.get(7)?,
            submitted: row.get(8)?,
            started: row.get(9)?,
            ended: row.get(10)?,
            result: row.get_ref(11)?.as_str_or_null()?.map(serde_json::from_str).transpose()?,
            error: row.get(12)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 writes it. Every later version must read this.
    const SPEC: &str = r#"{"job": {"workload": {"kind": "grep", "pattern": "a"}, "input": "/in", "output": "/out",
        "reducers": null, "settings": [["k", "v"]], "is_mirrored": false}, "timeout": {"secs": 60, "nanos": 0},
        "request": {"name": "ada", "owner": "ada", "workers": 2, "guests_per_host": null, "vm_type": "a",
        "mode": "morpho", "policy": "locality", "seed": 0, "tuning": "fast", "reducers": null, "scratch": null,
        "only_hosts": null, "rotate": false, "compare": false}}"#;

    fn add(store: &mut Store, output: &str, files: Result<()>) -> Result<JobId> {
        store.add(
            (7, "a name"),
            &serde_json::from_str(&SPEC.replace("/out", output))?,
            Bytes(5),
            |_| files,
        )
    }

    #[test]
    fn jobs_their_counts_and_their_standing_outlast_the_server() {
        let folder = tempfile::tempdir().unwrap();
        let open = |testbed| Store::open(&folder.path().join("queue.db"), testbed);
        let mut store = open("demo").unwrap();
        let [first, second, third] =
            ["/a", "/b", "/c"].map(|it| add(&mut store, it, Ok(())).unwrap());
        assert!(add(&mut store, "/d", Err(anyhow::anyhow!("the disk is full"))).is_err());
        assert!(add(&mut store, "/a", Ok(())).is_err());
        store.finish(third, &Ending::Cancelled).unwrap();
        assert!(store.start(second).unwrap() && !store.start(third).unwrap());
        store.ask_to_cancel(second).unwrap();
        assert!(!store.requeue(second).unwrap());
        let token = store.token(7).unwrap();
        drop(store);

        let store = open("demo").unwrap();
        let counts = [State::Queued, State::Running, State::Cancelled]
            .map(|it| store.count(it, Some(7)).unwrap());
        assert_eq!((counts, store.file_bytes().unwrap()), ([1, 1, 1], Bytes(10)));
        assert_eq!(store.get(first).unwrap().unwrap().passed, 1);
        assert_eq!(
            (store.holder_of(&token).unwrap(), store.holder_of("").unwrap()),
            (Some(7), None)
        );
        assert!(open("another").is_err());
    }
}
