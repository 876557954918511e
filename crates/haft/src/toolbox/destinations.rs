//! The recipients, hosts and folder of a call, which an "always" can be limited to.

use reqwest::Url;
use serde_json::Value;

use super::rules::find_link;
use crate::{
    Destination, DestinationKind, Rule, Tool,
    run::Known,
    text::{
        links::is_address,
        phrases::{comparable, fold_case},
    },
};

/// Their values are recipients, whatever they look like.
const RECIPIENT_NAMES: [&str; 3] = ["to", "recipient", "recipients"];

/// `arguments` have their paths resolved.
pub(super) fn destinations(tool: &Tool, arguments: &Value) -> Vec<Destination> {
    let mut found = Vec::new();
    for (argument, value) in arguments.as_object().into_iter().flatten() {
        let is_path = tool.path_argument.as_ref().is_some_and(|path| path.name == *argument);
        let each: Option<Vec<_>> = members(value)
            .iter()
            .map(|member| {
                let (kind, value) = classify(argument, member.as_str()?, is_path)?;
                Some(Destination { argument: argument.clone(), kind, value })
            })
            .collect();
        // A file's text may be a link by chance.
        if is_path || tool.path_argument.is_none() {
            found.extend(each.into_iter().flatten());
        }
    }
    found
}

fn members(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(members) => members,
        single => std::slice::from_ref(single),
    }
}

fn classify(argument: &str, text: &str, is_path: bool) -> Option<(DestinationKind, String)> {
    if is_path {
        let (folder, _) = text.rsplit_once('/').filter(|_| text.split('/').all(|it| it != ".."))?;
        return (!folder.is_empty()).then(|| (DestinationKind::Folder, format!("{folder}/")));
    }
    if is_address(text) || RECIPIENT_NAMES.contains(&argument) {
        return Some((DestinationKind::Recipient, fold_case(text)));
    }
    // Programs disagree about the host of a URL with these in it.
    let is_plain = !text.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control());
    let url = Url::parse(text).ok().filter(|url| is_plain && url.scheme().starts_with("http"))?;
    Some((DestinationKind::Host, url.authority().to_owned()))
}

/// Whether a call goes only where these do, and names no other place in its other arguments.
pub(super) fn covers(
    approved: &[Destination],
    tool: &Tool,
    arguments: &Value,
    known: &Known,
) -> bool {
    let is_approved = |wanted: &Destination| {
        approved.iter().any(|approved| {
            approved.kind == wanted.kind
                && match approved.kind {
                    DestinationKind::Folder => wanted.value.starts_with(&approved.value),
                    _ => wanted.value == approved.value,
                }
        })
    };
    let wanted = destinations(tool, arguments);
    let has = |list: &[Destination], name: &str| list.iter().any(|it| it.argument == name);
    let names_another_place = |(name, value): (&String, &Value)| {
        let is_foreign = |link: &str| !known.has(Rule::PROMPT, &comparable(link));
        if has(&wanted, name) || members(value).is_empty() {
            false
        } else {
            has(approved, name)
                || tool.path_argument.is_none() && find_link(value, &is_foreign).is_some()
        }
    };
    !wanted.is_empty()
        && wanted.iter().all(is_approved)
        && !arguments.as_object().into_iter().flatten().any(names_another_place)
}
