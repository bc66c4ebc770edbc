//! `up`, `status`, `ssh`, `logs` and `down`, and the lab that they run on.

use std::{collections::HashSet, fs};

use anyhow::Result;

use crate::{
    harness::{Lab, assert_has, hypervisor, list, number, string},
    jobs::{SMALL, SMALL_PATH, put_small},
    words,
};

/// Four worker vCPUs share the machine's cores.
fn scale() -> Result<f64> {
    Ok((std::thread::available_parallelism()?.get() as f64 / 4.0).min(1.0))
}

pub fn the_lab_limits_links_and_keeps_to_its_own_namespaces(lab: &Lab) -> Result<()> {
    let link = format!("\"rate\":{}", 125_000_000.0 * scale()?);
    assert_has(&lab.on_host("a1", "tc -j qdisc show dev eth0")?, &link);
    let switches = lab.on_host("a1", "nsenter --target 1 --net tc -j qdisc show")?;
    assert_eq!(
        switches.matches(&link).count(),
        8 + 2 * 3,
        "each host's port, and both ends of each uplink"
    );
    let disks = lab.on_host("a1", "pgrep -a nbdkit")?;
    assert_eq!(disks.matches(&format!("rate={}", 800_000_000.0 * scale()?)).count(), 8);

    assert_eq!(lab.on_host("a1", "ip route | cut -d' ' -f1")?, "10.77.0.0/16\n");
    let listening = lab.on_host("b1", "ss -Hltn | tr -s ' ' | cut -d' ' -f4")?;
    assert!(
        listening.lines().all(|it| it.starts_with("10.77.") || it.starts_with("127.")),
        "{listening}"
    );
    assert!(!fs::read_to_string("/proc/self/mounts")?.contains("morpho"));
    Ok(())
}

pub fn a_cluster_is_capped_reachable_and_removed_without_its_data(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    let plan = lab.json(words!("up --workers 2 --vm-type b --input", SMALL_PATH))?;
    let status = lab.json(words!("status"))?;
    for (planned, seen) in list(&plan["vms"]).iter().zip(list(&status["clusters"][0]["vms"])) {
        assert!(
            ["name", "role", "host", "address"].iter().all(|key| planned[key] == seen[key]),
            "{seen}"
        );
        assert_eq!(seen["state"], "running");
    }
    assert_eq!(list(&status["clusters"][0]["vms"]).len(), 3);

    let worker = &plan["vms"][1];
    let is_container = hypervisor() == "lxc";
    let kib: u32 = lab.in_guest("w01", "grep MemTotal /proc/meminfo | tr -cd 0-9")?.parse()?;
    // A virtual machine's kernel keeps some for itself.
    assert!((if is_container { 2_097_152 } else { 1_900_000 }..=2_097_152).contains(&kib), "{kib}");
    if list(&worker["cores"]).is_empty() {
        // A container's quota is for both its vCPUs.
        let (driver, vcpus) = if is_container { ("lxc", 2.0) } else { ("qemu", 1.0) };
        let read = format!("virsh -c {driver}:///system schedinfo morpho-ada-w01");
        let limits = lab.on_host(string(&worker["host"]), &read)?;
        assert_has(&limits, &format!(": {}\n", vcpus * number(&worker["vcpu_quota"]) * 100_000.0));
        assert_has(string(&plan["notes"][0]), "quota");
    }
    let nodes =
        lab.in_guest("master", "grep 'registered with' /scratch/logs/resourcemanager.log")?;
    assert_eq!(nodes.matches(" map-slot: 2, reduce-slot: 2").count(), 2, "{nodes}");
    assert_has(&lab.text(words!("logs w01"))?, "Registered with ResourceManager");
    lab.exits(7, words!("ssh -- exit 7"))?;

    assert_eq!(
        lab.json(words!("up --workers 2 --vm-type b --input", SMALL_PATH))?["vms"],
        plan["vms"]
    );
    assert_has(&lab.exits(2, words!("up"))?, "already has a cluster named ada");
    assert_has(&lab.exits(2, words!("down --name ada --owner eve"))?, "belongs to ada");
    assert_eq!(list(&lab.json(words!("down"))?["removed"]).len(), 3);
    lab.assert_nothing_left()?;
    lab.json(words!("data get", SMALL_PATH, "after-down"))?;
    assert!(fs::read_to_string(lab.path("after-down"))? == *SMALL);
    Ok(())
}

/// Defines a domain with a name like ours, that leaves one core on a1.
const DEFINE_FOREIGN: &str = "echo \"<domain type='qemu'><name>morpho-ada-w09</name><memory>65536</memory>\
    <vcpu>7</vcpu><os><type>hvm</type></os></domain>\" | virsh define /dev/stdin";

pub fn foreign_domains_count_and_survive(lab: &Lab) -> Result<()> {
    lab.on_host("a1", &format!("{DEFINE_FOREIGN}; mkdir -p /run/morpho/clusters/ada/theirs"))?;
    let refusal = lab.exits(3, words!("up --workers 26"));
    let collision = lab.exits(1, words!("up --workers 4"));
    lab.json(words!("down"))?;
    lab.on_host(
        "a1",
        "virsh undefine morpho-ada-w09 && cd /run/morpho/clusters && rmdir ada/theirs ada",
    )?;

    let refusal = refusal?;
    assert_has(&refusal, "25 would");
    assert_has(
        &refusal,
        "a1: fits 1, then lacks cores (0 free, 1 needed); it already has morpho-ada-w09",
    );
    assert_has(&collision?, "exists and is not ours");

    // A copy of a guest has its mark, but is not ours.
    let host = string(&lab.json(words!("up --workers 1"))?["vms"][1]["host"]).to_owned();
    let virsh =
        format!("virsh -c {}:///system", if hypervisor() == "lxc" { "lxc" } else { "qemu" });
    let copy = "dumpxml --inactive morpho-ada-w01 | sed '/<uuid>/d; /<name>/s/w01/w02/'";
    lab.on_host(&host, &format!("{virsh} {copy} | {virsh} define /dev/stdin"))?;
    lab.json(words!("down"))?;
    lab.on_host(&host, &format!("{virsh} undefine morpho-ada-w02"))?;
    lab.assert_nothing_left()
}

pub fn of_two_that_race_for_the_last_room_one_is_refused(lab: &Lab) -> Result<()> {
    let testbed = fs::read_to_string(lab.path("lab/testbed.toml"))?;
    // Leaves two cores on each host: enough for one master guest.
    fs::write(lab.path("tight.toml"), testbed.replace("cores = 4\n", "cores = 10\n"))?;
    let racers = ["one", "two"]
        .map(|name| lab.spawn(words!("up --testbed tight.toml --workers 1 --owner {name}")));
    let mut codes =
        racers.into_iter().map(|racer| Ok(racer?.finish()?.0)).collect::<Result<Vec<_>>>()?;
    codes.sort_unstable();
    assert_eq!(codes, [Some(0), Some(3)]);
    Ok(())
}

pub fn two_at_once_share_no_name_address_or_core(lab: &Lab) -> Result<()> {
    let testbed = fs::read_to_string(lab.path("lab/testbed.toml"))?;
    let mut testbed: toml::Table = testbed.parse()?;
    // Each worker's host has two cores to pin, as every machine that runs a lab does.
    for host in testbed["hosts"].as_array_mut().into_iter().flatten().skip(1) {
        let pinning: toml::Table =
            "cores = 2\npin = true\nreserve = { cores = 0, memory = '1GiB' }".parse()?;
        host.as_table_mut().into_iter().for_each(|host| host.extend(pinning.clone()));
    }
    fs::write(lab.path("pinned.toml"), testbed.to_string())?;
    let up = |owner| lab.json(words!("up --testbed pinned.toml --workers 4 --owner {owner}"));
    let (one, two) = std::thread::scope(|scope| {
        let (one, two) = (scope.spawn(|| up("one")), up("two"));
        (one.join().expect("it does not panic"), two)
    });
    let plans = [one?, two?];
    let guests: Vec<_> = plans.iter().flat_map(|plan| list(&plan["vms"])).collect();
    for key in ["name", "address", "mac"] {
        assert_eq!(guests.iter().map(|it| string(&it[key])).collect::<HashSet<_>>().len(), 10);
    }
    let pinned =
        guests.iter().flat_map(|it| list(&it["cores"]).iter().map(|core| (&it["host"], core)));
    assert_eq!(pinned.collect::<HashSet<_>>().len(), 8);
    lab.exits(3, words!("up --testbed pinned.toml --workers 1"))?;
    assert_has(&lab.exits(2, words!("up --name one"))?, "one already has");
    Ok(())
}

pub fn the_image_is_sent_to_a_host_once(lab: &Lab) -> Result<()> {
    let id = lab.json(words!("image build"))?;
    assert_eq!(id["built"], false);
    // The lab lends each host the image. Without that, this one has none.
    lab.on_host(
        "head",
        &format!("cd /run/morpho/images && umount -l {0} && rmdir {0}", string(&id["id"])),
    )?;
    for expected in [1, 0] {
        let progress = lab.exits(0, words!("up --workers 1"))?;
        assert_eq!(progress.matches("sending the guest image").count(), expected, "{progress}");
        lab.json(words!("down"))?;
    }

    lab.on_host("head", &format!("rm -r /run/morpho/images/{}", string(&id["id"])))?;
    let mut up = lab.spawn(words!("up --workers 1 --verbose"))?;
    up.wait_for("step: receiving the guest image")?;
    up.kill()?;
    lab.json(words!("up --workers 1"))?;
    let whole = "timeout 60 sh -c 'while ls -d *.partial-*; do sleep 0.2; done' && cd */ && sha256sum -c SHA256SUMS";
    lab.on_host("head", &format!("cd /run/morpho/images && {whole}"))?;
    lab.json(words!("down"))?;
    Ok(())
}
