//! `model fit`, `predict`, `advise`, `tune` and settings files.

use std::fs;

use anyhow::Result;
use serde_json::json;

use crate::{
    harness::{Lab, assert_has, list, number, string},
    jobs::{SMALL_PATH, put_small},
    server::Server,
    words,
};

const EXPERIMENT: &str =
    "name = 'sorting'\nworkloads = 'sort'\nmodes = 'morpho'\nworkers = 2\nrepeats = 2
    data = { size = '24MiB', block_size = '4MiB', hosts = 2, files = 3 }\n";

pub fn a_campaign_gives_a_model_and_advice(lab: &Lab) -> Result<()> {
    fs::write(lab.path("sorting.toml"), format!("{EXPERIMENT}namenode_files = [2000, 4000]"))?;
    let summary = lab.json(words!("bench sorting.toml --out sorting"))?;
    let checked =
        lab.json(words!("model fit sorting --out model.json --most-files 2000 --check"))?;
    let heap = &list(&checked["heaps"])[4];
    assert!(
        heap["held_out"] == true && heap["files"] == 4000 && number(&heap["error"]).abs() < 0.05,
        "{heap}"
    );

    let predicted =
        lab.json(words!("predict --model model.json --workload sort --size 24MiB --workers 2"))?;
    let mut measured: Vec<_> =
        list(&summary["trials"]).iter().map(|it| number(&it["phases"]["job"])).collect();
    measured.sort_by(f64::total_cmp);
    assert!(
        (measured[0] * 0.9..measured[1] * 1.1).contains(&number(&predicted["job_seconds"])),
        "{predicted}"
    );
    assert!(
        list(&predicted["outside"]).is_empty() && number(&predicted["hdfs"]["read_seconds"]) > 0.0
    );
    let input = "/bench/ada/records-24MiB-in-4MiB-on-2-as-3-files";
    assert_eq!(lab.json(words!("blocks --input {input}"))?["files"], 3);
    let planned = lab.json(words!("plan --model model.json --workers 2 --input {input}"))?;
    let ratio =
        number(&planned["expected"]["sort"]["job_seconds"]) / number(&predicted["job_seconds"]);
    assert!((0.9..1.1).contains(&ratio), "{planned}");

    let advice = &lab.json(words!("advise sorting"))?["workloads"][0];
    assert!(list(&advice["advice"]).is_empty() && list(&advice["guests"]).len() == 2, "{advice}");
    for figure in ["response_seconds", "cpu_ratio", "network_bytes"] {
        assert!(list(&advice["guests"]).iter().any(|it| number(&it[figure]) > 0.0), "{advice}");
    }
    // So little scratch data may never leave the page cache.
    assert!(advice["guests"][0]["io_bytes_per_second"].is_f64(), "{advice}");
    let next = lab.json(words!("bench --dry-run", string(&advice["experiment"])))?;
    assert_eq!(list(&next["trials"]).len(), 32);
    assert_has(&fs::read_to_string(lab.path("sorting/report.html"))?, "Estimated against measured");
    lab.assert_nothing_left()
}

pub fn tuning_drops_a_poor_setting_and_keeps_the_users_own(lab: &Lab) -> Result<()> {
    let poor = "settings = { 'mapreduce.job.reduces' = 8, 'mapreduce.job.jvm.numtasks' = 1, own = 'a \"b\"' }";
    fs::write(lab.path("poor.toml"), format!("{EXPERIMENT}{poor}"))?;
    let mut killed = lab.spawn(words!("tune poor.toml --out tuned --budget 2"))?;
    killed.wait_for("searching: trial 2")?;
    killed.wait_for(": starting")?;
    killed.kill()?;

    let tuned = lab.json(words!("tune poor.toml --out tuned --budget 2"))?;
    assert_eq!(list(&tuned["search"]).len(), 2, "{tuned}");
    let (default, file) = (&tuned["confirmation"][1], lab.path("tuned/settings.toml"));
    assert_eq!(default["settings"], json!({"own": "a \"b\""}), "{tuned}");
    assert!(number(&default["over_start"]["ratio"]) > 1.0, "{tuned}");
    // On a noisy machine three repeats may not settle it.
    assert_eq!(file.exists(), default["over_start"]["verdict"] == "faster", "{tuned}");
    if file.exists() {
        let written = fs::read_to_string(file)?;
        assert!(written.contains("own = 'a \"b\"'") && !written.contains("numtasks"), "{written}");
    }
    lab.assert_nothing_left()
}

pub fn a_settings_file_is_taken_by_up_run_and_submit(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    for reducers in [2, 3] {
        fs::write(
            lab.path(&format!("{reducers}.toml")),
            format!("[settings]\nmapreduce.job.reduces = {reducers}"),
        )?;
    }
    lab.json(words!("up --workers 1 --settings 2.toml"))?;
    for (options, parts) in
        [("", 2), ("--settings 3.toml ", 3), ("--settings 3.toml --reducers 1 ", 1)]
    {
        let output = format!("/out/settings-{parts}");
        lab.json(words!("run wordcount --on ada {options}--output {output} --input", SMALL_PATH))?;
        assert_eq!(lab.parts(&output)?.len(), parts);
    }
    lab.remove_clusters()?;

    let server = Server::start(lab, "settings", "")?;
    let id = server.submit(words!(
        "wordcount --workers 1 --settings 2.toml --output /out/settings-queued --input",
        SMALL_PATH
    ))?;
    assert_eq!(server.until_ended(&id)?["state"], "succeeded");
    assert_eq!(lab.parts("/out/settings-queued")?.len(), 2);
    Ok(())
}
