//! Reads what `measure/sampler.bash` prints: kernel files as they are, each on one line.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use morpho_testbed::Testbed;
use serde_json::Value;

use super::{
    Metric::{self, *},
    Subject, Track,
};

const SECTOR: u64 = 512;
/// On x86, `/proc` counts CPU time in hundredths of a second.
const TICK_MICROSECONDS: u64 = 10_000;
/// The sampler's nftables sets.
const TRAFFIC: [(&str, Metric); 4] = [
    ("shuffle", ShuffleBytes),
    ("read", HdfsReadBytes),
    ("write", HdfsWriteBytes),
    ("other", OtherBytes),
];

type Values = BTreeMap<Metric, u64>;

pub struct Reader {
    testbed: Arc<Testbed>,
    tracks: BTreeMap<Subject, Track>,
    sample: BTreeMap<Subject, Values>,
    /// On the controller's clock, unlike `tracks`.
    sent: BTreeMap<Subject, Track>,
    last_listing: Option<f64>,
    /// The least by which a sample arrived after it was taken: the clocks' offset and one trip.
    lag: f64,
}

impl Reader {
    pub fn new(testbed: Arc<Testbed>) -> Self {
        Self {
            testbed,
            tracks: BTreeMap::new(),
            sample: BTreeMap::new(),
            sent: BTreeMap::new(),
            last_listing: None,
            lag: f64::MAX,
        }
    }

    /// `now` is the controller's time. A line that makes no sense adds nothing.
    pub fn line(&mut self, line: &str, now: f64) {
        if line.starts_with('{') {
            return self.traffic(line, now);
        }
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["end", time] => time.parse().into_iter().for_each(|time| self.end_sample(time, now)),
            [kind, subject, text] => {
                let Some((subject, values)) = self::subject(subject).zip(values(kind, text)) else {
                    return;
                };
                let sums = self.sample.entry(subject).or_default();
                values.into_iter().for_each(|(metric, value)| add(sums, metric, value));
            }
            _ => {}
        }
    }

    /// nft's answers come apart from the samples and have no time, so they get that of their arrival.
    fn traffic(&mut self, json: &str, now: f64) {
        let (listing, mut sent) =
            (serde_json::from_str::<Value>(json).unwrap_or_default(), BTreeMap::new());
        for set in listing["nftables"].as_array().into_iter().flatten().map(|it| &it["set"]) {
            let Some((_, metric)) = TRAFFIC.iter().find(|(name, _)| set["name"] == *name) else {
                continue;
            };
            for element in set["elem"].as_array().into_iter().flatten().map(|it| &it["elem"]) {
                let address = element["val"].as_str().and_then(|it| it.parse::<Ipv4Addr>().ok());
                let Some(host) = address.and_then(|it| self.testbed.host_at(it)) else { continue };
                let zeros = || TRAFFIC.iter().map(|(_, metric)| (*metric, 0)).collect();
                let sums: &mut Values =
                    sent.entry(Subject::SentTo(host.name.clone())).or_insert_with(zeros);
                add(sums, *metric, element["counter"]["bytes"].as_u64().unwrap_or(0));
            }
        }
        for (subject, values) in sent {
            let track = self.sent.entry(subject.clone()).or_insert_with(|| {
                // A host is listed from the first packet to it, and had got nothing before.
                let counters = values.keys().map(|metric| (*metric, vec![0])).collect();
                Track { subject, times: vec![self.last_listing.unwrap_or(now - 1.0)], counters }
            });
            // Most pairs of hosts are silent for most of the time, and two points say as much.
            if track.counters.iter().all(|(metric, old)| old.ends_with(&[values[metric]; 2])) {
                track.times.pop();
                track.times.push(now);
            } else {
                append(track, now, &values);
            }
        }
        self.last_listing = Some(now);
    }

    pub fn counts_traffic(&self) -> bool {
        self.last_listing.is_some()
    }

    fn end_sample(&mut self, time: f64, now: f64) {
        self.lag = self.lag.min(now - time);
        for (subject, values) in std::mem::take(&mut self.sample) {
            let counters = || values.keys().map(|metric| (*metric, Vec::new())).collect();
            let new =
                || Track { subject: subject.clone(), times: Vec::new(), counters: counters() };
            append(self.tracks.entry(subject.clone()).or_insert_with(new), time, &values);
        }
    }

    /// `start` is the trial's, on the controller's clock.
    pub fn finish(self, start: f64) -> Vec<Track> {
        let shift = |mut track: Track, by: f64| {
            track
                .times
                .iter_mut()
                .for_each(|time| *time = ((*time + by - start) * 1000.0).round() / 1000.0);
            track
        };
        let sampled = self.tracks.into_values().map(|track| shift(track, self.lag));
        sampled.chain(self.sent.into_values().map(|track| shift(track, 0.0))).collect()
    }
}

fn add(sums: &mut Values, metric: Metric, value: u64) {
    let sum = sums.entry(metric).or_default();
    *sum = sum.saturating_add(value);
}

fn append(track: &mut Track, time: f64, values: &Values) {
    track.times.push(time);
    for (metric, old) in &mut track.counters {
        // A process that has ended keeps what it had counted.
        old.push(values.get(metric).max(old.last()).copied().unwrap_or(0));
    }
}

fn subject(word: &str) -> Option<Subject> {
    Some(match word.split_once(':').unwrap_or((word, "")) {
        ("disk", _) => Subject::Disk,
        ("machine", _) => Subject::Machine,
        ("hdfs", _) => Subject::Hdfs,
        ("sampler", _) => Subject::Sampler,
        ("guest", label) => Subject::Guest(label.into()),
        ("in", label) => Subject::InGuest(label.into()),
        _ => return None,
    })
}

/// The fields are those of the kernel's `Documentation/block/stat.rst` and of proc(5).
fn values(kind: &str, text: &str) -> Option<Vec<(Metric, u64)>> {
    // A process's name may hold spaces.
    let text = if kind == "process" { text.rsplit_once(')')?.1 } else { text };
    let words: Vec<_> = text.split([' ', '=']).filter(|word| !word.is_empty()).collect();
    let field = |at: usize| words.get(at)?.parse::<u64>().ok();
    let after = |name| field(words.iter().position(|word| *word == name)? + 1);
    let sum = |fields: &[usize], unit: u64| {
        fields.iter().try_fold(0, |sum, at| field(*at)?.checked_add(sum))?.checked_mul(unit)
    };
    Some(match kind {
        "block" => vec![
            (ReadBytes, sum(&[2], SECTOR)?),
            (WrittenBytes, sum(&[6], SECTOR)?),
            (Requests, sum(&[0, 4], 1)?),
            (RequestMilliseconds, sum(&[3, 7], 1)?),
            (BusyMilliseconds, field(9)?),
        ],
        "process" => vec![(CpuMicroseconds, sum(&[11, 12], TICK_MICROSECONDS)?)],
        "process-io" => vec![
            (ReadBytes, after("read_bytes:")?),
            (WrittenBytes, after("write_bytes:")?.saturating_sub(after("cancelled_write_bytes:")?)),
        ],
        "cpus" => vec![
            (CpuMicroseconds, sum(&[1, 2, 3, 6, 7], TICK_MICROSECONDS)?),
            (StealMicroseconds, sum(&[8], TICK_MICROSECONDS)?),
        ],
        "cgroup" => {
            vec![(CpuMicroseconds, after("usage_usec").or_else(|| Some(field(0)? / 1000))?)]
        }
        "pressure-io" => vec![(IoPressureMicroseconds, after("total")?)],
        "pressure-cpu" => vec![(CpuPressureMicroseconds, after("total")?)],
        "pressure-memory" => vec![(MemoryPressureMicroseconds, after("total")?)],
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        counters::{Span, track},
        samples,
    };

    #[test]
    fn counters_are_summed_by_subject_and_put_on_the_controllers_clock() {
        let mut reader = Reader::new(Arc::new(samples::demo()));
        for (second, shuffled) in [(0, 0), (1, 500), (2, 500), (3, 500), (4, 900)] {
            let element = |to| {
                format!(r#"{{"elem": {{"val": "{to}", "counter": {{"bytes": {shuffled}}}}}}}"#)
            };
            let elements = if second == 0 {
                String::new()
            } else {
                ["10.77.21.1", "10.77.21.17"].map(element).join(",")
            };
            let process =
                format!("process hdfs 7 (a b) c) S 1 1 1 0 -1 0 0 0 0 0 {second} {second} 0 0");
            let lines = [
                format!("block disk {second} 0 {} 5 0 0 0 0 0 {} 0", second * 8, second * 500),
                process.clone(),
                process,
                "pressure-io machine some avg10=0.00 total=12 full avg10=0.00 total=3".into(),
                format!(
                    r#"{{"nftables": [{{"set": {{"name": "shuffle", "elem": [{elements}]}}}}]}}"#
                ),
                "Welcome to this host".into(),
                format!("end {}", 5000 + second),
            ];
            // The host's clock is far ahead, and one sample arrives late.
            lines.iter().for_each(|line| {
                reader.line(
                    line,
                    f64::from(101 + second + i32::from(second == 2 && line.starts_with("end"))),
                )
            });
        }
        let (tracks, span) = (reader.finish(100.0), Span { from: 1.5, to: 3.5 });
        let growth =
            |subject, metric| track(&tracks, &subject).unwrap().growth(metric, span).unwrap();
        assert_eq!(growth(Subject::Disk, ReadBytes), 8192.0);
        assert_eq!(growth(Subject::Hdfs, CpuMicroseconds), 80_000.0);
        assert_eq!(
            track(&tracks, &Subject::Machine).unwrap().at(IoPressureMicroseconds, 9.0),
            Some(12.0)
        );
        let sent = track(&tracks, &Subject::SentTo("a3".into())).unwrap();
        assert_eq!(
            (&sent.times[..], &sent.counters[&ShuffleBytes][..]),
            (&[1.0, 2.0, 4.0, 5.0][..], &[0, 1000, 1000, 1800][..])
        );
    }
}
