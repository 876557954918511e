//! The linter, the checker and the eval, as a library.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod check;
mod damage;
mod eval;
mod frameworks;
mod import;
mod lint;
mod search;
