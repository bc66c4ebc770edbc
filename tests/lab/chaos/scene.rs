//! A lab with a dataset that must not change, and a look at all that a command could leave behind.

use std::{
    fs,
    process::Command,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::{
    answers::{self, MIB, read_counts, word_counts},
    harness::{Lab, Running, hypervisor},
    words,
};

pub const HOSTS: [&str; 5] = ["head", "a1", "a2", "a3", "a4"];
pub static TEXT: LazyLock<String> = LazyLock::new(|| answers::text(8, 6 * MIB));
/// What a killed command began on a host may take a moment to end.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The lab's hosts share a process table and loop devices, so each picks out its own.
const LOOK: &str = r#"
    for driver in lxc qemu; do virsh -q -c $driver:///system list --all; done
    find /run/morpho -name hdfs -prune -o -print | grep -vx '.*/clusters\(/[.]lock\)\?' | sort
    grep /run/morpho /proc/mounts
    losetup -n -O BACK-MAJ:MIN,BACK-FILE | grep -w -- "$(findmnt -n -r -o MAJ:MIN /run/morpho)"
    find /sys/fs/cgroup -name '*morpho*'
    ls /sys/class/net
    own=$(pgrep -d, --ns $$ --nslist uts)
    ps -o comm= -p "$own" | sort
    [ "$(hostname)" = head ] && pgrep -c -x morpho-init
    [ "$(hostname)" = head ] && for port in 9870 9970; do for folder in / /.morpho; do
        printf 'GET /webhdfs/v1%s?op=LISTSTATUS&user.name=hadoop HTTP/1.0\r\n\r\n' $folder |
            socat -t 20 - TCP:10.77.10.1:$port,shut-none | grep -o 'pathSuffix[^,]*' | grep -vF .morpho
    done; done
    true"#;

pub struct Scene {
    pub lab: Lab,
    began: Vec<String>,
    checksums: String,
}

impl Scene {
    pub fn start() -> Result<Self> {
        let lab = Lab::start(include_str!("testbed.toml"), &hypervisor())?;
        fs::create_dir(lab.path("tmp"))?;
        fs::create_dir(lab.path("tree"))?;
        fs::write(lab.path("tree/text"), &*TEXT)?;
        (0..20).try_for_each(|it| fs::write(lab.path(&format!("tree/_{it}")), it.to_string()))?;
        lab.json(words!("data put tree /kept --workers 2 --block-size 1MiB"))?;
        lab.on_host(
            "head",
            "hadoop-external fs -D dfs.blocksize=1m -cp hdfs://10.77.10.1:8020/kept /",
        )?;
        let mut scene = Self { lab, began: Vec::new(), checksums: String::new() };
        scene.checksums = scene.read_checksums()?;
        scene.began = scene.look()?;
        ensure!(scene.began[0].matches("kept").count() == 2, "the HDFS instances were not listed");
        Ok(scene)
    }

    /// The command has a /tmp of its own, so that what it leaves there can be told.
    pub fn spawn(&self, arguments: &[String]) -> Result<Running> {
        let own_tmp =
            ["unshare", "--mount", "sh", "-c", r#"mount --bind tmp /tmp && exec "$@""#, "-"];
        Running::start(
            self.lab.command_under(&own_tmp, &[&["--verbose".into()], arguments].concat())?,
        )
    }

    fn look(&self) -> Result<Vec<String>> {
        let look = |host| self.lab.on_host(host, LOOK).map(|seen| format!("on {host}:\n{seen}"));
        let mut seen: Vec<_> = thread::scope(|scope| {
            let looks = HOSTS.map(|host| scope.spawn(move || look(host)));
            looks
                .into_iter()
                .map(|it| it.join().expect("looking does not panic"))
                .collect::<Result<_>>()
        })?;
        seen.push(format!("on the controller: {:?}", self.local_traces()?));
        Ok(seen)
    }

    /// Temporary files, and the processes that stayed in the folder that commands run in.
    pub fn local_traces(&self) -> Result<Vec<String>> {
        let folder = self.lab.path("").canonicalize()?;
        let processes = fs::read_dir("/proc")?.flatten().map(|it| it.path());
        let ours =
            processes.filter(|it| fs::read_link(it.join("cwd")).is_ok_and(|cwd| cwd == folder));
        let files =
            fs::read_dir(self.lab.path("tmp"))?.flatten().map(|it| it.path().display().to_string());
        Ok(ours.filter_map(|it| fs::read_to_string(it.join("cmdline")).ok()).chain(files).collect())
    }

    pub fn check_is_as_it_began(&self) -> Result<()> {
        until_none(PATIENCE, || {
            let differs =
                self.look()?.into_iter().zip(&self.began).find(|(now, then)| now != *then);
            Ok(differs.map(|(now, then)| format!("it began {then}\nand is now {now}")))
        })?;
        let status = self.lab.json(words!("status"))?;
        ensure!(status == json!({"clusters": [], "leftovers": []}), "{status}");
        self.check_is_the_tree("/kept")
    }

    pub fn check_is_the_tree(&self, path: &str) -> Result<()> {
        let copy = tempfile::tempdir_in(self.lab.path(""))?;
        self.lab.json(words!("data get", path, copy.path().display()))?;
        let mut compare = Command::new("diff");
        ensure!(
            compare.arg("-rq").arg(self.lab.path("tree")).arg(copy.path()).status()?.success(),
            "{path} differs"
        );
        Ok(())
    }

    fn read_checksums(&self) -> Result<String> {
        self.lab.on_host("head", "hadoop fs -checksum '/kept/*'")
    }

    pub fn check_checksums(&self) -> Result<()> {
        ensure!(
            self.checksums.lines().count() == 21 && self.read_checksums()? == self.checksums,
            "checksums differ"
        );
        Ok(())
    }

    pub fn exists(&self, path: &str) -> Result<bool> {
        match self.lab.spawn(words!("data ls", path))?.finish()? {
            (Some(0), _) => Ok(true),
            (Some(2), errors) if errors.contains("does not exist") => Ok(false),
            (_, errors) => bail!(errors),
        }
    }

    /// Removes /out if it is there, and returns whether it was. It must be a whole WordCount of /kept.
    pub fn take_counts(&self) -> Result<bool> {
        let exists = self.exists("/out")?;
        if exists {
            ensure!(
                read_counts(&self.lab.parts("/out")?) == word_counts(&TEXT, |_| true),
                "/out is wrong"
            );
            self.lab.json(words!("data rm /out"))?;
        }
        Ok(exists)
    }

    /// Removes all that `status` shows, as someone would who has no file of the controller's.
    pub fn clear(&self, status: &Value) -> Result<()> {
        if self.lab.path("state").exists() {
            fs::remove_dir_all(self.lab.path("state"))?;
        }
        self.lab.remove_all_in(status)
    }

    /// Keeps one seed's failure from spoiling the next.
    pub fn recover(&self) -> Result<()> {
        self.clear(&self.lab.json(words!("status"))?)?;
        while self.exists("/out")? {
            self.lab.json(words!("data rm /out"))?;
        }
        self.check_is_as_it_began()
    }
}

/// Polls until `fault` finds none.
pub fn until_none(
    patience: Duration,
    mut fault: impl FnMut() -> Result<Option<String>>,
) -> Result<()> {
    let start = Instant::now();
    while let Some(fault) = fault().context("looking for traces")? {
        ensure!(start.elapsed() < patience, fault);
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}
