//! From a trial's samples and tasks: who used each disk, who waited, and what crossed racks.

use morpho_testbed::Testbed;
use serde::Serialize;

use super::{
    Metric::{self, *},
    Samples, Span, Subject, Track, track,
};
use crate::{
    hadoop::history::History,
    plan::{Guest, GuestRole, Plan},
    trial::{Phase, Timeline},
};

/// Samples are a second apart.
const LONGEST_GAP_SECONDS: f64 = 5.0;

#[derive(Clone, Debug, Serialize)]
pub struct Contention {
    pub disks: Vec<Disk>,
    pub guests: Vec<GuestUse>,
    /// Absent unless every host could count what it sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cross_rack_bytes: Option<Traffic>,
    /// Of all guests and all HDFS daemons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_seconds: Option<f64>,
    /// The most of one core that a host's sampler took.
    pub sampler_cpu_share: f64,
}

/// From the last guest's registering until the output is stored, like `GuestUse`'s disk figures.
#[derive(Clone, Debug, Serialize)]
pub struct Disk {
    pub host: String,
    pub guests: usize,
    #[serde(flatten)]
    pub own: Use,
    pub busy_share: f64,
    pub queue_depth: f64,
    pub hdfs_bytes: Option<f64>,
    pub hdfs_cpu_seconds: Option<f64>,
    pub guest_bytes: Option<f64>,
    pub pressure: Option<Pressure>,
    /// Whether `pressure` is that of one machine under all hosts, and so not this host's.
    pub pressure_is_shared: bool,
}

/// The shares of the time for which some task waited for each.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pressure {
    pub io: f64,
    pub cpu: f64,
    pub memory: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Use {
    /// Read and written.
    pub bytes: f64,
    pub latency_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct GuestUse {
    pub label: String,
    pub host: String,
    /// The workers on its host, itself included. Zero for the master.
    pub workers_on_disk: usize,
    pub disk: Option<Use>,
    pub cpu_seconds: Option<f64>,
    pub steal_seconds: Option<f64>,
    pub maps: Option<Maps>,
}

/// How a guest fared while it ran the job's maps.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Maps {
    /// The input that they read, over the time that they ran.
    pub bytes_per_second: f64,
    pub disk_busy_share: f64,
    /// Of the CPU time that the guest was allowed.
    pub cpu_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Traffic {
    pub input: f64,
    pub shuffle: f64,
    pub output: f64,
    pub copying: f64,
    pub other: f64,
}

impl Traffic {
    pub const NAMES: [&str; 5] = ["input", "shuffle", "output", "copying", "other"];

    pub fn parts(self) -> [f64; 5] {
        [self.input, self.shuffle, self.output, self.copying, self.other]
    }
}

/// All that is known of one trial.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub testbed: &'a Testbed,
    pub plan: &'a Plan,
    pub timeline: &'a Timeline,
    pub history: &'a History,
    pub samples: &'a Samples,
    /// Whether every host could count what it sent.
    pub counted_traffic: bool,
}

impl Evidence<'_> {
    /// Says where the samples have a gap, if they do.
    pub fn contention(&self) -> Result<Contention, String> {
        let span = self.timeline.sampled;
        for host in &self.testbed.hosts {
            let times = self.on(&host.name, &Subject::Machine).map_or(&[][..], |it| &it.times);
            let inside = times.iter().copied().filter(|it| (span.from..=span.to).contains(it));
            let times: Vec<_> = [span.from].into_iter().chain(inside).chain([span.to]).collect();
            let gap = times.windows(2).map(|it| it[1] - it[0]).fold(0.0, f64::max);
            if gap > LONGEST_GAP_SECONDS || times.len() == 2 {
                return Err(format!("{} has no samples for {gap:.0} s", host.name));
            }
        }
        let guests: Vec<_> = self.plan.vms.iter().map(|guest| self.guest(guest)).collect();
        let disks: Vec<_> =
            self.testbed.hosts.iter().filter_map(|it| self.disk(&it.name, &guests)).collect();
        let hdfs = self.samples.values().filter_map(|it| {
            track(it, &Subject::Hdfs)?.growth(CpuMicroseconds, Span { from: 0.0, ..span })
        });
        let sampler = |tracks: &Vec<Track>| {
            Some(
                track(tracks, &Subject::Sampler)?.growth(CpuMicroseconds, span)?
                    / 1e6
                    / span.seconds(),
            )
        };
        Ok(Contention {
            cpu_seconds: guests
                .iter()
                .map(|it| it.cpu_seconds)
                .sum::<Option<f64>>()
                .map(|it| it + hdfs.sum::<f64>() / 1e6),
            cross_rack_bytes: self.counted_traffic.then(|| self.cross_rack()),
            sampler_cpu_share: self.samples.values().filter_map(sampler).fold(0.0, f64::max),
            disks,
            guests,
        })
    }

    pub fn on(&self, host: &str, subject: &Subject) -> Option<&Track> {
        track(self.samples.get(host)?, subject)
    }

    fn disk(&self, host: &str, guests: &[GuestUse]) -> Option<Disk> {
        let (span, disk, hdfs) =
            (self.timeline.sampled, self.on(host, &Subject::Disk)?, self.on(host, &Subject::Hdfs));
        let share = |track: &Track, metric, per_second: f64| {
            Some(track.growth(metric, span)? / per_second / span.seconds())
        };
        let pressure = |metric| share(self.on(host, &Subject::Machine)?, metric, 1e6);
        let pressure = || {
            Some(Pressure {
                io: pressure(IoPressureMicroseconds)?,
                cpu: pressure(CpuPressureMicroseconds)?,
                memory: pressure(MemoryPressureMicroseconds)?,
            })
        };
        let guests = || guests.iter().filter(|it| it.host == host);
        Some(Disk {
            host: host.into(),
            guests: guests().count(),
            own: disk_use(disk, span)?,
            busy_share: share(disk, BusyMilliseconds, 1e3)?.min(1.0),
            queue_depth: share(disk, RequestMilliseconds, 1e3)?,
            hdfs_bytes: hdfs.and_then(|it| disk_use(it, span)).map(|it| it.bytes),
            hdfs_cpu_seconds: hdfs
                .and_then(|it| it.growth(CpuMicroseconds, span))
                .map(|it| it / 1e6),
            guest_bytes: guests().try_fold(0.0, |sum, it| Some(sum + it.disk?.bytes)),
            pressure: pressure(),
            pressure_is_shared: self.plan.emulated,
        })
    }

    fn guest(&self, guest: &Guest) -> GuestUse {
        let (span, label) = (self.timeline.sampled, || guest.label.clone());
        let (outside, inside) = (
            self.on(&guest.host, &Subject::Guest(label())),
            self.on(&guest.host, &Subject::InGuest(label())),
        );
        let is_worker = |guest: &&Guest| guest.role == GuestRole::Worker;
        GuestUse {
            label: label(),
            host: guest.host.clone(),
            workers_on_disk: if is_worker(&guest) {
                self.plan.guests_on(&guest.host).filter(is_worker).count()
            } else {
                0
            },
            disk: inside.or(outside).and_then(|it| disk_use(it, span)),
            // From its boot on.
            cpu_seconds: outside.and_then(|it| it.at(CpuMicroseconds, span.to)).map(|it| it / 1e6),
            steal_seconds: (inside
                .filter(|_| self.plan.hypervisor == morpho_testbed::Hypervisor::Kvm))
            .and_then(|it| it.growth(StealMicroseconds, span))
            .map(|it| it / 1e6),
            maps: self.maps(guest, outside),
        }
    }

    fn maps(&self, guest: &Guest, outside: Option<&Track>) -> Option<Maps> {
        let (hostname, start) = (guest.hostname(), self.timeline.start);
        let (maps, _) = self.history.first_job();
        let maps = maps.iter().filter(|it| it.guest == hostname);
        let spans: Vec<_> =
            maps.clone().map(|it| Span { from: it.start - start, to: it.end - start }).collect();
        let seconds =
            Some(spans.iter().map(|it| it.seconds()).sum::<f64>()).filter(|it| *it > 0.0)?;
        let rate = |track: &Track, metric| {
            Some(spans.iter().map(|it| track.growth(metric, *it)).sum::<Option<f64>>()? / seconds)
        };
        let allowed = f64::from(guest.vcpus) * guest.vcpu_quota.unwrap_or(1.0);
        Some(Maps {
            bytes_per_second: maps.map(|it| it.hdfs_bytes_read as f64).sum::<f64>() / seconds,
            disk_busy_share: (rate(self.on(&guest.host, &Subject::Disk)?, BusyMilliseconds)? / 1e3)
                .min(1.0),
            cpu_share: outside
                .and_then(|it| rate(it, CpuMicroseconds))
                .map(|it| it / 1e6 / allowed),
        })
    }

    /// Ports tell shuffle from HDFS's reads and writes, and phases tell those from `emr`'s copies.
    fn cross_rack(&self) -> Traffic {
        let rack = |name: &str| self.testbed.host(name).map(|it| &it.rack);
        let crossing = self.samples.iter().flat_map(|(from, tracks)| {
            tracks.iter().filter(
                move |it| matches!(&it.subject, Subject::SentTo(to) if rack(to) != rack(from)),
            )
        });
        let (crossing, all): (Vec<_>, _) =
            (crossing.collect(), Span { from: 0.0, ..self.timeline.sampled });
        let sent = |metric: Metric, span| {
            crossing.iter().filter_map(|it| it.growth(metric, span)).sum::<f64>()
        };
        let copies = self.timeline.phases.iter().filter(|(phase, _)| {
            self.plan.mode == crate::plan::Mode::Emr && [Phase::Load, Phase::Store].contains(phase)
        });
        let [read, written] = [HdfsReadBytes, HdfsWriteBytes]
            .map(|it| copies.clone().map(|(_, span)| sent(it, *span)).sum::<f64>());
        Traffic {
            input: sent(HdfsReadBytes, all) - read,
            shuffle: sent(ShuffleBytes, all),
            output: sent(HdfsWriteBytes, all) - written,
            copying: read + written,
            other: sent(OtherBytes, all),
        }
    }
}

fn disk_use(track: &Track, span: Span) -> Option<Use> {
    let growth = |metric| track.growth(metric, span);
    let latency =
        || Some(growth(RequestMilliseconds)? / 1e3 / growth(Requests).filter(|it| *it > 0.0)?);
    Some(Use { bytes: growth(ReadBytes)? + growth(WrittenBytes)?, latency_seconds: latency() })
}
