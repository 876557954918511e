//! What stands between the attribute's parentheses.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Expr, Ident, Result, Token, parse::Parser};

const EFFECTS: [(&str, &str); 3] =
    [("read", "Read"), ("write", "Write"), ("destructive", "Destructive")];
const FLAGS: [&str; 3] = ["untrusted", "outbound", "private"];
const SETTINGS: [&str; 9] =
    ["name", "roles", "examples", "returns", "timeout", "max_output", "cache", "retries", "when"];

pub struct Options {
    /// A variant of `haft::Effect`.
    pub effect: Ident,
    /// Calls of `haft::Tool`'s methods, which have the options' names.
    pub settings: Vec<TokenStream>,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        let mut effect = None;
        let mut settings = Vec::new();
        let parser = syn::meta::parser(|meta| {
            let key = meta.path.require_ident()?;
            if let Some((_, variant)) = EFFECTS.iter().find(|(word, _)| key == word) {
                if effect.replace(Ident::new(variant, key.span())).is_some() {
                    return Err(meta.error("a tool has one effect: keep only the strongest"));
                }
            } else if FLAGS.iter().any(|flag| key == flag) {
                if meta.input.peek(Token![=]) {
                    let value: Expr = meta.value()?.parse()?;
                    settings.push(quote!(.#key(#value)));
                } else {
                    settings.push(quote!(.#key(true)));
                }
            } else if SETTINGS.iter().any(|setting| key == setting) {
                let value: Expr = meta.value()?.parse()?;
                settings.push(quote!(.#key(#value)));
            } else {
                return Err(meta.error(format!(
                    "unknown option `{key}`; use read, write or destructive, then any of {}, {} = …",
                    FLAGS.join(", "),
                    SETTINGS.join(" = …, "),
                )));
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        let effect = effect.ok_or_else(|| {
            Error::new(
                Span::call_site(),
                "say what this tool does: `#[tool(read)]` if it changes nothing, `#[tool(write)]` \
                 if it does, or `#[tool(destructive)]` if a person must approve each call",
            )
        })?;
        Ok(Self { effect, settings })
    }
}
