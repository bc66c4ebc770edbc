//! A plan, for people.

use crate::{
    distance::ByDistance,
    placement::predict::Cost,
    plan::{Guest, Plan, Policy, domain::core_list, explain::Obstacle, rotation::Rotation},
    table::{percent, row, table},
};

/// Of the hosts that were passed over. `--json` has them all.
const MOST_SHOWN: usize = 12;

pub fn describe(plan: &Plan) -> String {
    let Plan { name, mode, policy, hypervisor, vm_type, map_slots, reduce_slots, .. } = plan;
    let heading = format!(
        "Cluster {name}: a master and {} workers on {hypervisor}, in {mode} mode, placed by {policy}.\n\
         Workers are of type {vm_type}, with {map_slots} map and {reduce_slots} reduce slots each.",
        plan.workers().len()
    );
    let parts =
        [Some(heading), Some(guests(plan)), passed_over(plan), predictions(plan), rotation(plan)];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n"
}

fn guests(plan: &Plan) -> String {
    let mut heading =
        row!["guest", "host", "rack", "address", "vCPUs", "cores", "memory", "scratch"];
    if plan.vms.iter().any(|guest| guest.reason.is_some()) {
        heading.extend(row!["host holds", "reads there", "why"]);
    }
    let line = |guest: &Guest| {
        let Guest { label, host, rack, address, vcpus, memory, scratch, .. } = guest;
        let cores = if guest.cores.is_empty() { "any".into() } else { core_list(&guest.cores) };
        let mut line = row![label, host, rack, address, vcpus, cores, memory, scratch];
        line.extend(
            guest
                .reason
                .iter()
                .flat_map(|it| row![it.input_on_host, it.reads_on_host, it.nearness]),
        );
        line
    };
    table([heading].into_iter().chain(plan.vms.iter().map(line)))
}

fn passed_over(plan: &Plan) -> Option<String> {
    let (shown, rest) = plan.passed_over.split_at(plan.passed_over.len().min(MOST_SHOWN));
    let rows = shown.iter().map(|it| row![it.host, it.input_on_host, it.obstacle]);
    let mut text = table([row!["host with no worker", "holds", "why"]].into_iter().chain(rows));
    if let Some(next) = rest.first() {
        let with_room =
            rest.iter().filter(|it| matches!(it.obstacle, Obstacle::NotChosen { .. })).count();
        text += &format!(
            "\nand {} more with at most {} each, of which {with_room} had room; --json lists all",
            rest.len(),
            next.input_on_host
        );
    }
    (!shown.is_empty()).then_some(text)
}

fn predictions(plan: &Plan) -> Option<String> {
    let line = |policy: Policy, shares: ByDistance<f64>, cost: Option<Cost>| {
        let label = if policy == plan.policy {
            format!("{policy} (this plan)")
        } else {
            policy.to_string()
        };
        let mut line = vec![label];
        line.extend([shares.host_local, shares.rack_local, shares.cross_rack].map(percent));
        line.extend(cost.iter().flat_map(|cost| row![cost.mcost, cost.rcost]));
        line
    };
    let mut heading = row!["predicted reads", "host-local", "in the rack", "across racks"];
    heading.extend(plan.cost.iter().flat_map(|_| row!["Mcost (x hops)", "Rcost (x hops)"]));
    let others = plan.alternatives.iter().map(|it| line(it.policy, it.predicted, Some(it.cost)));
    Some(table([heading, line(plan.policy, plan.predicted?, plan.cost)].into_iter().chain(others)))
}

fn rotation(plan: &Plan) -> Option<String> {
    let Rotation { hosts, host_local, saves_seconds, costs_seconds, pays } =
        plan.rotation.as_ref()?;
    let named = if hosts.len() <= MOST_SHOWN {
        hosts.join(", ")
    } else {
        format!("{} more hosts", hosts.len())
    };
    Some(format!(
        "With --rotate, workers move on to {named}, and {} is read host-locally.\n\
         That saves about {saves_seconds:.0} s on the network and costs about {costs_seconds:.0} s in hand-overs, \
         so it should {}pay.",
        percent(*host_local),
        if *pays { "" } else { "not " }
    ))
}
