//! Where things lie on a host, below its `storage_dir`.

use morpho_testbed::Host;

use crate::names::ClusterName;

fn below(host: &Host, path: &str) -> String {
    format!("{}/{path}", host.storage_dir.trim_end_matches('/'))
}

pub fn clusters(host: &Host) -> String {
    below(host, "clusters")
}

/// Holds every file of the cluster. Its guests have a folder each, named by their labels.
pub fn cluster(host: &Host, name: &ClusterName) -> String {
    format!("{}/{name}", clusters(host))
}

pub fn images(host: &Host) -> String {
    below(host, "images")
}

pub fn image(host: &Host, id: &str) -> String {
    format!("{}/{id}", images(host))
}

/// Holds a folder for each HDFS instance.
pub fn hdfs(host: &Host) -> String {
    below(host, "hdfs")
}

/// On the master host. Held while a cluster claims its capacity.
pub fn claim_lock(host: &Host) -> String {
    below(host, "clusters/.lock")
}

/// On the master host. A command's lock on a name, and its record.
pub fn task(host: &Host, name: &ClusterName) -> String {
    format!("{}/.{name}.task", clusters(host))
}
