//! The sections on time, speed-up, locality and traffic.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    analysis::{Analysis, Entry},
    answer::{conditions, main_baseline},
    page::{Figure, Section, Table, or_dash},
};
use crate::{
    chart::{
        COLOURS, Heading,
        bars::{self, Bar, Group},
        plot::{self, Kind, Point, Series},
    },
    counters::contention::Traffic,
    experiment::schedule::{Case, Setup},
    plan::Mode,
    stats::{self, SpeedUp},
    table::row,
};

pub const PHASES: [(&str, &str); 5] = [
    ("up", "#b5b5b5"),
    ("load", COLOURS[1]),
    ("job", COLOURS[0]),
    ("store", COLOURS[2]),
    ("down", "#6b6b6b"),
];

pub fn sections(analysis: &Analysis) -> Vec<Section> {
    let all = [phases(analysis), speed_up(analysis), locality(analysis), traffic(analysis)];
    all.into_iter()
        .filter(|section| !section.figures.is_empty() || !section.tables.is_empty())
        .collect()
}

/// Names what `cases` have in common.
pub fn heading<'a>(
    analysis: &Analysis,
    title: String,
    cases: impl IntoIterator<Item = &'a Case>,
) -> Heading {
    let common = Setup::common(cases.into_iter().map(|case| &case.setup)).join(", ");
    let common = if common.is_empty() { common } else { format!("{common}. ") };
    Heading { title, conditions: common + &conditions(&analysis.allocations) }
}

fn by_workload(analysis: &Analysis) -> BTreeMap<&String, Vec<&Case>> {
    analysis.cases().into_group_map_by(|case| &case.setup.workload).into_iter().collect()
}

/// For each workload, the mean of each of a trial's `parts`, stacked.
pub fn stacked<const N: usize>(
    analysis: &Analysis,
    [name, title, axis]: [&str; 3],
    legend: &[(&str, &str)],
    parts: impl Fn(&Entry) -> Option<[f64; N]>,
) -> Vec<Figure> {
    let bar = |case: &&Case| {
        let trials: Vec<_> = analysis.valid(case).filter_map(&parts).collect();
        let (least, most) =
            trials.iter().map(|it| it.iter().sum::<f64>()).minmax().into_option()?;
        let parts = (0..N).filter_map(|at| stats::mean(trials.iter().map(|it| it[at]))).collect();
        Some(Bar { name: case.arm.to_string(), parts, range: [least, most] })
    };
    let figure = |(workload, cases): (&String, Vec<&Case>)| {
        let setups: Vec<_> = cases.chunk_by(|a, b| a.setup == b.setup).collect();
        let labels = Setup::labels(setups.iter().map(|arms| &arms[0].setup));
        let groups = setups
            .iter()
            .zip(labels)
            .map(|(arms, name)| Group { name, bars: arms.iter().filter_map(bar).collect() });
        let groups: Vec<_> = groups.filter(|group| !group.bars.is_empty()).collect();
        let svg = bars::draw(
            &heading(analysis, format!("{title}: {workload}"), cases.iter().copied()),
            legend,
            &groups,
            axis,
        );
        (!groups.is_empty()).then(|| Figure { name: format!("{name}-{workload}"), svg })
    };
    by_workload(analysis).into_iter().filter_map(figure).collect()
}

fn phases(analysis: &Analysis) -> Section {
    let parts = |entry: &Entry| {
        Some(entry.result()?.phases.in_order().map(|(_, seconds)| seconds.unwrap_or(0.0)))
    };
    Section {
        heading: "Where the time goes",
        text: vec![
            "Bars are means of valid trials, and whiskers span the fastest and the slowest. A run lasts from an empty \
             testbed until its output has all its replicas and its guests are gone. CPU time is that of all guests and \
             of the hosts' HDFS daemons."
                .into(),
        ],
        figures: stacked(analysis, ["phases", "Time in each phase", "seconds"], &PHASES, parts),
        tables: vec![times(analysis)],
        ..Section::default()
    }
}

pub fn times(analysis: &Analysis) -> Table {
    let seconds = |value: Option<f64>| or_dash(value.map(|it| format!("{it:.1}")));
    let line = |case: &Case| {
        let all = analysis.trials_of(case);
        row![
            analysis.label(&case.setup),
            case.arm,
            format!("{} of {}", analysis.valid(case).count(), all.clone().count()),
            seconds(analysis.mean(case, |it| Some(it.result()?.total_seconds))),
            seconds(stats::mean(all.filter_map(|it| Some(it.result()?.total_seconds)))),
            seconds(analysis.mean(case, |it| Some(it.result()?.phases.job))),
            seconds(analysis.mean(case, |it| it.contention.as_ref().ok()?.cpu_seconds)),
            or_dash(analysis.mean(case, host_local).map(|it| format!("{it:.1}%"))),
        ]
    };
    let heading = row![
        "set-up",
        "arm",
        "valid",
        "total, s",
        "with invalid",
        "job alone, s",
        "CPU, s",
        "host-local"
    ];
    [heading].into_iter().chain(analysis.cases().map(line)).collect()
}

fn host_local(entry: &Entry) -> Option<f64> {
    Some(entry.result()?.input_bytes?.shares()?.host_local * 100.0)
}

pub fn ratio(speed_up: Option<SpeedUp>) -> String {
    or_dash(speed_up.map(|it| match it.interval {
        Some([low, high]) => format!("{:.2} ({low:.2}–{high:.2})", it.ratio),
        None => format!("{:.2}", it.ratio),
    }))
}

pub fn comparisons(analysis: &Analysis) -> Table {
    let lines = analysis.comparisons.iter().map(|it| {
        let never = (it.baseline.mode == Mode::Emr && it.total.is_some()).then(|| "never".into());
        row![
            analysis.label(&it.setup),
            format!("{} against {}", it.subject, it.baseline),
            ratio(it.total),
            or_dash(it.total.map(|it| it.verdict)),
            ratio(it.total_with_invalid),
            ratio(it.job),
            or_dash(it.break_even_jobs.map(|jobs| format!("{jobs} jobs")).or(never)),
        ]
    });
    [row![
        "set-up",
        "arms",
        "times as fast",
        "verdict",
        "with invalid",
        "job alone",
        "emr breaks even"
    ]]
    .into_iter()
    .chain(lines)
    .collect()
}

fn speed_up(analysis: &Analysis) -> Section {
    let Some(baseline) = main_baseline(analysis) else { return Section::default() };
    let figure = |(workload, cases): (&String, Vec<&Case>)| {
        let compared = analysis
            .comparisons
            .iter()
            .filter(|it| it.setup.workload == *workload && it.baseline == baseline);
        let lines = BTreeMap::from_iter(
            compared.into_group_map_by(|it| (Setup { workers: 0, ..it.setup.clone() }, it.subject)),
        );
        let labels = Setup::differences(lines.keys().map(|(setup, _)| setup));
        let series = lines.iter().zip(labels).map(|(((_, subject), compared), label)| Series {
            name: [subject.to_string()].into_iter().chain(label).join(", "),
            points: compared
                .iter()
                .filter_map(|it| {
                    Some(Point {
                        at: [it.setup.workers.into(), it.total?.ratio],
                        interval: it.total?.interval,
                    })
                })
                .collect(),
            cloud: Vec::new(),
        });
        let series: Vec<_> = series.filter(|it| !it.points.is_empty()).collect();
        let heading = heading(analysis, format!("Speed-up over {baseline}: {workload}"), cases);
        let svg = plot::draw(
            &heading,
            Kind::Ratio,
            &series,
            ["workers", "times as fast, start to finish"],
        );
        (!series.is_empty()).then(|| Figure { name: format!("speed-up-{workload}"), svg })
    };
    Section {
        heading: "Speed-up",
        text: vec![
            "A ratio is the baseline's time over the other arm's, as the geometric mean of repeats in which both were \
             valid. Brackets and whiskers give its 95% interval, by a paired t-test on logarithms; that takes three \
             repeats. Each interval stands alone, so of twenty comparisons between equal arms about one shows a difference."
                .into(),
            "emr breaks even when that many jobs share one cluster and one copy of the input. It never does where its \
             job and its copy out together are no quicker. That figure comes from the means and has no interval."
                .into(),
        ],
        figures: by_workload(analysis).into_iter().filter_map(figure).collect(),
        tables: vec![comparisons(analysis)],
        ..Section::default()
    }
}

fn locality(analysis: &Analysis) -> Section {
    let point = |entry: &Entry| Some([entry.predicted?.host_local * 100.0, host_local(entry)?]);
    let arms = BTreeMap::from_iter(analysis.cases().into_group_map_by(|case| case.arm));
    let series = arms.iter().map(|(arm, cases)| {
        let mean = |case: &&Case| {
            Some([
                analysis.mean(case, |it| Some(point(it)?[0]))?,
                analysis.mean(case, |it| Some(point(it)?[1]))?,
            ])
        };
        Series {
            name: arm.to_string(),
            points: cases.iter().filter_map(mean).map(|at| Point { at, interval: None }).collect(),
            cloud: cases.iter().flat_map(|case| analysis.valid(case)).filter_map(point).collect(),
        }
    });
    let series: Vec<_> = series.filter(|it| !it.points.is_empty()).collect();
    let heading = heading(analysis, "Input read on the reader's own host".into(), analysis.cases());
    let svg =
        plot::draw(&heading, Kind::Agreement(100.0), &series, ["predicted, %", "measured, %"]);
    Section {
        heading: "Locality",
        text: vec![
            "Measured from the DataNodes' own record of each transfer. A mark is a set-up's mean, and a dot one trial. \
             In emr mode these are reads from the guests' own HDFS, after the copy in."
                .into(),
        ],
        figures: Vec::from_iter((!series.is_empty()).then(|| Figure { name: "locality".into(), svg })),
        ..Section::default()
    }
}

pub fn traffic_legend() -> Vec<(&'static str, &'static str)> {
    let colours = [COLOURS[0], COLOURS[3], COLOURS[2], COLOURS[1], "#b5b5b5"];
    Traffic::NAMES.into_iter().zip(colours).collect()
}

/// The size and name of a unit that suits amounts up to `most`.
pub fn traffic_unit(most: f64) -> (f64, &'static str) {
    if most < 3e9 { (1e6, "MB") } else { (1e9, "GB") }
}

fn traffic(analysis: &Analysis) -> Section {
    let bytes = |entry: &Entry| Some(entry.contention.as_ref().ok()?.cross_rack_bytes?.parts());
    let most =
        analysis.entries.iter().filter_map(bytes).map(|it| it.iter().sum()).fold(0.0, f64::max);
    let (unit, axis) = traffic_unit(most);
    let legend = traffic_legend();
    let figures =
        stacked(analysis, ["cross-rack", "Bytes sent across racks", axis], &legend, |it| {
            Some(bytes(it)?.map(|it| it / unit))
        });
    let text = match figures.is_empty() {
        true => {
            "Not measured: counting it takes root or passwordless sudo, and nftables, on every host."
        }
        false => {
            "Counted on the hosts as IP bytes, and told apart by port and phase. Output includes its replication, copying \
                  is all of HDFS's traffic during emr's two copies, and the rest is mostly acknowledgements and control."
        }
    };
    Section {
        heading: "Traffic across racks",
        text: vec![text.into()],
        figures,
        tables: vec![Vec::new()],
        ..Section::default()
    }
}
