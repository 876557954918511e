//! Tools behind one gate and one executor.

mod builder;
mod cache;
mod catalog;
mod executor;
mod finish;
mod gate;
mod halt;
mod invoke;
mod session;
mod stragglers;

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

pub use builder::ToolboxBuilder;
pub use catalog::Search;
pub(crate) use executor::{Executor, Unattended};
use foldhash::HashMap;
pub(crate) use halt::Halt;
pub(crate) use invoke::Invoker;
pub use session::Session;

use crate::{
    Approver, Definition, Hook, Run, Scope, Secrets, Tool, ToolCall, model::Offer, schema::Schema,
    scope::States,
};
use cache::{Generation, ResultCache};
use catalog::Catalog;
use finish::Returns;
use stragglers::Stragglers;

/// How many distinct sets of tools stay encoded.
const MAX_OFFERS: usize = 64;

/// Checked tools, and the rules for running them. Clones are cheap, and share one cache.
///
/// An [`Agent`](crate::Agent) has one. If you own your loop, use it alone, through
/// [`execute`](Self::execute).
#[derive(Clone)]
pub struct Toolbox(Arc<Inner>);

struct Inner {
    /// Those of the catalogue, and then any that stand in for them.
    tools: Vec<Compiled>,
    catalog: Arc<Catalog>,
    /// Set if some caller's tools may be too many to show.
    search_threshold: Option<usize>,
    by_name: HashMap<String, usize>,
    /// The tools that are absent for some callers or at some times.
    restricted: Vec<usize>,
    /// By which of the restricted tools exist.
    offers: Mutex<HashMap<Vec<bool>, Arc<Offer>>>,
    states: States,
    secrets: Secrets,
    hooks: Vec<Box<dyn Hook>>,
    approver: Option<Box<dyn Approver>>,
    max_concurrent_reads: usize,
    generation: Generation,
    stragglers: Stragglers,
}

/// A tool that is ready to be called.
struct Compiled {
    tool: Tool,
    parameters: Schema,
    returns: Option<Returns>,
    cache: Option<ResultCache>,
    /// Whether it needs no approval.
    allowed: bool,
    /// Whether it is shown beside the tool that searches.
    kept: bool,
}

impl Toolbox {
    /// Starts an empty toolbox.
    pub fn builder() -> ToolboxBuilder {
        ToolboxBuilder::default()
    }

    /// Every tool, whoever may use it.
    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.0.catalog.tools.iter().map(Tool::definition)
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    pub(crate) fn hooks(&self) -> &[Box<dyn Hook>] {
        &self.0.hooks
    }

    pub(crate) fn scope(&self, run: &Run) -> Arc<Scope> {
        let states = self.0.states.overlaid_with(&run.states);
        Arc::new(Scope { run: run.id.clone(), caller: run.caller.clone(), states })
    }

    /// The tools that exist in this scope now.
    pub(crate) fn offer(&self, scope: &Scope) -> Arc<Offer> {
        let Inner { tools, restricted, offers, .. } = &*self.0;
        let present: Vec<_> =
            restricted.iter().map(|&at| tools[at].tool.exists_in(scope)).collect();
        let mut offers = offers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(offer) = offers.get(&present) {
            return offer.clone();
        }
        if offers.len() == MAX_OFFERS {
            offers.clear();
        }
        let offer = Arc::new(self.make_offer(&present));
        offers.insert(present, offer.clone());
        offer
    }

    fn make_offer(&self, present: &[bool]) -> Offer {
        let (own, stand_ins) = self.0.tools.split_at(self.0.catalog.tools.len());
        let mut present = present.iter();
        let (existing, absent): (Vec<_>, Vec<_>) =
            own.iter().partition(|it| !it.tool.is_restricted() || present.next() == Some(&true));

        let mut needs = Vec::new();
        for Compiled { tool, .. } in &existing {
            let lacking = tool.needs.iter().filter(|(id, _)| self.0.states.find(*id).is_none());
            needs.extend(lacking.map(|need| (*need, tool.definition.name.clone())));
        }
        needs.dedup_by_key(|(need, _)| *need);

        // Tools that come and go within a run must not change what is shown.
        let fleeting = absent.iter().filter(|it| it.tool.is_conditional());
        let weighed = existing.iter().chain(fleeting).map(|it| &it.tool);
        let crowded = self.0.search_threshold.is_some_and(|bytes| catalog::exceeds(bytes, weighed));
        let shown = existing.iter().filter(|it| !crowded || it.kept);
        let mut definitions: Vec<_> = shown.map(|it| it.tool.definition.clone()).collect();
        if let (true, [search, call]) = (crowded, stand_ins) {
            let lasting = existing.iter().map(|it| &it.tool).filter(|tool| !tool.is_conditional());
            let search =
                catalog::with_outline(&search.tool.definition, &lasting.collect::<Vec<_>>());
            definitions.extend([search, call.tool.definition.clone()]);
        }
        Offer::new(definitions, needs)
    }

    /// Notes that the model is about to see these tools, if a stranger described any.
    pub(crate) fn note_shown(offer: &Offer, run: &mut Run) {
        if let Some(name) = &offer.first_untrusted
            && !run.trust.is_untrusted()
        {
            run.mark_untrusted(format!("the description of `{name}`"));
        }
    }

    /// Whether refusing this call may quote a stranger's names or schema.
    fn refusal_is_untrusted(&self, call: &ToolCall, scope: &Scope) -> bool {
        let is_foreign = |tool: &Tool| tool.definition.untrusted_definition;
        match self.find(&call.name, scope) {
            Some(compiled) => is_foreign(&compiled.tool),
            None => {
                self.0.catalog.tools.iter().any(|tool| is_foreign(tool) && tool.exists_in(scope))
            }
        }
    }

    pub(crate) fn writes(&self, name: &str) -> bool {
        self.0.by_name.get(name).is_some_and(|&at| self.0.tools[at].tool.definition.writes())
    }

    fn find(&self, name: &str, scope: &Scope) -> Option<&Compiled> {
        let compiled = &self.0.tools[*self.0.by_name.get(name)?];
        compiled.tool.exists_in(scope).then_some(compiled)
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.definitions().map(|tool| &tool.name)).finish()
    }
}
