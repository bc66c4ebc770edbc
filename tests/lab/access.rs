//! Who and what can reach what, and that users' text stays text.

use std::fs;

use anyhow::Result;

use crate::{
    answers::read_counts,
    harness::{Lab, assert_has, list, string},
    jobs::build_jar,
    words,
};

pub fn a_users_jar_is_kept_from_root_the_host_and_its_libvirt(lab: &Lab) -> Result<()> {
    build_jar(lab)?;
    lab.put_once("/in/line", b"a line\n", &[])?;
    // Anyone on a host may read this. /etc/hosts shows that the script can read at all.
    let on_the_host = "/run/morpho/hdfs/hosts";
    lab.on_host("a1", &format!("setpriv --reuid 10000 cat {on_the_host}"))?;
    let script = format!(
        "id -un | tr -d '\\n'; for path in /etc/hosts {on_the_host} /.oldroot/run /proc/1/root/etc /run/libvirt \
         /run/morpho/ssh/host_key /seed.tar /dev/loop* /dev/vd*; do [ -r $path ] && printf ' %s' $path; done; \
         grep -q 'NoNewPrivs:.1' /proc/self/status || echo ' may gain privileges'; \
         grep -q '^eth0.00000000' /proc/net/route && echo ' has a route out'"
    );
    lab.json(words!(
        "run jar own.jar --class Shell --workers 1 --input /in/line --output /out/shell --",
        script
    ))?;
    assert_eq!(
        String::from_utf8(lab.parts("/out/shell")?.concat())?,
        "hadoop /etc/hosts\thadoop /etc/hosts\n"
    );
    Ok(())
}

pub fn a_guest_takes_only_its_clusters_key_and_knows_all_names(lab: &Lab) -> Result<()> {
    let plan = lab.json(words!("up --workers 1"))?;
    lab.json(words!("up --workers 1 --owner eve"))?;
    let with_the_key_of = |cluster| {
        let known = "-o UserKnownHostsFile=ada/known_hosts -o HostKeyAlias=guest";
        let address = string(&plan["vms"][1]["address"]);
        let ssh =
            format!("ssh -F /dev/null -o BatchMode=yes {known} -i {cluster}/key {address} echo in");
        lab.on_host("head", &format!("cd /run/morpho/clusters; {ssh} 2>&1; true"))
    };
    assert_eq!(with_the_key_of("ada")?, "in\n");
    assert_has(&with_the_key_of("eve")?, "Permission denied (publickey)");
    assert_eq!(
        lab.on_host("head", "cd /run/morpho/clusters/ada; stat -c %a key seed.tar")?,
        "600\n600\n"
    );

    let identities = "find / -xdev -name 'ssh_host_*' -o -name authorized_keys -o -name 'id_*' -o -name machine-id";
    assert_eq!(lab.in_guest("w01", identities)?, "");
    assert_eq!(lab.in_guest("w01", "ls /sys/class/net")?, "eth0\nlo\n");
    let guests = list(&plan["vms"])
        .iter()
        .map(|it| (format!("morpho-{}", string(&it["label"])), string(&it["address"])));
    for (name, address) in guests.chain([("a3".into(), "10.77.21.1")]) {
        let found = lab.in_guest("w01", &format!("getent hosts {name} {address}"))?;
        assert_eq!(found.split_whitespace().collect::<Vec<_>>(), [address, &name, address, &name]);
    }
    Ok(())
}

pub fn names_paths_and_patterns_stay_text(lab: &Lab) -> Result<()> {
    const AWKWARD: &str = "-D it's \"ü\" $(touch hit) `id` & <a>, 100%s\\";
    let testbed = fs::read_to_string(lab.path("lab/testbed.toml"))?;
    let folder = format!("/run/morpho/{AWKWARD}");
    let quoted = toml::Value::from(&*folder).to_string();
    fs::write(lab.path("awkward.toml"), testbed.replace("\"/run/morpho\"", &quoted))?;
    let (input, output) = (format!("/in/{AWKWARD}"), format!("/out/{AWKWARD}"));
    lab.put_once(&input, format!("x {AWKWARD} y\n").as_bytes(), &[])?;
    let global = ["--testbed=awkward.toml".into(), format!("--owner={AWKWARD}")];
    let ask = |arguments: &[String]| lab.json(&[&global, arguments].concat());

    ask(words!("up --name plain --workers 1"))?;
    assert_eq!(ask(words!("status"))?["clusters"][0]["owner"], AWKWARD);
    let pattern =
        AWKWARD.replace('\\', r"\\").replace('(', r"\(").replace(')', r"\)").replace('$', r"\$");
    let ran =
        ask(words!("run grep --on plain --pattern", pattern, "--input", input, "--output", output));
    ask(words!("down --name plain"))?;
    for host in ["head", "a1", "a2", "a3", "a4"] {
        lab.on_host(host, "rm -rf /run/morpho/-D*; test ! -e hit")?;
    }
    ran?;
    assert_eq!(read_counts(&lab.parts(&output)?), [(AWKWARD.into(), 1)].into());
    assert_has(&lab.exits(2, words!("up --name", "a b"))?, "a cluster's name is");
    assert_has(
        &lab.exits(2, words!("run jar own.jar --class=-Xss1 --input /in --output /out/class"))?,
        "write a Java class",
    );
    Ok(())
}
