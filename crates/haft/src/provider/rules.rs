//! What each provider accepts in a tool's definition, as data.

/// What a provider accepts in a tool's definition. Requests are lowered to fit these.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rules {
    /// The most tools in one request.
    pub max_tools: usize,
    /// The longest name.
    pub max_name_length: usize,
    /// What a name may hold besides ASCII letters and digits.
    pub name_punctuation: &'static str,
    /// Whether a name must begin with a letter or an underscore.
    pub name_starts_with_letter: bool,
    /// The longest argument name, where those are limited to `A-Z a-z 0-9 _ . -`.
    pub max_argument_name_length: Option<usize>,
    /// Keywords that are refused at the root of the schema.
    pub refused_at_root: &'static [&'static str],
    /// Whether the root needs `properties`, even if there are none.
    pub root_needs_properties: bool,
    /// Whether every array needs `items`.
    pub arrays_need_items: bool,
    /// Whether `$ref` must stand without other keywords.
    pub ref_stands_alone: bool,
    /// What strict mode accepts, if the provider has one.
    pub strict: Option<StrictRules>,
}

/// What a provider's strict mode accepts. Every object must also be closed.
#[derive(Debug)]
#[non_exhaustive]
pub struct StrictRules {
    /// Keywords that it takes besides those of structure: `type`, `properties`, `required`,
    /// `additionalProperties`, `items`, `enum`, `const`, `anyOf`, `$ref`, `$defs`, `description`.
    pub keywords: &'static [&'static str],
    /// The string formats that it knows.
    pub formats: &'static [&'static str],
    /// The largest `minItems`.
    pub max_min_items: u64,
    /// Whether a schema may refer to itself.
    pub recursion: bool,
    /// Whether an output format must fit these rules. If not, one that does not is sent loosely.
    pub format_must_fit: bool,
    /// Strict tools in one request.
    pub max_tools: usize,
    /// Optional properties in one request.
    pub max_optional: usize,
    /// Properties with several types in one request.
    pub max_unions: usize,
    /// Properties in one schema.
    pub max_properties: usize,
    /// Levels of nesting in one schema.
    pub max_depth: usize,
    /// Enum members in one schema.
    pub max_enum_values: usize,
    /// Characters of names and values in one schema.
    pub max_characters: usize,
}

const UNLIMITED: usize = usize::MAX;
const ROOT_COMBINATORS: &[&str] = &["oneOf", "anyOf", "allOf", "enum", "not"];

pub(super) const ANTHROPIC: Rules = Rules {
    max_tools: UNLIMITED,
    max_name_length: 128,
    name_punctuation: "_-",
    name_starts_with_letter: false,
    max_argument_name_length: Some(64),
    refused_at_root: ROOT_COMBINATORS,
    root_needs_properties: false,
    arrays_need_items: false,
    ref_stands_alone: false,
    strict: Some(StrictRules {
        keywords: &["format", "pattern", "minItems", "default"],
        formats: &[
            "date-time",
            "time",
            "date",
            "duration",
            "email",
            "hostname",
            "uri",
            "ipv4",
            "ipv6",
            "uuid",
        ],
        max_min_items: 1,
        recursion: false,
        format_must_fit: true,
        max_tools: 20,
        max_optional: 24,
        max_unions: 16,
        max_properties: UNLIMITED,
        max_depth: UNLIMITED,
        max_enum_values: UNLIMITED,
        max_characters: UNLIMITED,
    }),
};

pub(super) const OPENAI: Rules = Rules {
    max_tools: UNLIMITED,
    max_name_length: 64,
    name_punctuation: "_-",
    name_starts_with_letter: false,
    max_argument_name_length: None,
    refused_at_root: ROOT_COMBINATORS,
    root_needs_properties: true,
    arrays_need_items: true,
    ref_stands_alone: false,
    strict: Some(StrictRules {
        keywords: &[
            "format",
            "pattern",
            "minItems",
            "maxItems",
            "minimum",
            "maximum",
            "exclusiveMinimum",
            "exclusiveMaximum",
            "multipleOf",
        ],
        formats: &[
            "date-time",
            "time",
            "date",
            "duration",
            "email",
            "hostname",
            "ipv4",
            "ipv6",
            "uuid",
        ],
        max_min_items: u64::MAX,
        recursion: true,
        format_must_fit: false,
        max_tools: UNLIMITED,
        max_optional: 0,
        max_unions: UNLIMITED,
        max_properties: 5_000,
        max_depth: 10,
        max_enum_values: 1_000,
        max_characters: 120_000,
    }),
};

pub(super) const OPENAI_CHAT: Rules = Rules { max_tools: 128, ..OPENAI };

pub(super) const GEMINI: Rules = Rules {
    max_tools: UNLIMITED,
    max_name_length: 128,
    name_punctuation: "_-.:",
    name_starts_with_letter: true,
    max_argument_name_length: None,
    refused_at_root: ROOT_COMBINATORS,
    root_needs_properties: false,
    arrays_need_items: true,
    ref_stands_alone: true,
    strict: None,
};

impl Rules {
    /// Whether the provider takes this as a tool's name.
    pub fn accepts_name(&self, name: &str) -> bool {
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        is_word(name, self.max_name_length, self.name_punctuation)
            && (starts_well || !self.name_starts_with_letter)
    }

    /// Whether the provider takes this as an argument's name.
    pub fn accepts_argument_name(&self, name: &str) -> bool {
        self.max_argument_name_length.is_none_or(|longest| is_word(name, longest, "_.-"))
    }
}

fn is_word(name: &str, longest: usize, punctuation: &str) -> bool {
    (1..=longest).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
