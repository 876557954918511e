//! Ready tools for Haft. Each has a Cargo feature, and in each the model's arguments stay data.

#[cfg(feature = "command")]
mod command;
mod error;
#[cfg(feature = "command")]
mod process;
pub mod template;

#[cfg(feature = "command")]
pub use command::Command;
pub use error::Error;
