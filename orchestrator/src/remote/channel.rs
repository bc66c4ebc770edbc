//! A one-off TCP connection from one host to another over the experiment network, for bulk data
//! that must not pass the controller. Its two ends are addresses for `socat`.

use morpho_testbed::Host;

/// Below the ports that the kernel hands out, and above Hadoop's.
pub fn random_port() -> u16 {
    rand::random_range(20_000..32_000)
}

pub struct Channel {
    pub sending_end: String,
    pub receiving_end: String,
}

impl Channel {
    /// The receiver waits `patience` seconds for the sender.
    pub fn between(from: &Host, to: &Host, patience: u32) -> Self {
        let (from, to, port) = (from.address, to.address, random_port());
        let tries = patience * 4;
        Self {
            // Either end may be started first.
            sending_end: format!(
                "TCP4:{to}:{port},bind={from},connect-timeout=2,retry={tries},interval=0.25"
            ),
            receiving_end: format!(
                "TCP4-LISTEN:{port},bind={to},range={from}/32,reuseaddr,accept-timeout={patience}"
            ),
        }
    }
}
