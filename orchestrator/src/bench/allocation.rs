//! Says which hosts a campaign is on, so that it notices when they are others.

use std::collections::BTreeMap;

use anyhow::Result;
use morpho_testbed::Testbed;
use sha2::{Digest, Sha256};

use crate::{
    hadoop::hosts::Instance,
    host::Facts,
    image,
    plan::{Tuning, domain},
    remote::{Hosts, for_each, webhdfs::NameNode},
    trial::record::{Allocation, Hardware, Racks},
};

/// The roles make this link where they limit a rack's uplink.
const RACK_LIMITER: &str = "morpho-out";

pub async fn identify(hosts: &Hosts, tuning: Tuning) -> Result<Allocation> {
    let all = &hosts.testbed.hosts;
    let facts = for_each(all, async |host| Facts::of(hosts, host).await).await?;
    let namespace =
        async |instance| Ok(NameNode::of(hosts, instance).await?.health().await?.cluster_id);
    let namespaces = for_each(Instance::all(&hosts.testbed), namespace).await?;
    let image = image::for_guests(hosts).await?.id;

    // How the controller reaches the hosts makes no difference to a trial.
    let mut testbed = hosts.testbed.clone();
    (testbed.ssh_config, testbed.hadoop, testbed.cluster) = (None, None, Default::default());
    testbed.hosts.iter_mut().for_each(|host| host.ssh = None);
    let is_shaped = match testbed.emulated {
        true => testbed.network.rack_link.is_some(),
        false => facts.iter().any(|it| it.interfaces.named(RACK_LIMITER).is_some()),
    };
    let racks = match testbed.network.physical_racks && !testbed.emulated {
        _ if is_shaped => Racks::Shaped,
        true => Racks::Physical,
        false => Racks::Labels,
    };
    let hardware: BTreeMap<_, _> = all
        .iter()
        .map(|host| host.name.clone())
        .zip(facts.into_iter().map(|it| hardware(&testbed, it)))
        .collect();
    // A kernel's own share of memory differs a little from boot to boot.
    let machines: Vec<_> =
        hardware.values().map(|it| (&it.processor, &it.kernel, it.threads)).collect();
    let version = env!("CARGO_PKG_VERSION");
    let identity = serde_json::to_vec(&(&testbed, &namespaces, &image, racks, machines, version))?;
    let id = hex::encode(&Sha256::digest(identity)[..4]);
    Ok(Allocation {
        id,
        version: version.into(),
        image,
        tuning: tuning.to_string(),
        guest_cpu: domain::cpu_model(testbed.hypervisor).into(),
        racks,
        testbed,
        hosts: hardware,
    })
}

fn hardware(testbed: &Testbed, facts: Facts) -> Hardware {
    Hardware {
        links: facts.interfaces.ports_of(&testbed.network.bridge),
        cores: facts.topology.physical_cores().len(),
        threads: facts.topology.cpus.len(),
        processor: facts.processor,
        kernel: facts.kernel,
        memory: facts.memory,
        filesystem: facts.storage.kind,
        disk_size: facts.storage.size,
        disk_spins: facts.storage_spins,
    }
}
