//! One tool as the rules see it, and where they report.

use std::collections::BTreeSet;

use haft::{Value, schema};
use serde_json::Map;

use super::{
    Rule,
    catalog::Catalog,
    vocabulary::{Gist, prose},
};
use crate::{Finding, Listed, text};

pub struct Subject<'a> {
    pub catalog: &'a Catalog<'a>,
    pub index: usize,
    pub tool: &'a Listed,
    pub name: &'a Gist,
    /// The description, without what a generator added.
    pub prose: &'a str,
    /// Every schema within the parameters, with its pointer.
    pub schemas: Vec<(String, &'a Map<String, Value>)>,
    pub fields: Vec<Field<'a>>,
    pub relatives: BTreeSet<usize>,
}

/// A property, at any depth.
pub struct Field<'a> {
    pub name: &'a str,
    pub pointer: String,
    pub is_top_level: bool,
    /// Its schema, and all that this refers to or combines.
    pub forms: Vec<&'a Value>,
}

impl<'a> Subject<'a> {
    pub fn new(catalog: &'a Catalog, index: usize) -> Self {
        let tool = &catalog.tools[index];
        let mut schemas = Vec::new();
        schema::each(&tool.parameters, &mut |pointer, schema| {
            schemas.push((pointer.to_owned(), schema))
        });
        let fields = schemas.iter().flat_map(|(pointer, parent)| {
            let properties =
                parent.get("properties").and_then(Value::as_object).into_iter().flatten();
            properties.map(move |(name, field)| Field {
                name,
                pointer: format!("{pointer}/properties/{}", schema::escape(name)),
                is_top_level: pointer.is_empty(),
                forms: schema::forms(&tool.parameters, field).collect(),
            })
        });
        let name = &catalog.gists[index].0;
        let prose = prose(&tool.description);
        let fields = fields.collect();
        Self {
            catalog,
            index,
            tool,
            name,
            prose,
            schemas,
            fields,
            relatives: catalog.relatives(index),
        }
    }

    /// The kind of job that the name gives or, failing that, the description's first word.
    pub fn job(&self) -> Option<super::vocabulary::Job> {
        self.name.job.or_else(|| super::vocabulary::job_of(haft::search::words(self.prose).next()?))
    }

    /// Every text that a model reads, each with its pointer from the tool.
    pub fn texts(&self) -> impl Iterator<Item = (String, &'a str)> {
        let own = [("/name", &self.tool.name), ("/description", &self.tool.description)];
        let inner = self.schemas.iter().filter_map(|(pointer, schema)| {
            let description = schema.get("description")?.as_str()?;
            Some((format!("/{}{pointer}/description", self.tool.parameters_key), description))
        });
        own.into_iter().map(|(pointer, text)| (pointer.into(), text.as_str())).chain(inner)
    }
}

impl<'a> Field<'a> {
    pub fn has(&self, keywords: &[&str]) -> bool {
        self.forms.iter().any(|form| keywords.iter().any(|keyword| form.get(keyword).is_some()))
    }

    pub fn may_be(&self, kind: &str) -> bool {
        self.forms.iter().any(|form| {
            form["type"] == kind || crate::list(&form["type"]).iter().any(|one| one == kind)
        })
    }

    pub fn description(&self) -> &'a str {
        self.forms
            .iter()
            .map(|form| text(&form["description"]).trim())
            .find(|text| !text.is_empty())
            .unwrap_or_default()
    }
}

pub struct Report<'a> {
    pub rule: &'static Rule,
    pub tool: &'a Listed,
    pub findings: &'a mut Vec<Finding>,
}

impl Report<'_> {
    /// `pointer` leads from the tool, as `/name` does.
    pub fn at(&mut self, pointer: &str, message: impl Into<String>) {
        let Rule { name: rule, severity, why, fix, .. } = *self.rule;
        let pointer = format!("{}{pointer}", self.tool.pointer);
        let tool = Some(self.tool.name.clone());
        self.findings.push(Finding {
            rule,
            severity,
            message: message.into(),
            why,
            fix,
            pointer,
            tool,
            class: None,
        });
    }

    pub fn in_description(&mut self, message: impl Into<String>) {
        self.at("/description", message);
    }

    pub fn in_parameters(&mut self, pointer: &str, message: impl Into<String>) {
        self.at(&format!("/{}{pointer}", self.tool.parameters_key), message);
    }
}
