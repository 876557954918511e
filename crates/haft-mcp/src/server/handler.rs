//! Answers one caller's requests.

use std::{
    pin::pin,
    sync::{Arc, Weak},
};

use haft::{
    Caller, CancellationToken, Decision, Definition, Effect, Run, Session, Stop, StopReason,
    ToolCall, run::Doubts,
};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};

use super::{
    Server,
    approval::{self, Paused},
    arguments,
    capacity::{Memory, Share},
    export, internal, is_stateless,
    report::Reporter,
    turn::Turn,
    undelivered::{Answer, Undelivered},
};

type Request = RequestContext<RoleServer>;

pub struct Handler {
    this: Weak<Self>,
    server: Server,
    caller: Caller,
    doubts: Mutex<Doubts>,
    turn: Turn,
    undelivered: Undelivered,
    paused: Paused,
    memory: Memory,
    reporter: Reporter,
}

impl Handler {
    pub fn new(server: Server, caller: Caller) -> Arc<Self> {
        let doubts = server.doubts.get(&caller).cloned().unwrap_or_default();
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            doubts: Mutex::new(doubts),
            turn: Turn::default(),
            undelivered: Undelivered::default(),
            server,
            caller,
            paused: Paused::default(),
            memory: Memory::default(),
            reporter: Reporter::default(),
        })
    }

    fn begin(&self, call: ToolCall, request: &Request) -> Run {
        let mut run = Run::new(self.caller.clone())
            .with_incidental_state(request.peer.clone())
            .with_doubts(&self.doubts.lock())
            .with_evidence(self.turn.for_next_call());
        let is_untrusted = |tool: &Definition| tool.untrusted || tool.untrusted_definition;
        let mut tools = self.server.toolbox.definitions();
        let found = tools.find(|tool| tool.is_for(&self.caller) && is_untrusted(tool));
        if let Some(Definition { name, .. }) = found.as_deref() {
            run.mark_untrusted(format!("possibly text from `{name}`, which this client can call"));
        }
        let mut tools = self.server.toolbox.definitions();
        if let Some(tool) = tools.find(|tool| tool.private && tool.is_for(&self.caller)) {
            run.mark_private(format!("possibly from `{}`, which this client can call", tool.name));
        }
        self.server.toolbox.submit([call], &mut run);
        run
    }

    async fn drive(&self, run: &mut Run, request: &Request, cancel: &CancellationToken) -> Stop {
        // One that is cancelled meanwhile is driven only to be stopped.
        let _turn = cancel.run_until_cancelled(self.server.running.acquire()).await;
        let mut journal = self.server.journals.as_ref().map(|make| make());
        let mut driver = self.server.toolbox.drive(run).cancel_on(cancel.clone());
        if let Some(journal) = &mut journal {
            driver = driver.journal(&mut **journal);
        }
        if !approval::can_ask(request) {
            driver = driver.refuse_unapproved();
        }
        match self.reporter.channel(request) {
            Some((listen, forward)) => {
                tokio::join!(driver.on_event(listen).into_future(), forward).0
            }
            None => driver.await,
        }
    }

    async fn call(&self, params: CallToolRequestParams, request: Request) -> Answer {
        let call = arguments::call_of(params.name.into(), params.arguments);
        let ((run, share), decision) = match params.request_state {
            Some(state) => {
                (self.paused.take(&state, &call)?, approval::answer_in(params.input_responses))
            }
            None => {
                let Some(share) = self.reserve(&call) else { return Ok(self.refuse_as_busy()) };
                ((self.begin(call.clone(), &request), share), None)
            }
        };
        let writes = self.tool_of(&run).is_some_and(|tool| tool.effect != Effect::Read);
        if !writes {
            let answer = self.answer(run, call, share, decision, &request, &request.ct);
            return self.server.calls.track_future(answer).await;
        }

        let connected = request.ct.clone();
        let write = match self.undelivered.take(&call) {
            Some(earlier) => earlier,
            None => {
                let this = self.this.upgrade().ok_or_else(|| internal("the server has ended"))?;
                let call = call.clone();
                self.server.calls.spawn(async move {
                    this.answer(run, call, share, decision, &request, &this.server.shutdown).await
                })
            }
        };
        let answer = connected.run_until_cancelled(self.undelivered.deliver(call, write)).await;
        answer.unwrap_or_else(|| Err(internal("the request was cancelled, and its write goes on")))
    }

    fn reserve(&self, call: &ToolCall) -> Option<Share> {
        loop {
            let share = self.memory.reserve(call);
            if share.is_some() || !self.paused.make_room() {
                return share;
            }
        }
    }

    fn refuse_as_busy(&self) -> CallToolResponse {
        self.server.log.write("a call was refused, because its caller has too many under way");
        let text =
            "Not run: too many of your calls are under way. Call again when some have ended.";
        CallToolResult::error(vec![ContentBlock::text(text)]).into()
    }

    fn tool_of(&self, run: &Run) -> Option<Arc<Definition>> {
        run.calls().next().and_then(|(_, call, _)| self.definition(&call.name))
    }

    fn definition(&self, name: &str) -> Option<Arc<Definition>> {
        self.server.toolbox.definition(name).filter(|tool| tool.is_for(&self.caller))
    }

    async fn answer(
        &self,
        mut run: Run,
        call: ToolCall,
        share: Share,
        mut decision: Option<Decision>,
        request: &Request,
        cancel: &CancellationToken,
    ) -> Answer {
        loop {
            let asked = run.pending().next().map(|pending| pending.call);
            if let Some((call, decision)) = asked.zip(decision) {
                if decision.approves() {
                    self.turn.begin();
                }
                let by = self.caller.id.as_deref().unwrap_or("the client's user");
                run.decide(call, decision.by(by)).map_err(internal)?;
            }
            let stop = self.drive(&mut run, request, cancel).await;
            if stop.reason == StopReason::JournalError {
                self.server.log.write(&format!("the journal failed: {}", stop.detail));
            }
            let Some(pending) = run.pending().next().filter(|_| stop.reason == StopReason::Waiting)
            else {
                self.doubts.lock().learn_from(&run);
                return export::result(&run, &stop, self.tool_of(&run).as_deref()).map(Into::into);
            };
            let question = approval::question(pending)?;
            if is_stateless(request) {
                return self.paused.keep(run, call, share, question).map(Into::into);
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
        self.server.toolbox.refresh().await;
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
        params: rmcp::model::SetLevelRequestParams,
        _: Request,
    ) -> Result<(), ErrorData> {
        self.reporter.set_level(params.level);
        Ok(())
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.definition(name).as_deref().map(export::tool)
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let connected = request.ct.clone();
        let mut calling = pin!(self.call(params, request));
        if let Some(response) = self.server.shutdown.run_until_cancelled(&mut calling).await {
            return response;
        }
        connected.cancel();
        calling.await
    }
}
