//! One file for each rule.

mod bad_name;
mod bounds_in_prose;
mod catch_all_action;
mod choices_in_prose;
mod confusable_tools;
mod costly_definition;
mod dangling_ref;
mod duplicate_name;
mod hidden_instructions;
mod invalid_default;
mod invalid_schema;
mod invisible_characters;
mod many_required;
mod missing_alternative;
mod missing_empty_case;
mod missing_returns;
mod missing_when;
mod misspelt_key;
mod provider_limit;
mod required_absent;
mod root_not_object;
mod thin_description;
mod undescribed_parameter;
mod unobtainable_id;
mod unsatisfiable;
mod untyped_parameter;
mod vague_name;
mod write_marked_read_only;

use haft::{Value, text::quoted};

use super::{
    Rule,
    catalog::identified_by,
    subject::{Field, Report, Subject},
    vocabulary::{Gist, Job, job_of, pattern},
};
use crate::{Listed, Severity, list, text};

/// Every rule, errors first.
pub const RULES: &[Rule] = &[
    invalid_schema::RULE,
    bad_name::RULE,
    duplicate_name::RULE,
    root_not_object::RULE,
    required_absent::RULE,
    invalid_default::RULE,
    dangling_ref::RULE,
    unsatisfiable::RULE,
    provider_limit::RULE,
    misspelt_key::RULE,
    vague_name::RULE,
    thin_description::RULE,
    missing_when::RULE,
    missing_alternative::RULE,
    missing_returns::RULE,
    missing_empty_case::RULE,
    untyped_parameter::RULE,
    undescribed_parameter::RULE,
    choices_in_prose::RULE,
    bounds_in_prose::RULE,
    many_required::RULE,
    catch_all_action::RULE,
    confusable_tools::RULE,
    unobtainable_id::RULE,
    write_marked_read_only::RULE,
    hidden_instructions::RULE,
    invisible_characters::RULE,
    costly_definition::RULE,
];
