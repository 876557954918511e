//! Keeps a set's tools compiled as it changes, and works out what each scope is offered.

use std::sync::{Arc, OnceLock};

use globset::GlobSet;
use indexmap::IndexMap;
use parking_lot::RwLock;

use super::{compile::Compiled, rules::Rules};
use crate::{
    BuildError, Candidate, Scope, Tool, ToolFault, ToolSet, model::Offer, scope::States,
    toolset::Catalog,
};

/// How many distinct sets of tools stay encoded.
const MAX_OFFERS: u64 = 64;

pub(super) struct Compiler {
    pub set: Box<dyn ToolSet>,
    /// Whether the set is known never to change.
    pub is_fixed: bool,
    allow: GlobSet,
    pub rules: Rules,
    cache_bytes: u64,
    latest: RwLock<Arc<Inventory>>,
}

/// A set's tools at one time.
#[derive(Default)]
pub(super) struct Inventory {
    source: Arc<[Tool]>,
    by_name: IndexMap<String, Arc<Compiled>, foldhash::fast::RandomState>,
    /// The tools that are absent for some callers or at some times.
    restricted: Vec<Arc<Compiled>>,
    /// For a scope in which they all exist.
    whole_offer: OnceLock<Arc<Offer>>,
    /// For others, by which of them exist.
    partial_offers: OnceLock<moka::sync::Cache<Vec<bool>, Arc<Offer>>>,
    catalog: OnceLock<Arc<Catalog>>,
}

impl Compiler {
    pub fn new(
        set: Box<dyn ToolSet>,
        is_fixed: bool,
        allow: GlobSet,
        rules: Rules,
        cache_bytes: u64,
    ) -> Result<Self, BuildError> {
        let mut compiler =
            Self { set, is_fixed, allow, rules, cache_bytes, latest: RwLock::default() };
        let (inventory, faults) = compiler.compile(compiler.set.tools(), &Inventory::default());
        if let Some(fault) = faults.into_iter().next() {
            return Err(fault);
        }
        compiler.rules.check_names(&Vec::from_iter(inventory.tools().map(Tool::definition)))?;
        compiler.latest = RwLock::new(inventory.into());
        Ok(compiler)
    }

    /// The tools as they were when the set was last looked at.
    pub fn inventory(&self) -> Arc<Inventory> {
        self.latest.read().clone()
    }

    /// The tools as they are now.
    pub fn update(&self) -> Arc<Inventory> {
        let known = self.inventory();
        if self.is_fixed || Arc::ptr_eq(&known.source, &self.set.tools()) {
            return known;
        }
        let mut latest = self.latest.write();
        let tools = self.set.tools();
        if !Arc::ptr_eq(&latest.source, &tools) {
            let (inventory, faults) = self.compile(tools, &latest);
            for fault in faults {
                tracing::warn!("a tool is left out: {fault}");
            }
            *latest = inventory.into();
        }
        latest.clone()
    }

    fn compile(&self, source: Arc<[Tool]>, earlier: &Inventory) -> (Inventory, Vec<BuildError>) {
        let mut inventory = Inventory { source: source.clone(), ..Inventory::default() };
        let mut faults = Vec::new();
        for tool in source.iter() {
            let name = tool.definition.name.clone();
            let compiled = match earlier.get(&name) {
                _ if inventory.by_name.contains_key(&name) => Err(ToolFault::DuplicateName),
                Some(known) if known.tool.is_clone_of(tool) => Ok(known.clone()),
                _ => {
                    let allowed = self.allow.is_match(&name);
                    Compiled::new(tool.clone(), allowed, &self.rules, self.cache_bytes)
                        .map(Arc::new)
                }
            };
            match compiled {
                Ok(compiled) => {
                    if tool.is_restricted() {
                        inventory.restricted.push(compiled.clone());
                    }
                    inventory.by_name.insert(name, compiled);
                }
                Err(fault) => faults.push(BuildError::Tool { name, fault }),
            }
        }
        (inventory, faults)
    }

    /// The tools that a model is shown in this scope now. `states` are those that all runs have.
    pub fn offer(&self, scope: &Scope, states: &States) -> Arc<Offer> {
        let inventory = self.update();
        let present: Vec<_> =
            inventory.restricted.iter().map(|compiled| compiled.tool.exists_in(scope)).collect();
        let make = || Arc::new(self.make_offer(&inventory, &present, states));
        if present.iter().all(|exists| *exists) {
            return inventory.whole_offer.get_or_init(make).clone();
        }
        let offers = inventory.partial_offers.get_or_init(|| moka::sync::Cache::new(MAX_OFFERS));
        offers.get_with_by_ref(&present, make)
    }

    fn make_offer(&self, inventory: &Inventory, present: &[bool], states: &States) -> Offer {
        let mut present = present.iter();
        let mut candidates = Vec::new();
        let mut needs = Vec::new();
        for Compiled { tool, .. } in inventory.all() {
            let exists = !tool.is_restricted() || present.next() == Some(&true);
            candidates.push(Candidate { tool, exists });
            let lacking = tool.needs.iter().filter(|(id, _)| exists && states.find(*id).is_none());
            needs.extend(lacking.map(|need| (*need, tool.definition.name.clone())));
        }
        needs.dedup_by_key(|(need, _)| *need);
        let mut offer = Offer::new(self.set.offer(&candidates));
        offer.needs = needs;
        offer
    }
}

impl Inventory {
    pub fn get(&self, name: &str) -> Option<&Arc<Compiled>> {
        self.by_name.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Compiled> {
        self.by_name.values().map(|compiled| &**compiled)
    }

    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    /// None for a tool that only helps to reach the others.
    pub fn tool_at(&self, index: usize) -> Option<&Tool> {
        Some(&self.by_name.get_index(index)?.1.tool).filter(|tool| !tool.auxiliary)
    }

    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        (0..self.len()).filter_map(|index| self.tool_at(index))
    }

    pub fn catalog(&self) -> &Catalog {
        self.catalog.get_or_init(|| Catalog::new(self.tools().cloned().collect()))
    }
}
