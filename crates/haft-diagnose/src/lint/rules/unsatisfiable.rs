use haft::{json, schema::Schema};

use super::*;

pub const RULE: Rule = Rule {
    name: "unsatisfiable",
    severity: Severity::Error,
    what: "No value fits a part of the schema.",
    why: "Every call that needs such a value is refused, whatever the model tries.",
    fix: "Correct the bounds or the choices.",
    example: Some(
        r#"{"name": "list_orders", "parameters": {"type": "object", "properties": {"limit": {"type": "integer", "minimum": 10, "maximum": 1}}}}"#,
    ),
    check,
};

const BOUNDS: [(&str, &str); 7] = [
    ("minimum", "maximum"),
    ("minimum", "exclusiveMaximum"),
    ("exclusiveMinimum", "maximum"),
    ("exclusiveMinimum", "exclusiveMaximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
    ("minProperties", "maxProperties"),
];

fn check(subject: &Subject, report: &mut Report) {
    for (pointer, schema) in &subject.schemas {
        let number = |keyword: &str| schema.get(keyword).and_then(Value::as_f64);
        for (lower, upper) in BOUNDS {
            let is_exclusive =
                [lower, upper].iter().any(|keyword| keyword.starts_with("exclusive"));
            if let (Some(least), Some(most)) = (number(lower), number(upper))
                && (least > most || (is_exclusive && least == most))
            {
                let problem =
                    format!("nothing lies between `{lower}` {least} and `{upper}` {most}");
                report.in_parameters(&format!("{pointer}/{lower}"), problem);
            }
        }
        for keyword in ["enum", "const"] {
            let choices = match schema.get(keyword) {
                Some(Value::Array(members)) if keyword == "enum" => members.as_slice(),
                Some(only) if keyword == "const" => std::slice::from_ref(only),
                _ => continue,
            };
            let kind = schema.get("type");
            let is_plain =
                kind.is_none_or(|kind| kind == "string") && choices.iter().any(Value::is_string);
            let fits_none = || {
                let kind = Schema::new(json!({"type": kind}));
                kind.is_ok_and(|kind| choices.iter().all(|choice| kind.check(choice).is_err()))
            };
            if !is_plain && fits_none() {
                let problem = format!("`{keyword}` has no value of the schema's type");
                report.in_parameters(&format!("{pointer}/{keyword}"), problem);
            }
        }
    }
}
