//! Finds out why an agent misbehaves.

pub mod bfcl;
