//! The library through its public interface.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod approval;
mod cache;
mod catalogs;
mod composition;
mod context;
mod dialects;
mod events;
mod execution;
mod foreign_schemas;
mod gateways;
mod invariants;
mod limits;
mod modules;
mod outages;
mod quirks;
mod recorded;
mod recordings;
mod refusals;
mod rules;
mod search;
mod secrets;
mod structured;
mod support;
mod tool_macro;
mod transport;
mod trust;
mod turns;
mod validation;
mod writes;
