//! Answers one caller's requests.

use std::{collections::HashMap, pin::pin, sync::Arc};

use haft::{Caller, Definition, Run, Session, Stop, StopReason, ToolCall, Value};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};

use super::{
    Server,
    approval::{self, Paused},
    export, is_stateless,
    report::Reporter,
};

type Request = RequestContext<RoleServer>;

pub struct Handler {
    server: Server,
    caller: Caller,
    /// Why the client's model may have seen untrusted text.
    distrust: Option<String>,
    by_name: HashMap<String, Definition>,
    paused: Paused,
    reporter: Reporter,
}

impl Handler {
    pub fn new(server: Server, caller: Caller) -> Arc<Self> {
        let tools = || server.toolbox.definitions().filter(|tool| tool.is_for(&caller));
        let distrust = tools().find(|tool| tool.untrusted || tool.untrusted_definition);
        let distrust = distrust
            .map(|tool| format!("possibly text from `{}`, which this client can call", tool.name));
        let by_name = tools().map(|tool| (tool.name.clone(), tool.clone())).collect();
        Arc::new(Self {
            server,
            caller,
            distrust,
            by_name,
            paused: Paused::default(),
            reporter: Reporter::default(),
        })
    }

    fn begin(&self, call: ToolCall, request: &Request) -> Run {
        let mut run = Run::new(self.caller.clone()).with_state(request.peer.clone());
        self.distrust.iter().for_each(|source| run.mark_untrusted(source));
        self.server.toolbox.submit([call], &mut run);
        run
    }

    async fn drive(&self, run: &mut Run, request: &Request) -> Stop {
        let mut journal = self.server.journals.as_ref().map(|make| make());
        let mut driver = self.server.toolbox.drive(run).cancel_on(request.ct.clone());
        if let Some(journal) = &mut journal {
            driver = driver.journal(&mut **journal);
        }
        if !approval::can_ask(request) {
            driver = driver.unattended();
        }
        match self.reporter.channel(request) {
            Some((listen, forward)) => {
                tokio::join!(driver.on_event(listen).into_future(), forward).0
            }
            None => driver.await,
        }
    }

    async fn call(
        &self,
        params: CallToolRequestParams,
        request: &Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = ToolCall::new(params.name, params.arguments.map_or(Value::Null, Value::Object));
        let (mut run, mut decision) = match params.request_state {
            Some(state) => {
                (self.paused.take(&state, &call)?, approval::answer_in(params.input_responses))
            }
            None => (self.begin(call.clone(), request), None),
        };
        loop {
            let asked = run.pending().next().map(|pending| pending.call);
            if let Some((call, decision)) = asked.zip(decision) {
                run.decide(call, decision)
                    .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
            }
            let stop = self.drive(&mut run, request).await;
            let Some(pending) = run.pending().next().filter(|_| stop.reason == StopReason::Waiting)
            else {
                let tool = run.calls().next().and_then(|(_, call, _)| self.by_name.get(&call.name));
                return export::result(&run, &stop, tool).map(Into::into);
            };
            let question = approval::question(pending)?;
            if is_stateless(request) {
                return self.paused.keep(run, call, question).map(Into::into);
            }
            decision = Some(approval::ask(question, request).await);
        }
    }
}

#[expect(deprecated, reason = "clients of the older revisions still use logging")]
impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(
            ServerCapabilities::builder().enable_logging().enable_tools().build(),
        );
        (info.server_info, info.instructions) =
            (crate::implementation(), self.server.instructions.clone());
        info
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: Request,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params(
                "the list has one page, and takes no cursor",
                None,
            ));
        }
        let offered = self.server.toolbox.offered(&Session::new(self.caller.clone()));
        let mut list = ListToolsResult::with_all_items(
            offered.iter().map(|tool| export::tool(tool)).collect(),
        );
        // It depends on who asks.
        list.cache_scope = Some(CacheScope::Private);
        Ok(list)
    }

    async fn set_level(
        &self,
        wish: rmcp::model::SetLevelRequestParams,
        _: Request,
    ) -> Result<(), ErrorData> {
        self.reporter.set_level(wish.level);
        Ok(())
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.by_name.get(name).map(export::tool)
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut calling = pin!(self.server.calls.track_future(self.call(params, &request)));
        if let Some(response) = self.server.shutdown.run_until_cancelled(&mut calling).await {
            return response;
        }
        request.ct.cancel();
        calling.await
    }
}
