//! The `#[tool]` attribute. Use it through the `haft` crate, which documents it.

mod expand;
mod options;
mod signature;

use proc_macro::TokenStream;

#[expect(missing_docs, reason = "documented at the re-export, where its examples compile")]
#[proc_macro_attribute]
pub fn tool(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::tool(options.into(), function.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
