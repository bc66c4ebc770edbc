//! `serve`, `submit`, `jobs` and the status page.

use std::{fs, process::Command};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    answers::{self, MIB, is_match, read_counts, word_counts},
    browser::Browser,
    harness::{Lab, Running, assert_has, binary, list, number, string},
    jobs::{SMALL, SMALL_PATH, build_jar, put_small},
    server::Server,
    words,
};

/// The lab's testbed file with one core for guests on each worker host, and so room for four workers.
fn write_narrow_testbed(lab: &Lab) -> Result<()> {
    let mut testbed: toml::Table = fs::read_to_string(lab.path("lab/testbed.toml"))?.parse()?;
    // Reading from afar then seems dear.
    testbed["network"]["host_link"] = "1Mbit".into();
    for host in testbed["hosts"].as_array_mut().into_iter().flatten() {
        if host["name"].as_str().is_some_and(|name| name.starts_with('a')) {
            host["reserve"]["cores"] = 11.into();
        }
    }
    Ok(fs::write(lab.path("lab/narrow.toml"), testbed.to_string())?)
}

pub fn six_jobs_share_room_for_two(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    write_narrow_testbed(lab)?;
    let server = Server::start(lab, "six", "--testbed lab/narrow.toml --data-wait 0s")?;
    let submit = |job: usize| {
        server.client(words!(
            "submit wordcount --wait --workers 2 --output /out/six-{job} --input",
            SMALL_PATH
        ))
    };
    let clients = (0..6).map(|job| lab.spawn(&submit(job))).collect::<Result<Vec<_>>>()?;
    assert_has(
        &lab.exits(
            3,
            &server
                .client(words!("submit sort --workers 5 --output /out/never --input", SMALL_PATH)),
        )?,
        "even if the testbed were empty",
    );

    // Defined domains count, and libvirt itself is asked.
    let count = "for driver in lxc qemu; do virsh -q -c $driver:///system list --all --name; done | grep -c .; true";
    let mut most_running = 0;
    server.until("all had ended", || {
        for host in ["a1", "a2", "a3", "a4"] {
            assert!(lab.on_host(host, count)?.trim().parse::<u32>()? <= 1, "{host} is overbooked");
        }
        let listing = server.get("/v1/jobs")?;
        let jobs = list(&listing["jobs"]);
        most_running =
            most_running.max(jobs.iter().filter(|job| job["progress"].is_object()).count());
        Ok(jobs.len() == 6 && jobs.iter().all(|job| job.get("ended").is_some()))
    })?;
    assert_eq!(most_running, 2);
    for (job, client) in clients.into_iter().enumerate() {
        assert_has(&client.exits(0)?, "job: starting");
        assert_eq!(
            read_counts(&lab.parts(&format!("/out/six-{job}"))?),
            word_counts(&SMALL, |_| true)
        );
    }
    assert_has(&server.call("GET /metrics", "")?.1, "morpho_jobs{state=\"succeeded\"} 6\n");
    lab.assert_nothing_left()
}

pub fn a_job_waits_for_its_data_and_a_large_one_is_passed_once(lab: &Lab) -> Result<()> {
    build_jar(lab)?;
    write_narrow_testbed(lab)?;
    lab.put_once(
        "/in/pair",
        SMALL.as_bytes(),
        words!("--workers 2 --block-size 8MiB --replication 1"),
    )?;
    let server = Server::start(lab, "order", "--testbed lab/narrow.toml --passes 1")?;
    let submit = |name: &str, cluster: &str| {
        server.submit(words!(
            "jar own.jar --class Shell --input /in/pair --output /out/{name} {cluster} --",
            "sleep 900"
        ))
    };
    let waits_for = |id: &str, what: &str| server.until_job(id, |job| job["waiting"] == what);
    let cancel = |id: &str| lab.json(&server.client(words!("jobs cancel {id}")));
    let hosts_of = |id: &str| {
        let cluster = server.until_job(id, |job| is_in(job, "job"))?["cluster"].take();
        let status = lab.json(words!("status"))?;
        let own = list(&status["clusters"]).iter().filter(|it| it["name"] == cluster);
        anyhow::Ok(
            own.flat_map(|it| list(&it["vms"])).map(|it| it["host"].clone()).collect::<Vec<_>>(),
        )
    };

    let (first, second) = (submit("first", "--workers 2")?, submit("second", "--workers 2")?);
    let data_hosts = hosts_of(&first)?;
    waits_for(&second, "the hosts that hold its data")?;
    cancel(&first)?;
    assert_eq!(hosts_of(&second)?, data_hosts);

    let large = submit("large", "--workers 4")?;
    let [passing, behind] =
        ["passing", "behind"].map(|name| submit(name, "--workers 1 --mode blind"));
    let (passing, behind) = (passing?, behind?);
    assert_eq!(hosts_of(&passing)?.len(), 2);
    waits_for(&behind, "an earlier job to find room")?;
    cancel(&second).and(cancel(&passing))?;
    assert_eq!(hosts_of(&large)?.len(), 5);
    waits_for(&behind, "room")?;
    cancel(&behind).and(cancel(&large))?;
    lab.assert_nothing_left()
}

fn is_in(job: &Value, phase: &str) -> bool {
    job["state"] == "running"
        && job["phases"].as_array().and_then(|it| it.last()).is_some_and(|it| it["phase"] == phase)
}

pub fn a_killed_server_loses_no_job_and_runs_none_twice(lab: &Lab) -> Result<()> {
    build_jar(lab)?;
    lab.put_once("/in/line", b"one line\n", &[])?;
    lab.on_host("head", "hadoop fs -mkdir /marks")?;
    let mut server = Server::start(lab, "killed", "--most-running 1")?;
    // Each start of a job's client leaves a mark.
    let submit = |name: &str, more: &[String]| {
        let script = format!(
            r#"if [ -z "$CONTAINER_ID" ]; then hadoop fs -touchz /marks/{name}.$(date +%N); else sleep 3; fi; echo ran"#
        );
        let job =
            words!("jar own.jar --class Shell --workers 1 --input /in/line --output /out/{name}");
        server.submit(&[job, more, words!("--", script)].concat())
    };
    let failing =
        words!("-D mapreduce.map.maxattempts=1 -D mapreduce.map.java.opts=-nonsense").clone();
    let ids = [
        submit("often", &[])?,
        submit("storing", &[])?,
        submit("removing", &[])?,
        submit("failing", &failing)?,
        submit("cancelled", &[])?,
    ];
    let [often, storing, removing, failing, cancelled] = &ids;

    // All but the first are queued at this kill.
    server.until_job(often, |job| is_in(job, "up"))?;
    server.kill_and_restart()?;
    server.until("its guests booted", || {
        Ok(server.get("/v1/testbed")?.to_string().contains("\"running\""))
    })?;
    server.kill_and_restart()?;
    server.until_job(often, |job| job["progress"].is_object())?;
    server.kill_and_restart()?;
    for (id, phase) in [
        (often, "store"),
        (often, "down"),
        (storing, "store"),
        (removing, "down"),
        (failing, "down"),
    ] {
        server.until_job(id, |job| is_in(job, phase))?;
        server.kill_and_restart()?;
    }
    server.until_job(cancelled, |job| job["progress"].is_object())?;
    assert_eq!(server.call(&format!("POST /v1/jobs/{cancelled}/cancel"), "")?.0, 200);
    server.kill_and_restart()?;
    server.until_ended(cancelled)?;
    server.kill_and_restart()?;

    let listing = lab.json(&server.client(words!("jobs")))?;
    let states: Vec<_> =
        list(&listing["jobs"]).iter().rev().map(|job| string(&job["state"])).collect();
    assert_eq!(states, ["succeeded", "succeeded", "succeeded", "failed", "cancelled"], "{listing}");
    let marks = lab.on_host("head", "hadoop fs -ls -C /marks")?;
    for name in ["often", "storing", "removing", "failing", "cancelled"] {
        assert_eq!(marks.matches(name).count(), 1, "{marks}");
        assert_eq!(
            lab.parts(&format!("/out/{name}")).is_ok(),
            !["failing", "cancelled"].contains(&name),
            "{name}"
        );
    }
    assert_eq!(lab.on_host("head", "hadoop fs -ls -C /.morpho")?, "");
    assert_has(&server.call("GET /metrics", "")?.1, "morpho_spool_bytes 0\n");
    lab.assert_nothing_left()
}

/// Runs a client as another user of the socket's group, or of none.
fn as_nobody(lab: &Lab, group: u32, arguments: &[String]) -> Result<Running> {
    // The build's folder may be closed to that user.
    if !lab.path("client").exists() {
        fs::copy(binary()?, lab.path("client"))?;
    }
    let mut client = Command::new("setpriv");
    client
        .args(words!("--reuid 65534 --regid {group} --clear-groups timeout 300 ./client"))
        .args(arguments);
    client.current_dir(lab.path(""));
    Running::start(client)
}

pub fn callers_are_known_and_limits_hold(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    write_narrow_testbed(lab)?;
    lab.json(words!("up --workers 4 --mode blind"))?;
    let server = Server::start(
        lab,
        "limits",
        "--testbed lab/narrow.toml --most-queued 3 --most-queued-each 2 --spool 1MiB",
    )?;
    let submit = |output: &str| {
        server.client(words!("submit wordcount --workers 1 --output {output} --input", SMALL_PATH))
    };
    let jobs = |line: &str| server.client(words!("jobs {line}"));
    assert_has(
        &lab.exits(2, words!("serve --state limits --socket other.sock"))?,
        "another server",
    );
    assert_has(
        &lab.exits(2, words!("serve --state other --socket limits.sock"))?,
        "another program listens",
    );

    lab.exits(0, &submit("/out/roots"))?;
    assert_has(&as_nobody(lab, 65534, &jobs("--all"))?.exits(1)?, "socket's group");
    as_nobody(lab, 0, &[submit("/out/nobodys"), words!("--owner root").clone()].concat())?
        .exits(0)?;
    assert_eq!(server.until_job("2", |job| job["waiting"] == "room")?["owner"], "nobody");
    assert_has(&lab.exits(2, &submit("/out/nobodys"))?, "job 2 is to write");
    assert_has(&lab.exits(2, &submit("/in"))?, "already exists");
    for line in ["cancel 1", "cancel 1 --any-owner", "logs 1"] {
        assert_has(&as_nobody(lab, 0, &jobs(line))?.exits(2)?, "job 1 is root's");
    }
    assert_has(&lab.exits(2, &jobs("cancel 2"))?, "--any-owner");

    fs::write(lab.path("large"), vec![b'x'; 2 * MIB])?;
    let upload = server.client(words!(
        "submit wordcount --upload large --input /in/too-large --output /out/large"
    ));
    assert_has(&lab.exits(2, &upload)?, "--spool");
    let job = |workload: Value| json!({"workload": workload, "input": SMALL_PATH, "output": "/out/posted"});
    for workload in [
        json!({"kind": "jar", "file": "/etc/passwd"}),
        json!({"kind": "jar", "file": "unsent.jar"}),
        json!({"kind": "srot"}),
    ] {
        assert_eq!(server.post(&job(workload))?.0, 400);
    }
    assert_eq!(server.post(&job(json!({"kind": "wordcount"})))?.0, 201);
    assert_has(&as_nobody(lab, 0, &submit("/out/fourth"))?.exits(3)?, "from all users");
    as_nobody(lab, 0, &jobs("cancel 2"))?.exits(0)?;
    assert_has(&lab.exits(3, &submit("/out/third"))?, "from one user");

    // Room that others give up is noticed too.
    lab.exits(0, &jobs("cancel 3"))?;
    lab.json(words!("down"))?;
    server.until_job("1", |job| job["progress"].is_object())?;
    assert_eq!(lab.json(&jobs("cancel 1"))?["state"], "cancelled");
    assert!(lab.parts("/out/roots").is_err());
    lab.assert_nothing_left()
}

pub fn an_uploaded_job_is_followed_on_the_page(lab: &Lab) -> Result<()> {
    const NAME: &str = r#"<img src=x onerror="document.title='run'"> & </a>'é"#;
    build_jar(lab)?;
    let text = answers::text(9, 4 * MIB);
    fs::create_dir_all(lab.path("books/a b"))?;
    fs::write(lab.path("books/a b/é.txt"), &text)?;
    let server = Server::start(lab, "page", "")?;
    let mut browser = Browser::start(server.beside("sh")?, &lab.path("browser"))?;
    let listing = lab.json(&server.client(words!("jobs")))?;
    let (address, token) = string(&listing["url"]).split_once('?').expect("it has a token");
    for path in ["", "v1/jobs", "metrics", "?token=0"] {
        browser.open(&format!("{address}{path}"))?;
        assert_has(string(&browser.text("pre")?), "needs your token");
    }
    browser.open(&format!("{address}?{token}"))?;
    assert_eq!(browser.text("#queued")?, "0");

    let id = server.submit(words!(
        "jar own.jar -D prefix=w7 -D suffix=] --upload books --input /in/books --output /out/books --workers 2 --block-size 1MiB --name",
        NAME, "--", "{output}", "{input}", "["
    ))?;
    let dataset = &lab.json(words!("data ls /in/books"))?["datasets"][0];
    assert_eq!((&dataset["blocks"], list(&dataset["chosen"]).len()), (&4.into(), 2), "{dataset}");

    // The page has changed by itself.
    assert_eq!(browser.text(&format!("#job-{id} .name"))?, NAME);
    browser.until("document.querySelectorAll('a.guest').length == 3")?;
    browser.click("[data-host=head] a.guest")?;
    assert_eq!(browser.text("#name")?, NAME);
    browser.until("document.querySelector('progress') != null")?;
    browser.text("#state.succeeded")?;
    let job = server.until_ended(&id)?;
    let bytes = |distance| number(&job["result"]["input_bytes"][distance]);
    let local = 100.0 * bytes("host_local")
        / (bytes("host_local") + bytes("rack_local") + bytes("cross_rack"));
    assert_has(string(&browser.text("#locality")?), &format!("{local:.1}% on its host"));
    assert_has(string(&browser.text("#phases")?), "store");
    let expected =
        word_counts(&text, is_match).into_iter().map(|(word, count)| (format!("[{word}]"), count));
    assert_eq!(read_counts(&lab.parts("/out/books")?), expected.collect());

    // Its client quotes the pattern in its error.
    let failed = server.submit(words!("grep --workers 1 --input /in/books --output /out/bad -D mapreduce.map.maxattempts=2 --pattern (<b>bold</b>"))?;
    browser.click("#all")?;
    browser.click(&format!("#job-{failed} .name a"))?;
    for part in ["#error", "#log"] {
        assert_has(string(&browser.text(part)?), "(<b>bold</b>");
    }
    assert_eq!(browser.until("document.querySelectorAll('img, pre *').length")?, 0);
    assert_has(&lab.text(&server.client(words!("jobs logs {failed}")))?, "PatternSyntaxException");
    lab.assert_nothing_left()
}
