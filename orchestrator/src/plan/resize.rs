//! Which workers a cluster that is up gains or loses. Those that stay are never moved.

use std::cmp::Reverse;

use anyhow::Result;
use morpho_testbed::Testbed;

use super::{
    Guest, GuestRole, Plan, Request,
    observed::Observed,
    planner::{place, worker_label},
    site::Site,
    sizing::Size,
};
use crate::{
    blocks::BlockMap,
    placement::{HostIndex, Layout, Problem, predict::tally},
};

pub enum Growth<'a> {
    /// So many, where the cluster's policy would have them.
    ByPolicy(u32, Option<&'a BlockMap>),
    /// At most so many, one on each of the first of these hosts that have room.
    Along(usize, &'a [HostIndex]),
}

pub fn new_workers(
    testbed: &Testbed,
    observed: &Observed,
    plan: &Plan,
    growth: Growth,
) -> Result<Vec<Guest>> {
    let request = Request {
        vm_type: plan.vm_type.clone(),
        ..Request::new(plan.name.clone(), &plan.owner, plan.mode)
    };
    let Guest { vcpus, memory, scratch, .. } = plan.workers()[0];
    let (size, mut site) =
        (Size { vcpus, memory, scratch }, Site::new(testbed, observed, &request));
    let hosts = match growth {
        Growth::ByPolicy(count, input) => {
            let free = site.room_for(size, count)?;
            by_policy(
                testbed,
                plan,
                &Layout::new(testbed, input),
                (&free, &site.residents()),
                count,
            )
        }
        Growth::Along(most, hosts) => {
            let free = site.room_for(size, 0)?;
            hosts.iter().copied().filter(|host| free[*host] > 0).take(most).collect()
        }
    };
    let first = (plan.workers().len() + plan.retiring.len()) as u32 + plan.retired + 1;
    let add = |(host, number)| {
        site.add(host, GuestRole::Worker, worker_label(number), size).expect("the host has room")
    };
    let guests: Vec<_> = hosts.into_iter().zip(first..).map(add).collect();
    site.check_names_are_free(&guests)?;
    site.check_shared_memory(&guests)?;
    Ok(guests)
}

fn workers_on_each_host(testbed: &Testbed, plan: &Plan) -> Vec<u32> {
    let hosts = plan.worker_hosts(testbed).map(|(_, host)| host);
    tally(hosts, testbed.hosts.len()).into_iter().map(|count| count as u32).collect()
}

/// The policy places the whole larger cluster afresh, and the new workers fill what that has more.
fn by_policy(
    testbed: &Testbed,
    plan: &Plan,
    layout: &Layout,
    (free, residents): (&[u32], &[u32]),
    count: u32,
) -> Vec<HostIndex> {
    let own = workers_on_each_host(testbed, plan);
    let room: Vec<_> = free.iter().zip(&own).map(|(free, own)| free + own).collect();
    let others: Vec<_> =
        residents.iter().zip(&own).map(|(all, own)| all.saturating_sub(*own)).collect();
    let workers = own.iter().sum::<u32>() + count;
    let problem = Problem { layout, room: &room, residents: &others, workers, seed: plan.seed };
    let wanted = tally(place(testbed, plan.policy, problem).into_iter(), room.len());

    // If it would also move some workers there are too many places, and the emptiest are taken.
    let mut places: Vec<_> = (0..room.len())
        .flat_map(|host| (own[host]..wanted[host] as u32).map(move |sharers| (sharers, host)))
        .collect();
    places.sort_by_key(|(sharers, host)| (*sharers, Reverse(layout.held[*host])));
    places.into_iter().take(count as usize).map(|(_, host)| host).collect()
}

/// Those that the policy does without, if it may keep only `workers` of them.
pub fn surplus(
    testbed: &Testbed,
    plan: &Plan,
    input: Option<&BlockMap>,
    workers: u32,
) -> Vec<Guest> {
    let room = workers_on_each_host(testbed, plan);
    let problem = Problem {
        layout: &Layout::new(testbed, input),
        room: &room,
        residents: &vec![0; room.len()],
        workers: workers.min(room.iter().sum()),
        seed: plan.seed,
    };
    let mut kept = tally(place(testbed, plan.policy, problem).into_iter(), room.len());
    let mut stays =
        |host: HostIndex| kept[host].checked_sub(1).map(|left| kept[host] = left).is_some();
    plan.worker_hosts(testbed)
        .filter(|(_, host)| !stays(*host))
        .map(|(guest, _)| guest.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        error::DoesNotFit,
        plan::{self, observed::Domain},
        samples,
    };

    /// A cluster on data that lies mostly on a3, less on a1 and least on a4, and the hosts with it on them.
    fn running(workers: u32) -> (Testbed, BlockMap, Plan, Observed) {
        let testbed = samples::demo();
        let input = samples::blocks(&testbed, &[(8, &["a3"]), (6, &["a1"]), (5, &["a4"])]);
        let plan = plan::plan(&testbed, &Observed::new(), Some(&input), &samples::request(workers))
            .unwrap();
        let mut observed = Observed::new();
        for guest in &plan.vms {
            let domain =
                Domain { macs: vec![guest.mac.clone()], ..samples::domain(guest.vcpus, 1) };
            observed.entry(guest.host.clone()).or_default().domains.push(domain);
        }
        (testbed, input, plan, observed)
    }

    fn places(guests: &[Guest]) -> Vec<String> {
        guests.iter().map(|it| format!("{} {}", it.label, it.host)).collect()
    }

    #[test]
    fn new_workers_go_to_the_data_that_has_none_with_names_never_used() {
        let (testbed, input, mut plan, observed) = running(1);
        plan.retired = 2;
        let new =
            new_workers(&testbed, &observed, &plan, Growth::ByPolicy(2, Some(&input))).unwrap();
        assert_eq!(places(&new), ["w04 a1", "w05 a4"]);
    }

    #[test]
    fn growth_takes_what_room_there_is_and_no_more() {
        let (testbed, input, plan, observed) = running(3);
        let grow =
            |count| new_workers(&testbed, &observed, &plan, Growth::ByPolicy(count, Some(&input)));
        let addresses: std::collections::BTreeSet<_> =
            grow(29).unwrap().iter().chain(plan.workers()).map(|it| it.address).collect();
        assert_eq!(addresses.len(), 32);
        assert!(grow(30).unwrap_err().is::<DoesNotFit>());
    }

    #[test]
    fn the_worker_with_the_least_data_goes_first() {
        let (testbed, input, plan, _) = running(3);
        assert_eq!(places(&surplus(&testbed, &plan, Some(&input), 2)), ["w03 a4"]);
    }

    #[test]
    fn rotation_visits_only_hosts_that_add_input_and_pays_only_for_much_of_it() {
        let testbed = samples::demo();
        let rotation = |blocks: usize| {
            let groups: [(_, &[_]); 3] =
                [(3 * blocks, &["a1"]), (2 * blocks, &["a2", "a3"]), (blocks, &["a3", "a4"])];
            let request = Request { rotate: true, ..samples::request(1) };
            let input = samples::blocks(&testbed, &groups);
            let plan = plan::plan(&testbed, &Observed::new(), Some(&input), &request).unwrap();
            assert_eq!(plan.predicted.unwrap().host_local, 1.0);
            let rotation = plan.rotation.clone().unwrap();
            let mut visited = [&rotation.hosts[..], &[plan.workers()[0].host.clone()]].concat();
            visited.sort();
            assert_eq!(visited, ["a1", "a3"]);
            rotation.pays
        };
        assert!(!rotation(1) && rotation(100));
    }
}
