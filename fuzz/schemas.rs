//! A schema on the first line and a value on the second. What is accepted fits the schema.

#![no_main]

use haft::{
    Value,
    schema::{Schema, loosened},
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines().map_while(|line| serde_json::from_str::<Value>(line).ok());
    let (Some(schema), Some(value)) = (lines.next(), lines.next()) else { return };
    let Ok(schema) = Schema::new(loosened(schema).0) else { return };
    for accept in [Schema::accept, Schema::accept_literally] {
        let mut value = value.clone();
        if accept(&schema, &mut value).is_ok() {
            schema.check(&value).unwrap();
        }
    }
});
