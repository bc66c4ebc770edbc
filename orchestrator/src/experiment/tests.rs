use std::collections::BTreeSet;

use super::Experiment;

const QUICK: &str = r#"name = "quick"
workloads = ["grep", "sort"]
modes = ["morpho", "emr"]
policies = ["paper", "locality"]
workers = 4
repeats = 5

[data]
size = "256MiB"

[settings]
mapreduce.task.io.sort.mb = [32, 64]
"mapreduce.map.output.compress" = true
"#;

fn parse(text: &str) -> Result<Experiment, String> {
    Experiment::parse(text, "e.toml", |_| ()).map_err(|error| error.to_string())
}

#[test]
fn each_repeat_has_every_case_once_with_the_arms_of_a_setup_together() {
    let experiment = parse(QUICK).unwrap();
    let cases = BTreeSet::from_iter(experiment.cases());
    assert_eq!(cases.len(), 2 * 3 * 2);
    assert!(cases.iter().any(|it| it.setup.settings["mapreduce.task.io.sort.mb"] == "64"));
    let orders: Vec<_> = (0..5).map(|repeat| experiment.order(repeat)).collect();
    for order in &orders {
        assert_eq!((order.len(), &BTreeSet::from_iter(order.clone())), (cases.len(), &cases));
        assert!(order.chunks(3).all(|arms| arms.iter().all(|it| it.setup == arms[0].setup)));
    }
    assert_eq!(BTreeSet::from_iter(&orders).len(), 5);
    assert_eq!(
        BTreeSet::from_iter(orders.iter().flat_map(|it| it.chunks(3)).map(|it| it[0].arm)).len(),
        3
    );
    assert_eq!(orders[2], parse(QUICK).unwrap().order(2));
    assert_ne!(orders[2], parse(&format!("seed = 1\n{QUICK}")).unwrap().order(2));
}

#[test]
fn it_reads_the_same_as_a_bundle_stores_it_and_as_windows_saves_it() {
    let experiment = parse(QUICK).unwrap();
    assert_eq!(parse(&toml::to_string(&experiment).unwrap()).unwrap(), experiment);
    assert_eq!(parse(&format!("\u{feff}{}", QUICK.replace('\n', "\r\n"))).unwrap(), experiment);
}

#[test]
fn each_mistake_is_shown_at_its_line_with_a_fix() {
    for (right, wrong, line, hint) in [
        ("\"sort\"", "\"srot\"", 2, "add a [jars.NAME] table"),
        ("\"emr\"", "\"EMR\"", 3, "did you mean `emr`?"),
        ("workers = 4", "workers = []", 5, "at least one value"),
        ("workers = 4", "workers = [4, 4]", 5, "raise `repeats`"),
        ("workers = 4", "workers = [0]", 5, "at least 1"),
        ("repeats = 5", "repeat = 5", 6, "did you mean `repeats`?"),
        ("repeats = 5", "repeats = 4000000000", 6, "the limit is"),
        ("256MiB", "256M", 9, "ambiguous"),
        ("name = \"quick\"", "format = 2", 1, "upgrade morpho-orch"),
    ] {
        let complaint = parse(&QUICK.replace(right, wrong)).unwrap_err();
        assert!(
            complaint.contains(&format!("e.toml:{line}:")) && complaint.contains(hint),
            "{complaint}"
        );
    }
}

#[test]
fn each_variant_is_run_on_top_of_the_swept_settings() {
    let variants = "[[variants]]\n[[variants]]\na.b = 1\nmapreduce.task.io.sort.mb = 8\n";
    let cases = parse(&format!("{QUICK}{variants}")).unwrap().cases();
    let settings = BTreeSet::from_iter(
        cases.iter().map(|it| Vec::from_iter(it.setup.settings.values().cloned()).join(" ")),
    );
    assert_eq!(
        (cases.len(), Vec::from_iter(settings)),
        (18, ["1 true 8", "true 32", "true 64"].map(String::from).into())
    );
    assert!(parse(&format!("{QUICK}{variants}[[variants]]")).unwrap_err().contains("comes twice"));
}
