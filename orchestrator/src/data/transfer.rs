//! Progress and a deadline for data that passes through the controller.

use std::{cell::Cell, time::Duration};

use anyhow::Result;
use morpho_testbed::Bytes;

use crate::wait::{self, Seen};

const STALL: Duration = Duration::from_secs(180);

#[derive(Default)]
pub struct Meter(Cell<u64>);

impl Meter {
    pub fn add(&self, bytes: usize) {
        self.0.update(|it| it + bytes as u64);
    }

    /// Runs `transfer`, and fails it if the meter stands still for too long.
    pub async fn watch(
        &self,
        what: &str,
        total: Bytes,
        transfer: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let stalled = wait::until(what, STALL, async || {
            Ok(Seen::Not(format!("{} of {} KiB", self.0.get() >> 10, total.0 >> 10)))
        });
        tokio::select! {
            result = transfer => result,
            result = stalled => result,
        }
    }
}
