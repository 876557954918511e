//! Counts a model's wrong calls. No tool is executed.
//!
//! [`read_cases`] reads a file, a [`Subject`] makes one [`Trial`] of a case, and a [`Report`]
//! adds the trials up and compares two subjects.

mod bfcl;
mod case;
mod chain;
mod of_run;
mod report;
mod subject;
mod verdict;

pub use case::{AnswerCheck, Case, Expected, read_cases};
pub use of_run::case_of;
pub use report::{Change, Comparison, Confusion, Report, Side};
pub use subject::Subject;
pub use verdict::{Call, Trial, Verdict};
