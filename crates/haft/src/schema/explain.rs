//! Turns the validator's errors into what was expected and what came.

use jsonschema::{
    ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
};
use serde_json::Value;

use super::{Problem, walk};
use crate::text::{preview, shorten};

/// How many of an enum's members are listed.
const MAX_OPTIONS: usize = 40;

pub fn problem(error: &ValidationError, root: &Value, problems: &mut Vec<Problem>) {
    let pointer = error.instance_path().as_str();
    let mut add_field = |name: &str, message: String| {
        problems.push(Problem { pointer: format!("{pointer}/{}", walk::escape(name)), message });
    };
    match error.kind() {
        Kind::Required { property } => {
            let name = property.as_str().unwrap_or_default();
            let expected = expected_of_missing(error, root, name);
            add_field(name, format!("required{}, but missing", expected.unwrap_or_default()));
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            for name in unexpected.iter() {
                add_field(name, "unknown field".into());
            }
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context }
            if let Some(errors) = closest_branch(pointer, context) =>
        {
            for error in errors.iter() {
                problem(error, root, problems);
            }
        }
        _ => {
            // The validator knows a pattern only as it was rewritten.
            let as_written = root.pointer(error.schema_path().as_str()).and_then(Value::as_str);
            let pattern = as_written.filter(|_| matches!(error.kind(), Kind::Pattern { .. }));
            let expected = pattern.map(|pattern| format!("text that matches {pattern}"));
            let message = match expected.or_else(|| expectation(error)) {
                Some(expected) => format!("expected {expected}, got {}", preview(error.instance())),
                None => error.masked_with(preview(error.instance())).to_string(),
            };
            problems.push(Problem { pointer: pointer.to_owned(), message });
        }
    }
}

/// The alternative that the model most likely meant, if one stands out.
fn closest_branch<'e>(
    pointer: &str,
    branches: &'e [Vec<ValidationError<'static>>],
) -> Option<&'e [ValidationError<'static>]> {
    let is_choice =
        |e: &ValidationError| matches!(e.kind(), Kind::Constant { .. } | Kind::Enum { .. });
    let wrong_kind = |error: &ValidationError| {
        error.instance_path().as_str() == pointer
            && (is_choice(error) || matches!(error.kind(), Kind::Type { .. }))
    };
    // A wrong constant is usually the tag of another variant.
    let distance = |errors: &[ValidationError]| (errors.iter().any(is_choice), errors.len());
    let mut candidates: Vec<_> = branches.iter().filter(|b| !b.iter().any(wrong_kind)).collect();
    candidates.sort_by_key(|errors| distance(errors));
    match candidates.as_slice() {
        [first, second, ..] if distance(first) == distance(second) => None,
        [first, ..] => Some(first),
        [] => None,
    }
}

fn expectation(error: &ValidationError) -> Option<String> {
    Some(match error.kind() {
        Kind::Type { kind: TypeKind::Single(kind) } => kind.to_string(),
        Kind::Type { kind: TypeKind::Multiple(kinds) } => {
            kinds.iter().map(|kind| kind.to_string()).collect::<Vec<_>>().join(" or ")
        }
        Kind::Constant { expected_value } => preview(expected_value),
        Kind::Enum { options } => one_of(options),
        Kind::Minimum { limit } => format!("at least {limit}"),
        Kind::Maximum { limit } => format!("at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("less than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("a multiple of {multiple_of}"),
        Kind::MinLength { limit } => format!("at least {limit} characters"),
        Kind::MaxLength { limit } => format!("at most {limit} characters"),
        Kind::MinItems { limit } => format!("at least {limit} items"),
        Kind::MaxItems { limit } => format!("at most {limit} items"),
        Kind::UniqueItems => "items that are all different".into(),
        Kind::Pattern { pattern } => format!("text that matches {pattern}"),
        Kind::Format { format } => format!("text in the format `{format}`"),
        Kind::OneOfMultipleValid { .. } => "a value that fits only one of the alternatives".into(),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let alternatives = context.iter().filter_map(|errors| {
                let first =
                    errors.iter().min_by_key(|e| !matches!(e.kind(), Kind::Constant { .. }))?;
                alternative(first, error.instance_path().as_str())
            });
            let alternatives: indexmap::IndexSet<_> = alternatives.take(MAX_OPTIONS).collect();
            alternatives.into_iter().reduce(|all, next| format!("{all} or {next}"))?
        }
        _ => return None,
    })
}

fn alternative(error: &ValidationError, parent: &str) -> Option<String> {
    if let Kind::Required { property } = error.kind() {
        return Some(format!("the field {property}"));
    }
    let expected = expectation(error)?;
    Some(match error.instance_path().as_str() {
        pointer if pointer == parent => expected,
        pointer => format!("{expected} in {}", field_name(pointer)),
    })
}

fn one_of(options: &Value) -> String {
    let options = walk::list(options);
    let listed: Vec<_> = options.iter().take(MAX_OPTIONS).map(preview).collect();
    let more = if options.len() > MAX_OPTIONS { ", …" } else { "" };
    format!("one of {}{more}", listed.join(", "))
}

fn expected_of_missing(error: &ValidationError, root: &Value, name: &str) -> Option<String> {
    let parent = error.schema_path().as_str().strip_suffix("/required")?;
    let schema = root.pointer(parent)?.get("properties")?.get(name)?;
    let kind = || Some(schema.get("type")?.as_str()?.to_owned());
    Some(format!(" ({})", schema.get("enum").map(one_of).or_else(kind)?))
}

/// `/items/0/name` as `items[0].name`, in backticks.
pub fn field_name(pointer: &str) -> String {
    let mut name = String::new();
    for segment in pointer.split('/').skip(1).map(walk::unescape) {
        match segment.parse::<usize>() {
            Ok(index) => name += &format!("[{index}]"),
            Err(_) if name.is_empty() => name = segment,
            Err(_) => name += &format!(".{segment}"),
        }
    }
    if pointer.is_empty() { "the whole value".into() } else { format!("`{}`", shorten(&name, 200)) }
}

/// Why a schema does not compile. Here the schema is the value, and the metaschema judges it.
pub fn invalid_schema(error: &ValidationError) -> String {
    let mut problems = Vec::new();
    problem(error, &Value::Null, &mut problems);
    match problems.first() {
        Some(Problem { pointer, message }) if !pointer.is_empty() => {
            format!("at {}: {message}", field_name(pointer))
        }
        _ => error.to_string(),
    }
}
