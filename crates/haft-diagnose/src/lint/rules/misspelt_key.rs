use haft::schema::escape;

use super::*;
use crate::listed::PARAMETERS;

pub const RULE: Rule = Rule {
    name: "misspelt-key",
    severity: Severity::Warning,
    what: "A key of the definition or of its schema is misspelt, or stands in the wrong place.",
    why: "An unknown key is passed over, so what it says never takes effect.",
    fix: "Correct the key, or move it.",
    example: Some(
        r#"{"name": "get_order", "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "requried": ["id"]}}"#,
    ),
    check,
};

const KEYWORDS: [&str; 19] = [
    "type",
    "properties",
    "required",
    "description",
    "items",
    "enum",
    "default",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "pattern",
    "format",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
];
const HINTS: [&str; 4] = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];
/// Keywords that bound one type alone.
const BOUNDS: [(&str, &[&str]); 3] = [
    ("array", &["minItems", "maxItems"]),
    ("string", &["minLength", "maxLength"]),
    ("number", &["minimum", "maximum"]),
];

fn check(subject: &Subject, report: &mut Report) {
    let tool = subject.tool;
    for (parent, key) in &tool.other_keys {
        let at = format!("{parent}/{}", escape(key));
        if ["required", "properties", "additionalProperties"].contains(&key.as_str()) {
            report.at(&at, format!("`{key}` belongs inside `{}`", tool.parameters_key));
        } else if let Some(meant) =
            slip_for(key, PARAMETERS.into_iter().chain(HINTS).chain(["description"]))
        {
            report.at(&at, advice(key, meant));
        } else if tool.stray_schema_key.as_ref() == Some(key) {
            report.at(&at, advice(key, tool.parameters_key));
        }
    }
    // Gemini takes keywords in snake case too.
    let is_gemini = tool.pointer.contains("eclarations/");
    for (pointer, schema) in &subject.schemas {
        let kind = schema.get("type").map_or("", text).replace("integer", "number");
        for key in schema.keys().filter(|key| !(is_gemini && key.contains('_'))) {
            let misplaced = |(of, bounds): &&(&str, &[&str])| {
                !kind.is_empty() && kind != *of && bounds.contains(&key.as_str())
            };
            let problem = match (slip_for(key, KEYWORDS.into_iter()), BOUNDS.iter().find(misplaced))
            {
                (Some(meant), _) => advice(key, meant),
                (_, Some((of, _))) => format!("`{key}` bounds only the type {of}"),
                _ => continue,
            };
            report.in_parameters(&format!("{pointer}/{}", escape(key)), problem);
        }
    }
}

fn slip_for<'a>(key: &str, mut known: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    if key == "title" || key.starts_with('$') || known.clone().any(|word| word == key) {
        return None;
    }
    let bare = |word: &str| word.replace(['_', '-'], "").to_lowercase();
    let key = bare(key);
    known.find(|word| {
        word.len().abs_diff(key.len()) <= 2 && strsim::osa_distance(&key, &bare(word)) <= 1
    })
}

fn advice(key: &str, meant: &str) -> String {
    format!("{} means nothing here; did you mean `{meant}`?", quoted([key]))
}
