//! Shows jobs as one user may see them.

use anyhow::Result;

use super::{
    access::Caller,
    server::{Running, Server},
    store::Entry,
    wire::{JobView, PhaseView},
};
use crate::local;

pub(super) struct Viewer<'a> {
    server: &'a Server,
    caller: Caller,
    pub token: String,
}

impl Server {
    pub fn viewer(&self, caller: Caller) -> Result<Viewer<'_>> {
        Ok(Viewer { server: self, caller, token: self.store().token(caller.0)? })
    }
}

impl Viewer<'_> {
    /// `path` is empty, or like `jobs/7`.
    pub fn url(&self, path: &str) -> String {
        match self.server.port {
            Some(port) => format!("http://127.0.0.1:{port}/{path}?token={}", self.token),
            None => format!("unix:{}:/{path}", self.server.options.socket.display()),
        }
    }

    pub fn view(&self, entry: Entry) -> JobView {
        let (live, may_read) = (self.server.live(), self.caller.may_read(&entry));
        let Entry { id, name, spec, state, submitted, started, ended, result, error, .. } = entry;
        let running = live.running.get(&id).filter(|_| !state.is_final());
        let phases = match (&result, running) {
            (Some(result), _) => (result.phases.in_order().into_iter())
                .filter_map(|(phase, seconds)| Some(PhaseView { phase, seconds: seconds? }))
                .collect(),
            (None, Some(Running { phases, .. })) => {
                let ends = phases.iter().skip(1).map(|(_, began)| *began).chain([local::now()]);
                phases
                    .iter()
                    .zip(ends)
                    .map(|(&(phase, began), end)| PhaseView { phase, seconds: end - began })
                    .collect()
            }
            (None, None) => Vec::new(),
        };
        let waiting = match running {
            Some(running) => running.waiting.clone(),
            None if state.is_final() => None,
            None => Some(live.waiting.get(&id).map_or("its turn", String::as_str).into()),
        };
        JobView {
            id,
            url: self.url(&format!("jobs/{id}")),
            name,
            owner: spec.request.owner,
            state,
            workload: spec.job.workload.name().into(),
            mode: spec.request.mode,
            input: spec.job.input,
            output: spec.job.output,
            cluster: spec.request.name,
            submitted,
            started,
            ended,
            waiting,
            phases,
            progress: running.and_then(|it| it.progress),
            result,
            error: error.filter(|_| may_read),
        }
    }
}
