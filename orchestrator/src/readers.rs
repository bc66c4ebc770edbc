//! Properties of every reader that is ours, on sound samples that are then damaged at random. None may
//! panic, and what one accepts must be usable. `make fuzz` runs them with many more cases.

use std::sync::Arc;

use morpho_testbed::{Bytes, Rate, Testbed};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::{
    blocks::{Summary, fsck},
    calibration::{self, Calibration},
    cluster::survey,
    counters::read::Reader,
    experiment::{Experiment, settings},
    hadoop::{client_log::ClientLog, clienttrace, history},
    host::Facts,
    model::{self, Model},
    names::{ClusterName, HdfsPath},
    plan::{self, Request, domain, observed::Observed},
    samples,
    setup::machines::Range,
    sim::{self, scenario::Scenario},
    task::Record,
};

const JUNK: &str = concat!(
    r#"|[ -~]{1,3}|[0-9]|0|-1|65535|4294967295|9223372036854775807|18446744073709551615|1e308|nan"#,
    r#"|[\n\r\t\x00"'\[\]{}=,/é\u{feff}\u{a0}]"#
);

/// `sample` with a few pieces replaced. Half of the cuts take a whole number, since sizes matter most.
fn damaged(sample: impl Into<String>) -> impl Strategy<Value = String> {
    let sample: Vec<char> = sample.into().chars().collect();
    let edit = (any::<Index>(), any::<bool>(), 0..6_usize, JUNK);
    prop::collection::vec(edit, 0..4).prop_map(move |edits| {
        let mut text = sample.clone();
        for (at, takes_number, length, junk) in edits {
            let mut from = at.index(text.len() + 1);
            let mut to = (from + length).min(text.len());
            if takes_number {
                from += text[from..].iter().take_while(|it| !it.is_ascii_digit()).count();
                to = from + text[from..].iter().take_while(|it| it.is_ascii_digit()).count();
            }
            text.splice(from..to, junk.chars());
        }
        text.into_iter().collect()
    })
}

fn worker_xml(owner: &str) -> String {
    let (testbed, request) =
        (samples::demo(), Request { owner: owner.into(), ..samples::request(1) });
    let plan = plan::plan(&testbed, &Observed::new(), None, &request).unwrap();
    let worker = &plan.workers()[0];
    domain::write(&testbed, &plan, worker, testbed.host(&worker.host).unwrap(), "image")
}

const REPORT: &str =
    "FSCK started by ada (auth:SIMPLE) from /10.0.0.9 for path /in at Mon Jan 04 10:00:00 UTC 2027
/in <dir>
/in/a 30 bytes, replicated: replication=2, 2 block(s):  OK
0. BP-1-10.0.0.9-2:blk_11_1 len=20 Live_repl=2  [/r1/10.77.11.1:9866, /r2/10.77.21.1:9866]
1. BP-1-10.0.0.9-2:blk_12_1 len=10 Live_repl=1  [/r1/10.77.12.1:9866]

Status: HEALTHY
 Total size:	30 B
 Total files:	1
 Total blocks (validated):	2 (avg. block size 15 B)
The filesystem under path '/in' is HEALTHY
";
const TRACE: &str = "2027-01-02 09:00:00,000 DEBUG DataNode.clienttrace: src: /10.1.1.1:9866, dest: /10.1.2.16:40000, \
    volume: , bytes: 1032, op: HDFS_READ, cliID: DFSClient_attempt_17_0003_m_000001_0_-5_1, offset: 0, srvID: x, \
    blockid: BP-1-10.1.0.1-2:blk_1073741900_1076, duration(ns): 7";
const HISTORY: &str = r#"{"type":"MAP_ATTEMPT_STARTED","event":{"c":{"attemptId":"m_0_1","startTime":2000}}}
{"type":"MAP_ATTEMPT_FINISHED","event":{"c":{"attemptId":"m_0_1","finishTime":4500,"hostname":"w"}}}"#;
const SAMPLE: &str = r#"block disk 1 0 8 5 0 0 0 0 0 500 0
process hdfs 7 (a b) S 1 1 1 0 -1 0 0 0 0 0 3 3 0 0
process hdfs 8 (c) S 1 1 1 0 -1 0 0 0 0 0 3 3 0 0
pressure-io machine some avg10=0.00 total=12 full avg10=0.00 total=3
{"nftables": [{"set": {"name": "shuffle", "elem": [{"elem": {"val": "10.77.21.1", "counter": {"bytes": 5}}}]}}]}
end 5000
"#;
const CLIENT_LOG: &str = "2027-01-02 08:00:00,000 INFO impl.YarnClientImpl: Submitted application application_17_0001
2027-01-02 08:00:01,000 INFO mapreduce.Job: Task Id : attempt_17_0001_m_000000_2, Status : FAILED
Error: java.io.IOException: bad record
2027-01-02 08:00:02,000 INFO mapreduce.Job: Job job_17_0001 failed with state FAILED due to: Task failed
";

const SCENARIO: &str = r#"name = "small"
schemes = ["DLCC", "TCC"]
repeats = 1
task_speed = 2
data = { block_size = "1GiB", replication = 2 }
mixes = [{ jobs = 2, inputs = { sort = "2GB" }, workers = { from = 1, to = 3 }, arrivals = { from = 0, to = 9 } }]
trace = [{ at = 1.5, workload = "wordcount", size = "1GB", workers = 2 }]
data_centre = { racks = 2, hosts_per_rack = 2, cores = 3, memory = "8GiB", reserve = { cores = 1, memory = "1GiB" }, host_link = "1Gbit", rack_link = "1Gbit", disk_rate = "100MB/s", disk_size = "1TB" }
"#;

/// If it is small enough to be quick, it ends with times that are numbers, or is refused.
fn simulates_soundly(scenario: &str, calibration: &str) -> bool {
    let (Ok(scenario), Ok(calibration)) =
        (Scenario::parse(scenario, "file", |_| ()), Calibration::parse(calibration, "file"))
    else {
        return true;
    };
    let Some(centre) = scenario.data_centre.as_ref().filter(|_| scenario.most_blocks() < 2000.0)
    else {
        return true;
    };
    match sim::simulate(&scenario, &centre.testbed(), &calibration, &|_| ()) {
        Ok(cells) => cells.iter().all(|cell| cell.figures().mean_job_seconds.is_normal()),
        Err(error) => crate::error::exit_code(&error) != 1,
    }
}

#[test]
fn the_samples_are_sound() {
    assert_eq!(fsck::read(REPORT.as_bytes(), false).unwrap().size(), Bytes(30));
    assert!(Scenario::parse(SCENARIO, "file", |_| ()).is_ok());
    assert!(Calibration::parse(calibration::BUILT_IN, "file").is_ok());
    assert!(clienttrace::read(TRACE).is_some());
    assert_eq!(history::read(HISTORY).unwrap().attempts.len(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_testbed_that_is_accepted_can_be_written_and_planned(text in damaged(include_str!("../../testbed/demo.toml"))) {
        if let Ok(testbed) = Testbed::parse(&text, "file") {
            let written = testbed.to_toml().unwrap();
            prop_assert_eq!(Testbed::parse(&written, "file").unwrap().to_toml().unwrap(), written);
            if let Ok(plan) = plan::plan(&testbed, &Observed::new(), None, &samples::request(3)) {
                prop_assert_eq!(plan.vms.len(), 4);
            }
        }
    }

    #[test]
    fn an_experiment_that_is_accepted_has_trials(text in damaged(include_str!("../../testbed/experiments/paper-48gb.toml"))) {
        if let Ok(experiment) = Experiment::parse(&text, "file", |_| ()) {
            prop_assert!(!experiment.order(1).is_empty());
        }
    }

    #[test]
    fn a_scenario_that_is_accepted_can_be_simulated(text in damaged(SCENARIO)) {
        prop_assert!(simulates_soundly(&text, calibration::BUILT_IN));
    }

    #[test]
    fn a_calibration_that_is_accepted_can_be_simulated_with(text in damaged(calibration::BUILT_IN)) {
        prop_assert!(simulates_soundly(SCENARIO, &text));
    }

    #[test]
    fn a_model_that_is_accepted_predicts_a_time_or_refuses(text in damaged(include_str!("../tests/model-1.json"))) {
        let predict = |model: Model| {
            let shape = model.shape_of_case(&model.testbed, &samples::experiment(), &model::tests::case("sort", 64, 2))?;
            model.predict(&shape, 0.95)
        };
        match Model::parse(&text, "file").and_then(predict) {
            Ok(prediction) => prop_assert!(prediction.job_seconds.is_normal()),
            Err(error) => prop_assert!(crate::error::exit_code(&error) != 1, "{error}"),
        }
    }

    #[test]
    fn settings_that_are_accepted_are_read_back(text in damaged("format = 1\n[settings]\na.b = 64\n\"c.d\" = 'x 1'\n")) {
        if let Ok(read) = settings::parse_file(&text, "file") {
            prop_assert_eq!(settings::parse_file(&settings::to_file(&read).unwrap(), "file").unwrap(), read);
        }
    }

    #[test]
    fn a_report_that_is_accepted_can_be_planned_from(text in damaged(REPORT), partial: bool) {
        if let Ok(map) = fsck::read(text.as_bytes(), partial) {
            prop_assert_eq!(Summary::of(&map.files).bytes, map.size());
            if let Ok(plan) = plan::plan(&samples::demo(), &Observed::new(), Some(&map), &samples::request(2)) {
                prop_assert_eq!(plan.vms.len(), 3);
            }
        }
    }

    #[test]
    fn sizes_and_rates_are_read_back(size in damaged("1.5GiB"), rate in damaged("100MB/s")) {
        if let Ok(size) = size.parse::<Bytes>() {
            prop_assert_eq!(size.exact().parse::<Bytes>().ok(), Some(size));
        }
        if let Ok(rate) = rate.parse::<Rate>() {
            prop_assert!(rate.bits_per_second > 0);
        }
    }

    #[test]
    fn names_are_read_back(path in damaged("/data//a b/c1/"), owner in damaged("ada1")) {
        if let Ok(path) = path.parse::<HdfsPath>() {
            prop_assert_eq!(path.parent().join(path.name()), path.clone());
            prop_assert_eq!(path.as_str().parse(), Ok(path));
        }
        let name = ClusterName::for_owner(&owner, "-run");
        prop_assert_eq!(name.to_string().parse(), Ok(name));
    }

    #[test]
    fn a_range_of_hosts_is_bounded(text in damaged("a[01-16,20],b[1-2]x[3-4] c")) {
        if let Ok(Range(names)) = text.parse() {
            prop_assert!((1..=10_000).contains(&names.len()));
            prop_assert!(names.iter().all(|name| !name.is_empty() && !name.contains(['[', ']', ','])));
        }
    }

    #[test]
    fn any_owner_is_read_back_from_a_domain(owner in "\\PC{1,20}") {
        prop_assert_eq!(domain::read(&worker_xml(&owner)).unwrap().mark.unwrap().owner, owner);
    }

    #[test]
    fn a_domain_is_ours_only_under_the_name_in_its_mark(text in damaged(worker_xml("ada"))) {
        if let Ok(domain) = domain::read(&text) && domain.mark.is_some() {
            prop_assert!(text.matches(&domain.name).count() >= 2);
        }
    }

    #[test]
    fn a_folder_is_ours_only_with_our_mark(text in damaged("cluster ada {\"format\":1,\"owner\":\"ada\"}\nimage 12ab\n")) {
        let testbed = samples::demo();
        if let Ok(survey) = survey::read(testbed.master(), &text, Vec::new()) {
            prop_assert!(survey.folders.is_empty() || text.contains("\"owner\"") && text.contains("\"format\""));
        }
    }

    #[test]
    fn a_record_names_only_a_work_folder(text in damaged(serde_json::to_string(&Record::new("ada", "put")).unwrap())) {
        if let Ok(Record { work, .. }) = Record::read(&"ada".parse().unwrap(), &text) {
            prop_assert!(work.as_str().starts_with("/.morpho/") && !["", ".", ".."].contains(&work.name()));
        }
    }

    #[test]
    fn a_host_that_is_understood_has_cores(text in damaged(samples::printed_facts(&[("eth0", "", "10.1.0.2/24")]))) {
        if let Ok(facts) = Facts::read(&text) {
            prop_assert!(!facts.topology.physical_cores().is_empty());
            prop_assert!(facts.interfaces.routed().count() <= 2);
        }
    }

    #[test]
    fn a_transfer_has_the_bytes_that_its_line_says(line in damaged(TRACE)) {
        if let Some(transfer) = clienttrace::read(&line) {
            let bytes = format!("{},", transfer.bytes.0);
            prop_assert!(line.contains(&bytes));
        }
    }

    #[test]
    fn a_history_has_no_more_attempts_than_lines(text in damaged(HISTORY)) {
        if let Ok(history) = history::read(&text) {
            prop_assert!(history.attempts.len() + history.retries.len() <= 2);
        }
    }

    #[test]
    fn a_failure_is_told_in_a_few_lines(text in damaged(CLIENT_LOG), times in 1..40_usize) {
        let mut log = ClientLog::default();
        text.repeat(times).lines().for_each(|line| log.read(line));
        prop_assert!(log.failure().lines().count() <= 48);
    }

    #[test]
    fn each_counter_has_a_value_for_each_time(text in damaged(SAMPLE.repeat(2))) {
        let mut reader = Reader::new(Arc::new(samples::demo()));
        text.lines().zip(0..).for_each(|(line, time)| reader.line(line, time.into()));
        for track in reader.finish(0.0) {
            prop_assert!(track.counters.values().all(|values| values.len() == track.times.len()));
        }
    }
}
