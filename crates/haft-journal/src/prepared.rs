//! What a stored run needs besides its records.

use haft::{Agent, Driver, OutputSchema, Run, Secrets};

use crate::Writer;

/// All that it takes to drive a stored run.
#[derive(Clone, Debug)]
pub struct Prepared {
    /// Its agent.
    pub agent: Agent,
    /// The schema of its answer, if that is a value.
    pub output: Option<OutputSchema>,
}

impl Prepared {
    /// What the journal must not hold: the secrets of the agent's toolbox.
    pub fn secrets(&self) -> Secrets {
        self.agent.toolbox().secrets().clone()
    }

    /// A driver that stores the run as it goes.
    pub fn drive<'a>(&'a self, run: &'a mut Run, journal: &'a mut Writer) -> Driver<'a> {
        let driver = self.agent.drive(run).journal(journal);
        match &self.output {
            Some(schema) => driver.output(schema.clone()),
            None => driver,
        }
    }
}
