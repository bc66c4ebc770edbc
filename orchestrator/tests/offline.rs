//! The binary, in the cases that need no host.

use std::process::Command;

use serde_json::Value;

const PAPER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testbed/22node.toml");

/// With an empty `PATH` there is no ssh, so nothing can be contacted.
fn run(arguments: &str) -> (Option<i32>, String, String) {
    run_with_path("/nonexistent", arguments)
}

fn run_with_path(path: &str, arguments: &str) -> (Option<i32>, String, String) {
    let output = (Command::new(env!("CARGO_BIN_EXE_morpho-orch")).args(arguments.split(' ')))
        .env_clear()
        .envs([("PATH", path), ("MORPHO_TESTBED", PAPER), ("MORPHO_OWNER", "ada")])
        .output()
        .expect("the binary starts");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (output.status.code(), text(&output.stdout), text(&output.stderr))
}

#[test]
fn the_papers_testbed_has_a_readable_plan() {
    let (code, plan, _) = run("plan --offline");
    assert_eq!(code, Some(0));
    insta::assert_snapshot!(plan);
}

#[test]
fn options_stand_anywhere_and_json_is_one_document() {
    let (_, first, _) = run("--json plan --workers 3 --offline --vm-type b");
    assert_eq!(first, run("plan --vm-type b --offline --workers 3 --json").1);
    let plan: Value = serde_json::from_str(&first).unwrap();
    let vms = plan["vms"].as_array().unwrap();
    let roles: Vec<_> = vms.iter().map(|vm| vm["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["master", "worker", "worker", "worker"]);
    assert_eq!((&vms[1]["vcpus"], &vms[1]["memory"]), (&2.into(), &(2_u64 << 30).into()));
}

#[test]
fn failures_have_their_exit_codes_and_name_the_fix() {
    for (arguments, expected, hint) in [
        ("plan --offline --workers 129", 3, "128 would"),
        ("plan --offline --vm-type c", 2, "the types are a, b"),
        ("plan --offline --testbed /nonexistent.toml", 2, "/nonexistent.toml"),
        ("plan --offline --name a/b", 2, "letters, digits"),
        ("data generate text /t --size 48", 2, "48GiB"),
        ("data put /nonexistent /t", 2, "/nonexistent"),
        ("run wordcount --input in --output /out", 2, "/in"),
        ("run wordcount --input /in", 2, "--output"),
        ("run --on x sort --workers 2 --input /in --output /out", 2, "drop --on"),
        ("run jar /etc/passwd --input /in --output /out", 2, "is not a jar"),
        ("run sort --reducers 0 --input /in --output /out", 2, "at least one reducer"),
        ("data put /etc/passwd /t --workers 0", 2, "--workers"),
        ("blocks /etc/passwd", 2, "hdfs fsck PATH"),
        ("data ls", 1, "a00"),
    ] {
        let (code, json, errors) = run(&format!("{arguments} --json"));
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["exit_code"], expected);
        assert_eq!(code, Some(expected), "{arguments}: {errors}");
        assert!(errors.contains(hint), "{arguments}: {errors}");
    }
}

#[test]
fn a_simulation_is_labelled_and_keeps_its_users_text_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let (scenario, out) = (folder.path().join("s.toml"), folder.path().join("out"));
    let text = format!(
        "name = '<b>mine'\ntestbed = '{PAPER}'\nrepeats = 3\n\
         trace = [{{ at = 0, workload = 'sort', size = '1GB', workers = 4 }}]"
    );
    std::fs::write(&scenario, text).unwrap();
    let command = format!("simulate {} --json --out {}", scenario.display(), out.display());
    // Files are replaced with the help of `sh`.
    let run = || run_with_path("/usr/bin:/bin", &command);
    let (code, json, errors) = run();
    assert_eq!(code, Some(0), "{errors}");
    assert_eq!(json, run().1);

    let results = serde_json::from_str::<Value>(&json).unwrap()["results"].clone();
    let schemes: Vec<_> = results.as_array().unwrap().iter().map(|it| &it["scheme"]).collect();
    assert_eq!(schemes, ["DLCC", "RDLCC", "ODCC", "TCC"]);
    let first = &results[0];
    assert_eq!((&first["policy"], &first["jobs"]), (&"paper".into(), &1.into()));
    assert!(first["mean_job_seconds"].is_f64() && first["cross_rack_bytes"].is_u64());
    let read = |name| std::fs::read_to_string(out.join(name)).unwrap();
    assert!(!read("report.html").contains("<b>") && read("report.html").contains("mine"));
    assert_eq!(read("jobs.csv").lines().count(), 1 + 4 * 3);
    for name in ["report.html", "results.csv", "jobs.csv", "summary.json", "charts/time.svg"] {
        assert!(read(name).to_lowercase().contains("simulated"), "{name}");
    }
}

/// Version 1 of the format, as `model fit` wrote it from a lab's trials.
const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model-1.json");
const SHIPPED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testbed");

fn json_of(arguments: &str) -> Value {
    let (code, json, errors) = run(&format!("{arguments} --json"));
    assert_eq!(code, Some(0), "{errors}");
    serde_json::from_str(&json).expect("it is JSON")
}

#[test]
fn a_stored_model_predicts_and_recommends_the_smallest_cluster_in_time() {
    let predict = format!("predict --model {MODEL} --workload wordcount --size 48GB");
    let one = json_of(&format!("{predict} --workers 8"));
    let [low, seconds, high] = [&one["interval"][0], &one["job_seconds"], &one["interval"][1]]
        .map(|it| it.as_f64().unwrap());
    assert!(0.0 < low && low < seconds && seconds < high);
    assert!(
        one["outside"].to_string().contains("size is 48GB, and the trials had 64MiB to 224MiB")
    );

    let deadline = one["total_interval"][1].as_f64().unwrap().ceil();
    let chosen = json_of(&format!("{predict} --deadline {deadline}s"));
    assert_eq!((&chosen["workers"], &chosen["meets_deadline"]), (&8.into(), &true.into()));
    for (more, expected, hint) in [
        ("--deadline 1s", 3, "allow"),
        ("--workers 129", 3, "128 would"),
        ("--block-size 1KiB", 2, "raise the block size"),
    ] {
        let (code, _, errors) = run(&format!("{predict} {more}"));
        assert!(code == Some(expected) && errors.contains(hint), "{more}: {errors}");
    }
    assert!(
        run(&predict.replace("wordcount", "x")).2.contains("only dfsio, grep, sort, wordcount")
    );
    assert!(run(&predict.replace(MODEL, PAPER)).2.contains("is not a model"));
}

#[test]
fn the_second_papers_experiments_fit_only_an_overcommitted_host() {
    for (name, trials) in [("dfsio", 60), ("nodes", 15), ("maps", 15)] {
        let bench =
            format!("bench {SHIPPED}/experiments/cpr-{name}.toml --dry-run --model {MODEL}");
        let planned = json_of(&format!("{bench} --testbed {SHIPPED}/cpr.toml"));
        let planned = planned["trials"].as_array().unwrap();
        assert!(
            planned.len() == trials
                && planned.iter().all(|it| it["expected"]["job_seconds"].is_f64())
        );
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("t.toml");
    for (key, expected, hint) in
        [("overcommit = 6", 3, "2 would"), ("pin = false", 2, "add `pin = false`")]
    {
        std::fs::write(&file, include_str!("../../testbed/cpr.toml").replace(key, "")).unwrap();
        let (code, _, errors) =
            run(&format!("plan --offline --workers 19 --testbed {}", file.display()));
        assert!(code == Some(expected) && errors.contains(hint), "{errors}");
    }
}
