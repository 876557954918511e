//! Values that the manifest writes in its own way, with errors that show the way.

use std::{fmt, time::Duration};

use haft::Effect;
use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor, value::SeqAccessDeserializer},
};

pub type Text = toml::Spanned<String>;

pub const EFFECTS: &str = "\"read\" if it changes nothing, \"write\" if it does, or \"destructive\" if a person must approve each call";

/// An effect, in any letter case.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct AnyCase(pub Effect);

impl TryFrom<String> for AnyCase {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        let named = |effect: &Effect| effect.to_string().eq_ignore_ascii_case(word.trim());
        let effect = [Effect::Read, Effect::Write, Effect::Destructive].into_iter().find(named);
        effect.map(Self).ok_or_else(|| format!("unknown effect `{word}`; use {EFFECTS}"))
    }
}

/// A length of time, with its unit.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Interval(pub Duration);

impl TryFrom<toml::Value> for Interval {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let parsed = value.as_str().and_then(|text| humantime::parse_duration(text.trim()).ok());
        parsed
            .map(Self)
            .ok_or("write a time in quotes and with its unit, such as \"500ms\", \"30s\" or \"5m\"")
    }
}

/// A program and its arguments.
pub struct Elements(pub Vec<Text>);

impl<'de> Deserialize<'de> for Elements {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ElementsVisitor)
    }
}

struct ElementsVisitor;

impl<'de> Visitor<'de> for ElementsVisitor {
    type Value = Elements;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of the program and its arguments")
    }

    fn visit_str<E: de::Error>(self, line: &str) -> Result<Elements, E> {
        let words: Vec<_> = line.split_whitespace().collect();
        Err(E::custom(format!(
            "no shell splits a command, so write it as a list, such as {words:?}"
        )))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<Elements, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(elements)).map(Elements)
    }
}

/// A table, or `true` for one that is empty, or `false` for none.
pub struct Switch<T>(pub Option<T>);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Switch(None))
    }
}

impl<'de, T: Deserialize<'de> + Default> Visitor<'de> for Switch<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("true, false or a table")
    }

    fn visit_bool<E: de::Error>(self, on: bool) -> Result<Self, E> {
        Ok(Self(on.then(T::default)))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Self, A::Error> {
        T::deserialize(de::value::MapAccessDeserializer::new(table)).map(|table| Self(Some(table)))
    }
}

/// The names of the environment variables that a program gets.
#[derive(Default)]
pub struct Variables(pub Vec<Text>);

impl Variables {
    pub const ADVICE: &str = "`env` lists the names of variables to pass on, such as [\"API_KEY\"]";
}

impl<'de> Deserialize<'de> for Variables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self).map_err(|_| de::Error::custom(Self::ADVICE))
    }
}

/// A table, or only the name that is its main key.
pub enum NameOrTable<T> {
    Name(String),
    Table(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NameOrTable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An untagged enum would lose the table's own errors, and their places.
        struct Either<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de>> serde::de::Visitor<'de> for Either<T> {
            type Value = NameOrTable<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a name or a table")
            }

            fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
                Ok(NameOrTable::Name(name.into()))
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(
                self,
                map: A,
            ) -> Result<Self::Value, A::Error> {
                T::deserialize(serde::de::value::MapAccessDeserializer::new(map))
                    .map(NameOrTable::Table)
            }
        }

        deserializer.deserialize_any(Either(std::marker::PhantomData))
    }
}
