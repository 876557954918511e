//! Reads a function's description and parameters, and refuses what cannot be a tool.

use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, Meta, Pat, PathArguments, Result,
    Type,
};

pub enum Parameter {
    /// Comes from the application, and is invisible to the model.
    Injected(Box<Type>),
    /// Comes from the model.
    Argument { name: Ident, ty: Box<Type>, attributes: Vec<Attribute> },
}

/// The doc comment, as the model will read it.
pub fn description(function: &ItemFn) -> Result<String> {
    let lines: Vec<String> = function.attrs.iter().filter_map(doc_line).collect();
    let lines: Vec<&str> = lines.iter().map(|l| l.strip_prefix(' ').unwrap_or(l)).collect();
    let description = lines.join("\n").trim().to_owned();
    if description.is_empty() {
        return Err(Error::new_spanned(
            &function.sig.ident,
            "add a `///` comment that says what this tool does, when to use it and what it \
             returns: the model reads it to choose a tool",
        ));
    }
    Ok(description)
}

fn doc_line(attribute: &Attribute) -> Option<String> {
    match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
            _ => None,
        },
        _ => None,
    }
}

/// Classifies the parameters, and moves the attributes that only a field may carry off them.
pub fn take_parameters(function: &mut ItemFn) -> Result<Vec<Parameter>> {
    if !function.sig.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &function.sig.generics,
            "a tool has one schema, so it cannot be generic: use concrete, owned types",
        ));
    }
    function.sig.inputs.iter_mut().map(take_parameter).collect()
}

fn take_parameter(input: &mut FnArg) -> Result<Parameter> {
    let FnArg::Typed(input) = input else {
        return Err(Error::new_spanned(
            input,
            "a tool is a free function: take `State<YourType>` in place of `self`, and give the \
             value to the builder's `state`",
        ));
    };
    let (attributes, others) = input.attrs.drain(..).partition(|attribute: &Attribute| {
        ["doc", "serde", "schemars"].iter().any(|name| attribute.path().is_ident(name))
    });
    input.attrs = others;
    let ty = input.ty.clone();
    match (&*ty, &*input.pat) {
        (Type::Reference(_) | Type::ImplTrait(_), _) => Err(Error::new_spanned(
            ty,
            "use an owned, concrete type: `String` for `&str`, `Vec<T>` for `&[T]`, and \
             `State<T>` for something that the application holds",
        )),
        _ if is_injected(&ty) => Ok(Parameter::Injected(ty)),
        (_, Pat::Ident(pattern)) => {
            Ok(Parameter::Argument { name: pattern.ident.clone(), ty, attributes })
        }
        (_, pattern) => Err(Error::new_spanned(
            pattern,
            "give this parameter a plain name: the model passes arguments by name",
        )),
    }
}

fn is_injected(ty: &Type) -> bool {
    let path = match ty {
        Type::Path(ty) => &ty.path,
        Type::Group(group) => return is_injected(&group.elem),
        _ => return false,
    };
    path.segments.last().is_some_and(|last| match last.arguments {
        PathArguments::None => {
            ["Caller", "Context", "CancellationToken"].iter().any(|name| last.ident == name)
        }
        _ => last.ident == "State",
    })
}
