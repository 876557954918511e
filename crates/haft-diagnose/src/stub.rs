//! The real gate, in front of tools that do nothing.

use haft::{BuildError, Definition, Effect, Search, Session, Tool, ToolCall, ToolResult, Toolbox};

/// Each tool gives back the arguments that the real one would have got.
pub fn stub_toolbox<'a>(
    tools: impl IntoIterator<Item = &'a Definition>,
    search: Option<Search>,
) -> Result<Toolbox, BuildError> {
    let stub_tool = |tool: &Definition| {
        let mut tool = tool.clone();
        tool.returns = None;
        tool.cache = None;
        tool.max_output = usize::MAX;
        Tool::from_definition(tool, |arguments, _| async { Ok(arguments) })
            .effect(Effect::Read)
            .outbound(false)
    };
    let mut builder = Toolbox::builder().tools(tools.into_iter().map(stub_tool));
    if let Some(search) = search {
        builder = builder.search(search);
    }
    builder.build()
}

/// What the gate makes of a call: the error that a model would get, or else the arguments that
/// the tool would.
pub async fn dry_run(tool: &Definition, call: ToolCall) -> Result<ToolResult, BuildError> {
    Ok(stub_toolbox([tool], None)?.execute([call], &mut Session::default()).await.remove(0))
}
