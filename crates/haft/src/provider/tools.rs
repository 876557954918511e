//! Tools and output formats as a provider takes them.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Api, Rules,
    lower::lower,
    strict::{self, Budget},
    workaround::Workarounds,
};
use crate::Definition;

/// An alias is this much of the name, an underscore and eight hexadecimal digits.
const ALIAS_STEM: usize = 54;

/// One tool, lowered to the provider's rules.
pub struct WireTool<'a> {
    pub name: Cow<'a, str>,
    pub schema: Value,
    pub strict: bool,
    pub definition: &'a Definition,
}

/// An offer, encoded once for all the runs that share it.
pub struct EncodedTools {
    /// The items of the `tools` array, without its brackets.
    pub items: Bytes,
    /// Real names by alias.
    pub aliases: HashMap<String, String>,
    /// A hash of what the model is shown. It ignores workarounds, which a later process would
    /// have to learn again.
    pub hash: u64,
    /// What is used up for an output format, too.
    pub budget: Budget,
}

impl EncodedTools {
    pub fn new(definitions: &[Arc<Definition>], api: Api, workarounds: Workarounds) -> Self {
        let rules = api.rules();
        let strict_rules =
            rules.strict.as_ref().filter(|_| !workarounds.contains(Workarounds::NO_STRICT));
        let mut budget = Budget::default();
        let mut aliases = HashMap::default();
        let mut shown = String::new();
        let tools = definitions.iter().map(|definition| {
            let Definition { name: real, description, parameters, examples, .. } = &**definition;
            shown += &serde_json::json!([real, description, parameters, examples]).to_string();
            let name = wire_name(real, rules);
            if name != *real {
                aliases.insert(name.to_string(), real.clone());
            }
            let schema = lower(parameters, rules);
            // Strict mode would hold the model to a flattened root, which is only an outline.
            let outline = rules.refused_at_root.iter().any(|key| parameters.get(key).is_some());
            let takes_anything =
                definition.literal && schema.as_object().is_some_and(strict::is_free_form);
            let strict = strict_rules
                .filter(|_| !outline && !takes_anything)
                .and_then(|rules| budget.admit(schema.clone(), rules));
            WireTool {
                name,
                strict: strict.is_some(),
                schema: strict.unwrap_or(schema),
                definition,
            }
        });
        let tools: Vec<_> = tools.collect();
        let items =
            if tools.is_empty() { Vec::new() } else { api.dialect().tools(tools, workarounds) };
        let items: Vec<_> = items.iter().map(Value::to_string).collect();
        Self { items: items.join(",").into(), aliases, hash: xxh3_64(shown.as_bytes()), budget }
    }
}

/// The name itself, or an alias that depends on nothing else and suits every provider.
pub fn wire_name<'a>(name: &'a str, rules: &Rules) -> Cow<'a, str> {
    if rules.accepts_name(name) {
        return name.into();
    }
    let lead = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "t" };
    let plain = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    let stem: String = lead.chars().chain(plain).take(ALIAS_STEM).collect();
    format!("{stem}_{:08x}", xxh3_64(name.as_bytes()) as u32).into()
}

/// An output format, lowered to the provider's rules.
pub struct WireFormat {
    pub schema: Value,
    pub strict: bool,
}

impl WireFormat {
    /// Returns `None` if the provider cannot take the schema.
    pub fn new(schema: &Value, rules: &Rules, mut budget: Budget) -> Option<Self> {
        let mut schema = schema.clone();
        // Unlike a tool's, an output without listed fields is free-form.
        let free_form = schema.get("properties").is_none();
        if let Some(root) = schema.as_object_mut().filter(|_| free_form) {
            root.entry("additionalProperties").or_insert(true.into());
        }
        let schema = lower(&schema, rules);
        let Some(strict) = &rules.strict else { return Some(Self { schema, strict: false }) };
        match budget.admit(strict::relax(schema.clone(), strict), strict) {
            Some(schema) => Some(Self { schema, strict: true }),
            None => (!strict.format_must_fit).then_some(Self { schema, strict: false }),
        }
    }
}
