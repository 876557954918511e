//! Rewrites a function as one that returns a `haft::Tool`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, ItemFn, Result, Visibility, ext::IdentExt, spanned::Spanned};

use crate::{
    options::Options,
    signature::{self, Parameter},
};

pub fn tool(options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let mut function: ItemFn = syn::parse2(function)?;
    let Options { effect, settings } = Options::parse(options)?;
    let description = signature::description(&function)?;
    let parameters = signature::take_parameters(&mut function)?;

    let visibility = std::mem::replace(&mut function.vis, Visibility::Inherited);
    let docs: Vec<_> = function.attrs.extract_if(.., |a| a.path().is_ident("doc")).collect();
    let ident = &function.sig.ident;
    let name = ident.unraw().to_string();

    let [arguments, context, value, made] =
        ["arguments", "context", "value", "tool"].map(|name| Ident::new(name, Span::mixed_site()));
    let mut fields = vec![];
    let mut injections = vec![];
    let mut needs = vec![];
    let mut values = vec![];
    for (index, parameter) in parameters.iter().enumerate() {
        match parameter {
            Parameter::Argument { name, ty, attributes } => {
                fields.push(quote!(#(#attributes)* #name: #ty));
                values.push(quote!(#arguments.#name));
            }
            Parameter::Injected(ty) => {
                let local = format_ident!("injected_{index}", span = Span::mixed_site());
                let inject = quote_spanned!(ty.span()=> <#ty as ::haft::__private::Inject>);
                injections.push(quote!(let #local = #inject::inject(&#context)?;));
                needs.push(quote!(#inject::need()));
                values.push(quote!(#local));
            }
        }
    }

    let call = quote!(#ident(#(#values),*));
    let call = match function.sig.asyncness {
        Some(_) => quote!(#call.await),
        None => quote!(::haft::__private::blocking(#context.clone(), move || #call).await?),
    };
    let convert = quote_spanned! {function.sig.output.span()=>
        let #value = (&#value).haft_fallibility().into_result(#value)?;
        (&#value).haft_form().into_output(#value)
    };

    Ok(quote! {
        #(#docs)*
        #visibility fn #ident() -> ::haft::Tool {
            #function

            #[derive(::haft::__private::serde::Deserialize, ::haft::schemars::JsonSchema)]
            #[serde(crate = "::haft::__private::serde")]
            #[schemars(crate = "::haft::schemars")]
            struct __Arguments { #(#fields),* }

            let #made = ::haft::Tool::typed(
                #name,
                #description,
                ::haft::Effect::#effect,
                |#arguments: __Arguments, #context: ::haft::Context| async move {
                    use ::haft::__private::conversions::*;
                    #(#injections)*
                    let #value = #call;
                    #convert
                },
            );
            ::haft::__private::needing(#made, &[#(#needs),*]) #(#settings)*
        }
    })
}
