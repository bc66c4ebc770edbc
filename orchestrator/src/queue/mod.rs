//! MapReduce as a service. The server keeps a queue, and runs each job in a process of its own,
//! as `run` would. `docs/service.md` describes its API.

mod access;
mod admit;
mod api;
mod attendant;
pub mod client;
mod desk;
mod listen;
mod map;
mod metrics;
mod page;
mod receive;
pub mod runner;
mod scheduler;
pub mod server;
mod spool;
mod store;
mod viewer;
pub mod wire;
