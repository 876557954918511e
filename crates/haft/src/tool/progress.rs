//! How far a running tool has got.

/// A tool's report of how far it has got, for a person. The model does not see it.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Progress {
    /// How much is done, in any unit.
    pub done: f64,
    /// How much there is to do, if that is known.
    pub total: Option<f64>,
    /// What it is doing.
    pub message: Option<String>,
}
