//! Finds tools by what they are for, without a model.

mod index;
mod words;

pub use index::Index;
pub use words::{SYNONYMS, stem, words};
