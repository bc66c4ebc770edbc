//! A lab, and the binary as a user would call it.

use std::{
    env, fmt, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, ExitCode, Output, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use anyhow::{Context, Result, bail, ensure};
use libtest_mimic::{Arguments, Completion, Trial};
pub use morpho_tests::binary;
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

/// Splits a command line at spaces. Arguments with spaces of their own follow it.
#[macro_export]
macro_rules! words {
    ($line:literal $(, $more:expr)* $(,)?) => {
        &[format!($line).split(' ').map(String::from).collect(), vec![$($more.to_string()),*]].concat()
    };
}

/// Pairs each test with its name.
#[macro_export]
macro_rules! named {
    ($kind:ty: $($test:path),* $(,)?) => { [$((stringify!($test), $test as $kind)),*] };
}

/// The error with which a test says that it cannot run here, and why.
#[derive(Debug)]
pub struct Skip(pub String);

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn trial(name: &str, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::ignorable_test(name, move || {
        if !nix::unistd::geteuid().is_root() {
            return Ok(Completion::ignored_with("it needs root; make's targets use sudo"));
        }
        match test().map_err(anyhow::Error::downcast) {
            Ok(()) => Ok(Completion::Completed),
            Err(Ok(Skip(reason))) => Ok(Completion::ignored_with(reason)),
            Err(Err(error)) => Err(format!("{error:#}").into()),
        }
    })
}

/// One at a time: tests count guests, and two cores are soon full.
pub fn run(trials: Vec<Trial>) -> ExitCode {
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials)
        .exit_code()
}

/// What the suite's guests are: `make test HYPERVISOR=kvm` sets it.
pub fn hypervisor() -> String {
    env::var("MORPHO_TEST_HYPERVISOR").unwrap_or("lxc".into())
}

/// With a deadline, in a network namespace that has no route and its loopback down.
pub fn isolated(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("unshare");
    command
        .args(["--net", "timeout", "--foreground", "--kill-after=60", "900"])
        .arg(program.as_ref());
    command.stdin(Stdio::null());
    command
}

pub fn succeed(command: &mut Command) -> Result<Vec<u8>> {
    let Output { status, stdout, stderr } =
        command.output().with_context(|| format!("{command:?}"))?;
    ensure!(
        status.success(),
        "{command:?} ended with {status}:\n{}{}",
        String::from_utf8_lossy(&stdout),
        String::from_utf8_lossy(&stderr)
    );
    Ok(stdout)
}

pub struct Lab {
    folder: TempDir,
    /// In place of the usual cache of images.
    pub cache: Option<PathBuf>,
}

impl Lab {
    /// A folder for a lab of this testbed file, with no lab in it yet.
    pub fn prepare(testbed: &str) -> Result<Self> {
        // The one step that may need the network.
        succeed(Command::new(binary()?).args(["image", "build"]))?;
        let lab = Self {
            folder: tempfile::Builder::new().prefix("morpho test ").tempdir_in("/var/tmp")?,
            cache: None,
        };
        fs::write(lab.path("original.toml"), testbed)?;
        Ok(lab)
    }

    pub fn start(testbed: &str, hypervisor: &str) -> Result<Self> {
        let lab = Self::prepare(testbed)?;
        let up = words!("lab up --testbed original.toml --dir lab --hypervisor {hypervisor}");
        match lab.spawn(up)?.finish()? {
            (Some(0), _) => Ok(lab),
            (Some(2), errors) if errors.contains("no usable KVM") => {
                bail!(Skip(errors.trim().into()))
            }
            (_, errors) => bail!("the lab did not come up:\n{errors}"),
        }
    }

    /// Commands run in the folder that this is in.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, arguments: &[String]) -> Result<Command> {
        self.command_under(&[], arguments)
    }

    /// `wrapper` is a program that runs the binary, with its options.
    pub fn command_under(&self, wrapper: &[&str], arguments: &[String]) -> Result<Command> {
        let mut command = isolated("env");
        command.args(wrapper).arg(binary()?).args(arguments).current_dir(self.folder.path());
        command.env("MORPHO_TESTBED", "lab/testbed.toml").env("MORPHO_OWNER", "ada");
        command.env("XDG_STATE_HOME", self.path("state"));
        command.envs(self.cache.iter().map(|it| ("MORPHO_CACHE", it)));
        Ok(command)
    }

    /// Whatever its exit code.
    pub fn output(&self, arguments: &[String]) -> Result<Output> {
        Ok(self.command(arguments)?.output()?)
    }

    pub fn text(&self, arguments: &[String]) -> Result<String> {
        Ok(String::from_utf8(succeed(&mut self.command(arguments)?)?)?)
    }

    pub fn json(&self, arguments: &[String]) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(&[&["--json".into()], arguments].concat())?)?)
    }

    pub fn spawn(&self, arguments: &[String]) -> Result<Running> {
        Running::start(self.command(arguments)?)
    }

    /// Expects this exit code, and returns standard error.
    pub fn exits(&self, code: i32, arguments: &[String]) -> Result<String> {
        self.spawn(arguments)?.exits(code)
    }

    pub fn on_host(&self, host: &str, script: &str) -> Result<String> {
        let mut ssh = isolated("ssh");
        ssh.arg("-F").arg(self.path("lab/ssh_config")).args([host, script]);
        Ok(String::from_utf8(succeed(&mut ssh)?)?)
    }

    pub fn in_guest(&self, guest: &str, script: &str) -> Result<String> {
        self.text(words!("ssh {guest} --", script))
    }

    /// Uploads `content` as `path`, unless an earlier test has.
    pub fn put_once(&self, path: &str, content: &[u8], layout: &[String]) -> Result<()> {
        let local = path.replace('/', "_");
        if !self.path(&local).exists() {
            fs::write(self.path(&local), content)?;
            self.json(&[words!("data put", local, path), layout].concat())?;
        }
        Ok(())
    }

    /// The contents of a job's `part-` files, in order.
    pub fn parts(&self, path: &str) -> Result<Vec<Vec<u8>>> {
        let local = tempfile::tempdir_in(self.folder.path())?;
        self.json(words!("data get", path, local.path().display()))?;
        let mut files: Vec<_> =
            fs::read_dir(&local)?.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
        files.retain(|file| {
            file.file_name().is_some_and(|it| it.to_string_lossy().starts_with("part-"))
        });
        files.sort();
        Ok(files.iter().map(fs::read).collect::<Result<_, _>>()?)
    }

    /// Each block's replicas as `rack/host`, by Hadoop's own fsck on the NameNode's host.
    pub fn replicas(&self, path: &str) -> Result<Vec<Vec<String>>> {
        let report = self.on_host("head", &format!("hadoop fsck {path} -files -blocks -racks"))?;
        let place = |entry: &str| entry.split('/').skip(1).take(2).collect::<Vec<_>>().join("/");
        let lists =
            report.lines().filter_map(|line| line.split_once("Live_repl=")?.1.split_once('['));
        Ok(lists.map(|(_, list)| list.split(", ").map(place).collect()).collect())
    }

    /// Keeps one test's failure from spoiling the next.
    pub fn remove_clusters(&self) -> Result<()> {
        self.remove_all_in(&self.json(words!("status"))?)
    }

    pub fn remove_all_in(&self, status: &Value) -> Result<()> {
        for left in list(&status["clusters"]).iter().chain(list(&status["leftovers"])) {
            let name = string(&left["name"]);
            self.json(words!("down --name {name} --any-owner --discard-output"))?;
        }
        Ok(())
    }

    /// Looks at the hosts themselves, not at what `status` says of them.
    pub fn assert_nothing_left(&self) -> Result<()> {
        let look = "for driver in lxc qemu; do virsh -q -c $driver:///system list --all; done; \
                    ls -A /run/morpho/clusters 2>/dev/null; \
                    grep /clusters/ /proc/mounts; true";
        for host in ["head", "a1", "a2", "a3", "a4"] {
            assert_eq!(self.on_host(host, look)?.trim(), "", "on {host}");
        }
        Ok(())
    }

    pub fn stop(&self) -> Result<()> {
        self.json(words!("lab down --dir lab")).map(drop)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            eprintln!("the lab is still up: {error:#}");
        }
    }
}

pub struct Running {
    child: Child,
    progress: Receiver<String>,
    /// The child of our child, `timeout`, which cannot pass SIGKILL on.
    command: Option<Pid>,
}

impl Running {
    pub fn start(mut command: Command) -> Result<Self> {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stderr.take().context("no standard error")?).lines();
        // Read at once, or a command that says much would stand still while a test acts.
        let (send, progress) = mpsc::channel();
        thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| send.send(line + "\n"))
        });
        Ok(Self { child, progress, command: None })
    }

    pub fn wait_for(&mut self, text: &str) -> Result<()> {
        self.wait_until(|line| line.contains(text))
            .map(drop)
            .with_context(|| format!("waiting for `{text}`"))
    }

    /// Returns the first line of progress that is `wanted`. The command's own deadline bounds this.
    pub fn wait_until(&mut self, wanted: impl Fn(&str) -> bool) -> Result<String> {
        let mut seen = String::new();
        for line in &self.progress {
            // Found now, so that a kill follows its moment closely.
            if self.command.is_none() {
                let id = self.child.id();
                let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
                self.command = children.trim().parse().ok().map(Pid::from_raw);
            }
            if wanted(&line) {
                return Ok(line);
            }
            seen += &line;
        }
        bail!("it ended first:\n{seen}")
    }

    pub fn interrupt(&self) -> Result<()> {
        Ok(kill(Pid::from_raw(self.child.id().try_into()?), Signal::SIGINT)?)
    }

    /// For a command that has been waited for. It may just have ended by itself.
    pub fn kill(mut self) -> Result<()> {
        if let (Some(command), None) = (self.command, self.child.try_wait()?) {
            kill(command, Signal::SIGKILL)
                .or_else(|error| if error == Errno::ESRCH { Ok(()) } else { Err(error) })?;
        }
        self.finish().map(drop)
    }

    pub fn finish(mut self) -> Result<(Option<i32>, String)> {
        let errors = self.progress.iter().collect();
        Ok((self.child.wait()?.code(), errors))
    }

    pub fn exits(self, expected: i32) -> Result<String> {
        let (code, errors) = self.finish()?;
        ensure!(code == Some(expected), "expected exit code {expected}, not {code:?}:\n{errors}");
        Ok(errors)
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
}
