//! A queue's server on a lab, in a network namespace that has only loopback.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::net::UnixStream,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::{
    harness::{Lab, string},
    words,
};

const PATIENCE: Duration = Duration::from_secs(600);

pub struct Server<'a> {
    lab: &'a Lab,
    /// Its folder is `NAME`, its socket `NAME.sock` and its log `NAME.log`.
    name: &'a str,
    options: String,
    /// `timeout`, whose child is the server.
    child: Child,
}

fn spawn(lab: &Lab, name: &str, options: &str) -> Result<Child> {
    let with_loopback = ["sh", "-c", r#"ip link set lo up && exec "$0" "$@""#];
    let line = format!("serve --state {name} --socket {name}.sock {options}");
    let arguments: Vec<_> = line.split_whitespace().map(String::from).collect();
    let log = File::options().create(true).append(true).open(lab.path(&format!("{name}.log")))?;
    Ok(lab.command_under(&with_loopback, &arguments)?.stdout(Stdio::null()).stderr(log).spawn()?)
}

impl<'a> Server<'a> {
    pub fn start(lab: &'a Lab, name: &'a str, options: &str) -> Result<Self> {
        let server = Self { lab, name, options: options.into(), child: spawn(lab, name, options)? };
        server.until("it answers", || Ok(server.get("/v1/jobs").is_ok())).map(|()| server)
    }

    pub fn pid(&self) -> Result<Pid> {
        let id = self.child.id();
        Ok(Pid::from_raw(
            fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?.trim().parse()?,
        ))
    }

    pub fn kill_and_restart(&mut self) -> Result<()> {
        kill(self.pid()?, Signal::SIGKILL)?;
        self.child.wait()?;
        self.child = spawn(self.lab, self.name, &self.options)?;
        self.until("it answers", || Ok(self.get("/v1/jobs").is_ok()))
    }

    /// A client's arguments, for this server.
    pub fn client(&self, arguments: &[String]) -> Vec<String> {
        [&arguments[..1], words!("--socket", format!("{}.sock", self.name)), &arguments[1..]]
            .concat()
    }

    /// Returns the job's id.
    pub fn submit(&self, arguments: &[String]) -> Result<String> {
        Ok(string(&self.lab.json(&self.client(&[words!("submit"), arguments].concat()))?["id"])
            .into())
    }

    /// One HTTP request on the socket. Returns its status and body.
    pub fn call(&self, head: &str, body: &str) -> Result<(u16, String)> {
        let mut socket = UnixStream::connect(self.lab.path(&format!("{}.sock", self.name)))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let kind = "multipart/form-data; boundary=part";
        let request = format!(
            "{head} HTTP/1.0\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(request.as_bytes())?;
        let mut answer = String::new();
        socket.read_to_string(&mut answer)?;
        let (head, body) = answer.split_once("\r\n\r\n").context("no answer")?;
        Ok((head[9..12].parse()?, body.into()))
    }

    /// Submits a job that has no files, as a program would.
    pub fn post(&self, job: &Value) -> Result<(u16, String)> {
        let form = format!(
            "--part\r\nContent-Disposition: form-data; name=\"job\"\r\n\r\n{job}\r\n--part--\r\n"
        );
        self.call("POST /v1/jobs", &form)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.call(&format!("GET {path}"), "")?.1)?)
    }

    pub fn until(&self, what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
        let start = Instant::now();
        while !is_so()? {
            let log = || {
                fs::read_to_string(self.lab.path(&format!("{}.log", self.name))).unwrap_or_default()
            };
            let is_up = start.elapsed() < Duration::from_secs(5) || self.pid().is_ok();
            ensure!(
                is_up && start.elapsed() < PATIENCE,
                "waited in vain until {what}; the server said:\n{}",
                log()
            );
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Fails if the job ends first.
    pub fn until_job(&self, id: &str, is_wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        let mut job = Value::Null;
        self.until(&format!("job {id} was as wanted"), || {
            job = self.get(&format!("/v1/jobs/{id}"))?;
            ensure!(is_wanted(&job) || job.get("ended").is_none(), "it ended first: {job}");
            Ok(is_wanted(&job))
        })?;
        Ok(job)
    }

    pub fn until_ended(&self, id: &str) -> Result<Value> {
        self.until_job(id, |job| job.get("ended").is_some())
    }

    /// A program that sees the server's loopback, with a deadline.
    pub fn beside(&self, program: &str) -> Result<Command> {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.pid()?)).args([
            "timeout",
            "--kill-after=10",
            "600",
            program,
        ]);
        Ok(command)
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        if let Ok(pid) = self.pid() {
            _ = kill(pid, Signal::SIGTERM);
        }
        _ = self.child.wait();
    }
}
