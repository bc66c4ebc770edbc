//! The planner: a function of the testbed, the observed hosts, the block map and a seed.

use std::cmp::Reverse;

use anyhow::Result;
use clap::ValueEnum;
use morpho_testbed::{Bytes, Host, Hypervisor, Role, Testbed};

use super::{
    FORMAT, Guest, GuestRole, Mode, Plan, Policy, Request,
    explain::{Alternative, PassedOver, Reason},
    observed::Observed,
    rotation::Rotation,
    site::Site,
    sizing::{self, Size},
};
use crate::{
    blocks::BlockMap,
    distance::ByDistance,
    error::{BadInput, refuse},
    placement::{
        HostIndex, Layout, Locality, Paper, Placer, Problem, RoundRobin,
        predict::{Prediction, predict},
    },
};

/// Flows count the input's bytes once for each worker, and a few such sums must fit 64 bits.
const MOST_BYTES_TIMES_WORKERS: u64 = 1 << 61;

pub fn plan(
    testbed: &Testbed,
    observed: &Observed,
    input: Option<&BlockMap>,
    request: &Request,
) -> Result<Plan> {
    let vm_type = testbed.vm_type(&request.vm_type).map_err(BadInput)?;
    sizing::check_holds_tasks(&request.vm_type, &vm_type)?;
    if testbed.hypervisor == Hypervisor::Lxc
        && (vm_type.disk_rate.is_some() || vm_type.disk_iops.is_some())
    {
        refuse!(
            "VM type `{}` limits its disk, which lxc cannot do; use kvm or qemu",
            request.vm_type
        );
    }
    if request.rotate && request.mode != Mode::Morpho {
        refuse!(
            "--rotate moves workers to the data, which only morpho mode knows of; drop it or --mode"
        );
    }
    let layout = Layout::new(testbed, input);
    let mut notes = input.map(|map| input_notes(map, &layout)).transpose()?.unwrap_or_default();

    let workers = request.workers.unwrap_or_else(|| default_workers(testbed, &layout));
    let scratch = request.scratch.unwrap_or_else(|| {
        sizing::scratch(input.map(|_| layout.size), request.mode, workers, request.reducers)
    });
    let worker = Size { vcpus: vm_type.vcpus, memory: vm_type.memory, scratch };
    let mut site = Site::new(testbed, observed, request);
    let mut vms = vec![site.add_master(sizing::master(workers))?];
    let (room, residents) = (site.room_for(worker, workers)?, site.residents());
    if (layout.size * workers).0 > MOST_BYTES_TIMES_WORKERS {
        refuse!("{} is more input than {workers} workers can be planned for", layout.size);
    }

    let problem = Problem {
        layout: &layout,
        room: &room,
        residents: &residents,
        workers,
        seed: request.seed,
    };
    let place = |policy| place_packed(testbed, policy, problem, request.guests_per_host);
    let hosts = place(request.policy);
    if layout.data_hosts().next().is_none() && request.policy != Policy::RoundRobin {
        notes.push(
            "There is no data to go by, so workers are spread over the storage hosts.".into(),
        );
    }
    // In `emr` mode it does not matter where the input lies now: each worker copies in its share.
    let reads_elsewhere =
        request.mode == Mode::Remote && testbed.with_role(Role::ExternalStorage).next().is_some();
    let reads_in_place = layout.size > Bytes::ZERO && request.mode != Mode::Emr && !reads_elsewhere;
    let mut prediction = reads_in_place.then(|| predict(&layout, &hosts));
    let otherwise = (layout.size > Bytes::ZERO).then(|| match reads_elsewhere {
        true => nearest_external(testbed, &hosts),
        false => ByDistance { host_local: 1.0, ..ByDistance::default() },
    });

    for (&host, number) in hosts.iter().zip(1..) {
        let guest = site.add(host, GuestRole::Worker, worker_label(number), worker);
        let reason =
            prediction.as_ref().map(|prediction| reason(&layout, prediction, &hosts, host));
        vms.push(Guest { reason, ..guest.expect("policies stay within each host's room") });
    }
    site.check_names_are_free(&vms)?;
    site.check_shared_memory(&vms)?;
    notes.extend(quota_note(&vms));

    let may_rotate = request.mode == Mode::Morpho && (request.rotate || request.compare);
    let rotation = prediction.as_ref().filter(|_| may_rotate).and_then(|it| {
        Rotation::of(
            testbed,
            &layout,
            (&hosts, &room),
            it.shares,
            vms[1].slowdown(testbed.hypervisor),
        )
    });
    match (&rotation, &mut prediction) {
        _ if !request.rotate => {}
        (Some(rotation), Some(prediction)) => prediction.raise_host_local(rotation.host_local),
        (None, Some(_)) => notes.push(
            "No worker will rotate, since no other host with room has input that theirs lack."
                .into(),
        ),
        (_, None) => {}
    }

    let compares = request.compare && reads_in_place;
    let idle_holder = |host: &HostIndex| {
        compares && layout.held[*host] > Bytes::ZERO && hosts.binary_search(host).is_err()
    };
    let mut passed_over: Vec<_> = (0..room.len())
        .filter(idle_holder)
        .map(|at| PassedOver {
            host: testbed.hosts[at].name.clone(),
            input_on_host: layout.held[at],
            obstacle: site.obstacle(at, worker),
        })
        .collect();
    passed_over.sort_by_key(|it| Reverse(it.input_on_host));

    let others = Policy::value_variants().iter().filter(|it| **it != request.policy && compares);
    let alternative = |&policy| {
        let Prediction { shares, cost, .. } = predict(&layout, &place(policy));
        Alternative { policy, predicted: shares, cost }
    };
    Ok(Plan {
        format: FORMAT,
        name: request.name.clone(),
        owner: request.owner.clone(),
        mode: request.mode,
        policy: request.policy,
        seed: request.seed,
        tuning: request.tuning,
        hypervisor: testbed.hypervisor,
        emulated: testbed.emulated,
        vm_type: request.vm_type.clone(),
        map_slots: vm_type.map_slots,
        reduce_slots: vm_type.reduce_slots,
        settings: request.settings.clone(),
        vms,
        retiring: Vec::new(),
        retired: 0,
        input: input.map(|it| it.root.clone()),
        rotate: request.rotate,
        rotation,
        predicted: prediction.as_ref().map(|it| it.shares).or(otherwise),
        cost: prediction.map(|it| it.cost),
        alternatives: others.map(alternative).collect(),
        passed_over,
        notes,
    })
}

/// Fails as `plan` would.
pub fn check_fits(
    testbed: &Testbed,
    observed: &Observed,
    input: Option<&BlockMap>,
    request: &Request,
) -> Result<()> {
    // Whether it fits does not depend on the policy, and this one needs no search.
    plan(testbed, observed, input, &Request { policy: Policy::RoundRobin, ..request.clone() })
        .map(drop)
}

pub(super) fn worker_label(number: u32) -> String {
    format!("w{number:02}")
}

/// With `per_host`, the policy places groups of that many workers, one group to a host.
fn place_packed(
    testbed: &Testbed,
    policy: Policy,
    problem: Problem,
    per_host: Option<u32>,
) -> Vec<HostIndex> {
    let Some(per_host) = per_host.map(|it| it.min(problem.workers)) else {
        return place(testbed, policy, problem);
    };
    let room: Vec<_> = problem.room.iter().map(|room| u32::from(*room > 0)).collect();
    let hosts = place(
        testbed,
        policy,
        Problem { room: &room, workers: problem.workers.div_ceil(per_host), ..problem },
    );
    hosts
        .into_iter()
        .flat_map(|host| std::iter::repeat_n(host, per_host as usize))
        .take(problem.workers as usize)
        .collect()
}

/// As if each external DataNode had all of the input, since its layout there is HDFS's own.
fn nearest_external(testbed: &Testbed, hosts: &[HostIndex]) -> ByDistance<f64> {
    let (mut shares, stores) = (ByDistance::default(), testbed.with_role(Role::ExternalStorage));
    for host in hosts.iter().map(|at| &testbed.hosts[*at]) {
        let share = match stores.clone().any(|store| store.rack == host.rack) {
            true if host.has(Role::ExternalStorage) => &mut shares.host_local,
            true => &mut shares.rack_local,
            false => &mut shares.cross_rack,
        };
        *share += 1.0 / hosts.len() as f64;
    }
    shares
}

/// A host for each worker, in the order of the file.
pub(super) fn place(testbed: &Testbed, policy: Policy, problem: Problem) -> Vec<HostIndex> {
    let mut hosts = match (policy, problem.layout.data_hosts().next()) {
        (Policy::RoundRobin, _) => RoundRobin.place(problem),
        (Policy::Locality, Some(_)) => Locality.place(problem),
        (Policy::Paper, Some(_)) => Paper.place(problem),
        (_, None) => spread_over_storage(testbed, problem),
    };
    hosts.sort_unstable();
    hosts
}

fn spread_over_storage(testbed: &Testbed, problem: Problem) -> Vec<HostIndex> {
    let mut hosts = Vec::new();
    for storage in [true, false] {
        let of_this_kind = |(host, room): (&Host, &u32)| {
            if host.has(Role::Storage) == storage { *room } else { 0 }
        };
        let room: Vec<_> = testbed.hosts.iter().zip(problem.room).map(of_this_kind).collect();
        let workers = (problem.workers - hosts.len() as u32).min(room.iter().sum());
        hosts.extend(RoundRobin.place(Problem { room: &room, workers, ..problem }));
    }
    hosts
}

fn reason(
    layout: &Layout,
    prediction: &Prediction,
    hosts: &[HostIndex],
    host: HostIndex,
) -> Reason {
    let sharing = hosts.partition_point(|it| *it <= host) - hosts.partition_point(|it| *it < host);
    Reason {
        nearness: layout.nearness[host],
        input_on_host: layout.held[host],
        reads_on_host: prediction.read_on_host[host] / sharing as u32,
    }
}

/// What the user should know about the input. Refuses one that lies on none of the hosts.
fn input_notes(map: &BlockMap, layout: &Layout) -> Result<Vec<String>> {
    let mut notes = map.doubts.clone();
    if !layout.strangers.is_empty() {
        let strangers =
            layout.strangers.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        if layout.data_hosts().next().is_none() {
            refuse!(
                "no host has the address of any of the input's DataNodes; set each host's `address` \
                 to its DataNode's. They are: {strangers}"
            );
        }
        notes.push(format!(
            "The DataNodes at {strangers} match no host, so their replicas count as remote."
        ));
    }
    let striped: Bytes = map.files.iter().filter(|file| file.striped).map(|file| file.size()).sum();
    if striped > Bytes::ZERO {
        notes.push(format!("{striped} of the input is erasure-coded, and local to no host."));
    }
    if let Some(file) = map.files.iter().find(|file| file.open) {
        notes.push(format!(
            "{} is still being written. Only finished blocks are counted.",
            file.path
        ));
    }
    notes.extend(
        map.check_readable().err().map(|error| format!("No job will start, because {error}")),
    );
    Ok(notes)
}

fn default_workers(testbed: &Testbed, layout: &Layout) -> u32 {
    match layout.data_hosts().count() {
        0 => testbed.with_role(Role::Storage).count().max(1) as u32,
        data_hosts => data_hosts as u32,
    }
}

fn quota_note(vms: &[Guest]) -> Option<String> {
    let quota = vms.iter().rev().find_map(|guest| guest.vcpu_quota)?;
    let instead = if vms.iter().any(|guest| guest.cores.is_empty()) {
        "Guests are not pinned where their host declares more cores than it really has. "
    } else {
        ""
    };
    Some(format!("{instead}A quota caps each worker vCPU at {:.1}% of a core.", quota * 100.0))
}
