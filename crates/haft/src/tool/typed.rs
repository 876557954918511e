//! What `#[tool]` expands to. None of it is public API.

use std::any::{TypeId, type_name};

use tokio_util::sync::CancellationToken;

use super::Need;
use crate::{Caller, Context, State, Tool, ToolError};

pub fn needing(mut tool: Tool, needs: &[Option<Need>]) -> Tool {
    tool.needs = needs.iter().flatten().copied().collect();
    tool
}

/// Runs a blocking function off the async threads, and passes its panic on.
pub async fn blocking<T: Send + 'static>(
    context: Context,
    function: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ToolError> {
    let span = tracing::Span::current();
    let work = move || {
        // A thread cannot be stopped, and this shows that it has not.
        let _running = context;
        span.in_scope(function)
    };
    tokio::task::spawn_blocking(work).await.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => ToolError::cut_short("The program is shutting down."),
    })
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` has the name of a type that Haft passes to tools, but is another type",
    note = "use Haft's `State<T>`, `Caller`, `Context` or `CancellationToken`; to take your own \
            type from the model, give it another name with a `type` alias"
)]
pub trait Inject: Sized {
    fn inject(context: &Context) -> Result<Self, ToolError>;

    fn need() -> Option<Need> {
        None
    }
}

impl<T: Send + Sync + 'static> Inject for State<T> {
    fn inject(context: &Context) -> Result<Self, ToolError> {
        context.state().ok_or_else(|| {
            ToolError::new(format!("The application gave no state of type `{}`.", type_name::<T>()))
        })
    }

    fn need() -> Option<Need> {
        Some((TypeId::of::<T>(), type_name::<T>()))
    }
}

impl Inject for Caller {
    fn inject(context: &Context) -> Result<Self, ToolError> {
        Ok(context.caller().clone())
    }
}

impl Inject for Context {
    fn inject(context: &Context) -> Result<Self, ToolError> {
        Ok(context.clone())
    }
}

impl Inject for CancellationToken {
    fn inject(context: &Context) -> Result<Self, ToolError> {
        Ok(context.cancellation().clone())
    }
}

/// Picks a conversion by the function's return type. `(&value).method()` finds the impl on `T`
/// before the one on `&T`, so the first of each pair wins where both apply.
pub mod conversions {
    use serde::Serialize;

    use crate::{Output, ToolError};

    pub trait HaftFallible {
        fn haft_fallibility(&self) -> HaftResult {
            HaftResult
        }
    }
    impl<T, E> HaftFallible for Result<T, E> {}

    pub trait HaftInfallible {
        fn haft_fallibility(&self) -> HaftValue {
            HaftValue
        }
    }
    impl<T> HaftInfallible for &T {}

    pub trait HaftConvertible {
        fn haft_form(&self) -> HaftValue {
            HaftValue
        }
    }
    impl<T: Into<Output>> HaftConvertible for T {}

    pub trait HaftSerializable {
        fn haft_form(&self) -> HaftJson {
            HaftJson
        }
    }
    impl<T> HaftSerializable for &T {}

    pub struct HaftResult;
    impl HaftResult {
        pub fn into_result<T, E: Into<ToolError>>(self, r: Result<T, E>) -> Result<T, ToolError> {
            r.map_err(Into::into)
        }
    }

    pub struct HaftValue;
    impl HaftValue {
        pub fn into_result<T>(self, value: T) -> Result<T, ToolError> {
            Ok(value)
        }

        pub fn into_output(self, value: impl Into<Output>) -> Result<Output, ToolError> {
            Ok(value.into())
        }
    }

    pub struct HaftJson;
    impl HaftJson {
        pub fn into_output(self, value: impl Serialize) -> Result<Output, ToolError> {
            Output::json(&value)
        }
    }
}
