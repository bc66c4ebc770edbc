//! libvirt's domain XML: written from a plan, and read back from a host.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use morpho_testbed::{Bytes, Host, Hypervisor, Testbed};
use roxmltree::{Document, Node};

use super::{
    FORMAT, Guest, GuestRole, Mode, Plan,
    observed::{Domain, Mark},
    paths,
};
use crate::xml::{Element, element};

const NAMESPACE: &str = "urn:morpho-orch:guest";
const QUOTA_PERIOD_MICROSECONDS: f64 = 100_000.0;

pub fn write(testbed: &Testbed, plan: &Plan, guest: &Guest, host: &Host, image: &str) -> String {
    let cluster = paths::cluster(host, &plan.name);
    let mark = element("morpho:guest")
        .attr("xmlns:morpho", NAMESPACE)
        .attr("format", FORMAT)
        .attr("domain", &guest.name)
        .attr("owner", &plan.owner)
        .attr("cluster", &plan.name)
        .attr("mode", plan.mode)
        .attr("role", guest.role)
        .attr("address", guest.address);
    let mut vcpu = element("vcpu").text(guest.vcpus);
    if !guest.cores.is_empty() {
        vcpu = vcpu.attr("cpuset", core_list(&guest.cores));
    }
    let interface = element("interface")
        .attr("type", "bridge")
        .child(element("mac").attr("address", &guest.mac))
        .child(element("source").attr("bridge", &testbed.network.bridge));
    let particular = match plan.hypervisor {
        Hypervisor::Lxc => container(guest, &cluster, interface),
        _ => {
            let limits = disk_limits(testbed, plan).filter(|_| guest.role == GuestRole::Worker);
            machine(plan.hypervisor, guest, &cluster, &paths::image(host, image), interface, limits)
        }
    };
    element("domain")
        .attr("type", plan.hypervisor)
        .child(element("name").text(&guest.name))
        .child(element("metadata").child(mark))
        .child(element("memory").attr("unit", "KiB").text(guest.memory.0 / 1024))
        .child(vcpu)
        .child(cpu_limits(plan.hypervisor, guest))
        .children(guest.numa_node.map(|node| {
            element("numatune")
                .child(element("memory").attr("mode", "strict").attr("nodeset", node))
        }))
        .children(particular)
        // A guest that restarts by itself would hide a failure from the measurements.
        .child(element("on_reboot").text("destroy"))
        .to_string()
}

pub fn cpu_model(hypervisor: Hypervisor) -> &'static str {
    if hypervisor == Hypervisor::Qemu { "Nehalem" } else { "host-passthrough" }
}

pub fn core_list(cores: &[u32]) -> String {
    cores.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

fn cpu_limits(hypervisor: Hypervisor, guest: &Guest) -> Element {
    let mut limits = element("cputune");
    if hypervisor != Hypervisor::Lxc && !guest.cores.is_empty() {
        let pin = |(vcpu, core)| element("vcpupin").attr("vcpu", vcpu).attr("cpuset", core);
        limits = limits
            .children(guest.cores.iter().enumerate().map(pin))
            .child(element("emulatorpin").attr("cpuset", core_list(&guest.cores)));
    }
    if let Some(quota) = guest.vcpu_quota {
        // QEMU's quota is for each vCPU, and LXC's for the whole domain.
        let vcpus = if hypervisor == Hypervisor::Lxc { guest.vcpus } else { 1 };
        let microseconds = (quota * f64::from(vcpus) * QUOTA_PERIOD_MICROSECONDS).round();
        limits = limits
            .child(element("period").text(QUOTA_PERIOD_MICROSECONDS))
            .child(element("quota").text(microseconds));
    }
    limits
}

fn disk_limits(testbed: &Testbed, plan: &Plan) -> Option<Element> {
    let vm_type = testbed.vm_type(&plan.vm_type).ok()?;
    let bytes = vm_type.disk_rate.map(|it| element("total_bytes_sec").text(it.bits_per_second / 8));
    let limits: Vec<_> = bytes
        .into_iter()
        .chain(vm_type.disk_iops.map(|it| element("total_iops_sec").text(it)))
        .collect();
    (!limits.is_empty()).then(|| element("iotune").children(limits))
}

fn machine(
    hypervisor: Hypervisor,
    guest: &Guest,
    cluster: &str,
    image: &str,
    mut interface: Element,
    disk_limits: Option<Element>,
) -> Vec<Element> {
    let folder = format!("{cluster}/{}", guest.label);
    // With fixed addresses, what the emulator has translated for one process serves the next.
    let emulated = if hypervisor == Hypervisor::Qemu { " norandmaps" } else { "" };
    // The kernel hands a parameter that it does not know to init, as a variable.
    let command_line = format!(
        "console=ttyS0 quiet panic=-1 cryptomgr.notests{emulated} MORPHO_GUEST={}",
        guest.label
    );
    let os = element("os")
        .child(element("type").attr("arch", "x86_64").attr("machine", "pc").text("hvm"))
        .child(element("kernel").text(format!("{image}/kernel")))
        .child(element("initrd").text(format!("{image}/initrd")))
        .child(element("cmdline").text(command_line));
    let cpu = if hypervisor == Hypervisor::Kvm {
        element("cpu").attr("mode", cpu_model(hypervisor))
    } else {
        // vhost-net needs KVM.
        interface = interface.child(element("driver").attr("name", "qemu"));
        (element("cpu").attr("mode", "custom").attr("check", "none"))
            .child(element("model").text(cpu_model(hypervisor)))
    };

    let raw = || element("driver").attr("name", "qemu").attr("type", "raw");
    let disk = |device: &str, file: String, driver| {
        (element("disk").attr("type", "file").attr("device", "disk").child(driver))
            .child(element("source").attr("file", file))
            .child(element("target").attr("dev", device).attr("bus", "virtio"))
    };
    // Spills must reach the host's disk, not its page cache.
    let uncached = raw().attr("cache", "none").attr("io", "native");
    // libvirt would otherwise replace the file with one that only root can read.
    let console =
        element("source").attr("path", format!("{folder}/console.log")).attr("append", "on");
    let entropy = element("backend").attr("model", "random").text("/dev/urandom");
    let no_network_boot = element("rom").attr("enabled", "no");
    let devices = element("devices")
        .child(disk("vda", format!("{image}/root.img"), raw()).child(element("readonly")))
        .child(disk("vdb", format!("{folder}/scratch.img"), uncached).children(disk_limits))
        .child(disk("vdc", format!("{cluster}/seed.tar"), raw()).child(element("readonly")))
        .child(interface.children([element("model").attr("type", "virtio"), no_network_boot]))
        .child(element("serial").attr("type", "file").child(console))
        .child(element("rng").attr("model", "virtio").child(entropy))
        .child(element("controller").attr("type", "usb").attr("model", "none"))
        .child(element("memballoon").attr("model", "none"));
    // Only through ACPI does this kernel find a second vCPU.
    vec![os, element("features").children([element("acpi"), element("apic")]), cpu, devices]
}

fn container(guest: &Guest, cluster: &str, interface: Element) -> Vec<Element> {
    let variable = |name, value: &str| element("initenv").attr("name", name).text(value);
    let os = element("os")
        .child(element("type").text("exe"))
        .child(element("init").text("/sbin/morpho-init"))
        .child(variable("MORPHO_GUEST", &guest.label))
        .child(variable("MORPHO_CONSOLE", "/scratch/console.log"));
    let mount = |source: &str, target: &str| {
        (element("filesystem").attr("type", "mount"))
            .child(element("source").attr("dir", format!("{cluster}/{source}")))
            .child(element("target").attr("dir", target))
    };
    let devices = element("devices")
        .child(mount("root", "/"))
        .child(mount(&format!("{}/scratch", guest.label), "/scratch"))
        .child(mount("seed.tar", "/seed.tar"))
        .child(interface)
        .child(element("console").attr("type", "pty"));
    vec![os, devices]
}

/// Reads XML as libvirt prints it, which always has memory in KiB.
pub fn read(xml: &str) -> Result<Domain> {
    let document = Document::parse(xml)?;
    let root = document.root_element();
    let child = |name| {
        root.children().find(|it| it.has_tag_name(name)).with_context(|| format!("no <{name}>"))
    };
    let text = |name| anyhow::Ok(child(name)?.text().unwrap_or_default());
    let all = |name| root.descendants().filter(move |it| it.has_tag_name(name));

    let mut cores = BTreeSet::new();
    for list in all("vcpupin").chain([child("vcpu")?]).filter_map(|it| it.attribute("cpuset")) {
        for range in list.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            cores.extend((first.parse::<u16>()?..=last.parse()?).map(u32::from));
        }
    }
    let name = text("name")?;
    // A copy of one of our domains has its mark too, but is someone else's.
    let is_own =
        |it: &Node| it.has_tag_name((NAMESPACE, "guest")) && it.attribute("domain") == Some(name);
    let mark = root.descendants().find(is_own);
    Ok(Domain {
        name: name.into(),
        vcpus: child("vcpu")?.attribute("current").unwrap_or(text("vcpu")?).parse()?,
        memory: Bytes(text("memory")?.parse::<u64>()?.saturating_mul(1024)),
        cores,
        macs: all("mac").filter_map(|it| it.attribute("address")).map(Into::into).collect(),
        confinement: (all("seclabel").filter(|it| it.attribute("type") == Some("dynamic")))
            .find_map(|it| it.attribute("model").filter(|model| *model != "dac"))
            .map(Into::into),
        mark: mark.map(read_mark).transpose()?,
    })
}

fn read_mark(mark: Node) -> Result<Mark> {
    let field = |name| mark.attribute(name).with_context(|| format!("its mark has no {name}"));
    let format: u32 = field("format")?.parse()?;
    ensure!(format <= FORMAT, "a newer morpho-orch made it, in format {format}; upgrade this one");
    Ok(Mark {
        owner: field("owner")?.into(),
        cluster: field("cluster")?.parse().map_err(anyhow::Error::msg)?,
        mode: Mode::from_str(field("mode")?, false).map_err(anyhow::Error::msg)?,
        role: if field("role")? == "master" { GuestRole::Master } else { GuestRole::Worker },
        address: field("address")?.parse()?,
    })
}
