//! Looks through a Rust value for what its JSON no longer shows.

use serde::ser::{self, Error as _, Serialize};
use serde_json::{Error, Result};

/// Finds NaN and infinity, which serde_json writes as `null` without a word.
pub fn check_finite<T: Serialize + ?Sized>(value: &T) -> Result<()> {
    value.serialize(Scan::NonFinite)
}

/// Whether it holds any text but the names of its own fields and variants.
pub fn has_text<T: Serialize + ?Sized>(value: &T) -> bool {
    value.serialize(Scan::Text).is_err()
}

/// A serialiser that writes nothing, and fails at the first value of this kind.
#[derive(Clone, Copy, PartialEq)]
enum Scan {
    NonFinite,
    Text,
}

macro_rules! accept {
    ($($method:ident($($ty:ty),*))*) => {
        $(fn $method(self, $(_: $ty),*) -> Result<()> { Ok(()) })*
    };
}

macro_rules! begin {
    ($($method:ident($($ty:ty),*))*) => {
        $(fn $method(self, $(_: $ty),*) -> Result<Self> { Ok(self) })*
    };
}

macro_rules! descend {
    ($($method:ident($($ty:ty),*))*) => {
        $(fn $method<T: Serialize + ?Sized>(self, $(_: $ty,)* value: &T) -> Result<()> {
            value.serialize(self)
        })*
    };
}

macro_rules! containers {
    ($($container:ident { $($method:ident($($ty:ty)?))* })*) => {
        $(impl ser::$container for Scan {
            type Ok = ();
            type Error = Error;
            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $ty,)? value: &T) -> Result<()> {
                value.serialize(*self)
            })*
            accept!(end());
        })*
    };
}

impl ser::Serializer for Scan {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, number: f32) -> Result<()> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<()> {
        if self == Self::NonFinite && !number.is_finite() {
            return Err(Error::custom(format!("it holds {number}")));
        }
        Ok(())
    }

    fn serialize_str(self, _: &str) -> Result<()> {
        if self == Self::Text { Err(Error::custom("it holds text")) } else { Ok(()) }
    }

    fn serialize_char(self, _: char) -> Result<()> {
        self.serialize_str("")
    }

    fn serialize_bytes(self, _: &[u8]) -> Result<()> {
        self.serialize_str("")
    }

    accept! {
        serialize_bool(bool)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128) serialize_none() serialize_unit()
        serialize_unit_struct(&'static str) serialize_unit_variant(&'static str, u32, &'static str)
    }
    begin! {
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_struct(&'static str, usize) serialize_tuple_struct(&'static str, usize)
        serialize_tuple_variant(&'static str, u32, &'static str, usize)
        serialize_struct_variant(&'static str, u32, &'static str, usize)
    }
    descend! {
        serialize_some() serialize_newtype_struct(&'static str)
        serialize_newtype_variant(&'static str, u32, &'static str)
    }
}

containers! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
