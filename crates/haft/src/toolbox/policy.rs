//! Decides whether a valid call needs a person: by its rules, its effect and earlier answers.

use std::{borrow::Cow, sync::Arc};

use serde_json::Value;

use super::{
    Toolbox,
    compile::Compiled,
    destinations::{covers, destinations},
    rules::{CompiledRule, Judge, has_room},
};
use crate::{
    AskCause, CallId, CheckedCall, Effect, Pending, RuleAction, Run, Tool,
    run::{Standing, Trust},
    text::{preview, shorten},
};

/// How much of the prompt a question quotes, in characters.
const QUOTED_PROMPT: usize = 500;

/// Why a person is asked.
pub(super) struct Question {
    pub cause: AskCause,
    pub reason: String,
    /// The `ask` rule that matched.
    pub rule: Option<Arc<str>>,
}

/// What lets a call run that its effect would not.
pub(super) enum Permit {
    Rule(Arc<CompiledRule>),
    /// The "always" that was given about this call.
    Standing(CallId),
}

impl Question {
    pub fn new(cause: AskCause, reason: String) -> Self {
        Self { cause, reason, rule: None }
    }
}

/// A valid call.
pub(super) struct Policy<'a> {
    toolbox: &'a Toolbox,
    compiled: &'a Compiled,
    call: &'a CheckedCall<'a>,
    run: &'a Run,
    /// The arguments with their path as the tool resolves it, once that is needed.
    resolved: std::cell::OnceCell<Cow<'a, Value>>,
}

impl<'a> Policy<'a> {
    pub fn new(
        toolbox: &'a Toolbox,
        compiled: &'a Compiled,
        call: &'a CheckedCall<'a>,
        run: &'a Run,
    ) -> Self {
        Self { toolbox, compiled, call, run, resolved: Default::default() }
    }

    fn resolved(&self) -> &Value {
        self.resolved.get_or_init(|| self.compiled.tool.resolve_path(self.call.arguments))
    }

    /// Gives the default if the tool has no rules.
    fn by_rules<'s, T: Default>(
        &'s self,
        ask: impl FnOnce(Judge<'s>, &crate::run::Known) -> T,
    ) -> T {
        if self.compiled.rules.is_empty() {
            return T::default();
        }
        let judge = Judge {
            rules: &self.compiled.rules,
            effect: self.call.tool.effect,
            run: &self.run.id,
            call: self.call.id,
            arguments: self.call.arguments,
            resolved: self.resolved(),
        };
        self.toolbox.rules().consult(self.run, |known| ask(judge, known))
    }

    pub fn denying_rule(&self) -> Option<Arc<CompiledRule>> {
        self.by_rules(|judge, known| judge.matching(RuleAction::Deny, known).next().cloned())
    }

    /// For a call that no rule denies, and that nobody has been asked about.
    pub fn weigh(&self) -> Result<Option<Permit>, Question> {
        let tool = self.call.tool;
        let trust = self.run.trust();
        if let Some(doubt) = trust.doubts.about(&tool.name).find(|doubt| doubt.holds_whole_tool) {
            let reason = format!("call {} of this tool has an unknown outcome", doubt.place.call);
            return Err(Question::new(AskCause::UnknownOutcome, reason));
        }
        let standing: Vec<_> =
            trust.standing_approvals(&tool.name).filter(|it| self.is_covered_by(it)).collect();
        // An "always" settles only the rule that its own question was about.
        let asking: Vec<_> =
            self.by_rules(|judge, known| judge.matching(RuleAction::Ask, known).collect());
        let is_settled = |rule: &CompiledRule| {
            standing.iter().any(|it| it.asked.rule.as_ref() == Some(&rule.label))
        };
        if let Some(rule) = asking.iter().find(|rule| !is_settled(rule)) {
            let about = crate::text::quoted(rule.arguments());
            let about = if about.is_empty() { about } else { format!(", because of {about}") };
            let reason = format!("{} says so{about}", rule.label);
            return Err(Question { cause: AskCause::Rule, reason, rule: Some(rule.label.clone()) });
        }

        let outcome = self.by_effect().and_then(|permit| self.by_hooks().map(|()| permit));
        match standing.last() {
            Some(Standing { asked, .. }) if outcome.is_err() || !asking.is_empty() => {
                match changes_since(asked, &self.compiled.tool, None) {
                    Some(question) => Err(question),
                    None => Ok(Some(Permit::Standing(asked.call))),
                }
            }
            _ => outcome,
        }
    }

    fn is_covered_by(&self, standing: &Standing) -> bool {
        let approved = &standing.asked.destinations;
        !standing.is_limited
            || self.toolbox.rules().consult(self.run, |known| {
                covers(approved, &self.compiled.tool, self.resolved(), known)
            })
    }

    fn by_effect(&self) -> Result<Option<Permit>, Question> {
        let tool = self.call.tool;
        let trust = self.run.trust();
        if let Some((untrusted, private)) = trust.exposure().filter(|_| tool.outbound) {
            let reason = format!(
                "the tool can send data out, and the model had seen both untrusted text \
                 ({untrusted}) and private data ({private})"
            );
            return Err(Question::new(AskCause::PrivateData, reason));
        }
        if !tool.has_consequences() || self.compiled.allowed {
            return Ok(None);
        }
        if tool.effect != Effect::Destructive && !trust.is_untrusted() {
            return Ok(None);
        }
        if let Some(rule) = self.by_rules(|judge, known| judge.allowing(known).cloned()) {
            return Ok(Some(Permit::Rule(rule)));
        }
        let mut question = question_by_effect(tool.effect, trust);
        for miss in self.by_rules(|judge, known| judge.explain_misses(known)) {
            question.reason += &format!("; {miss}");
        }
        Err(question)
    }

    fn by_hooks(&self) -> Result<(), Question> {
        match self.toolbox.hooks().iter().find_map(|hook| hook.reason_to_ask(self.call)) {
            Some(reason) => Err(Question::new(AskCause::Hook, reason)),
            None => Ok(()),
        }
    }

    /// The question with all that a person needs to answer it.
    pub fn put(&self, Question { cause, reason, rule }: Question) -> Pending {
        let tool = &self.compiled.tool;
        let mut preview = tool.preview.as_ref().and_then(|preview| preview(self.call.arguments));
        if let Some(preview) = &mut preview {
            self.toolbox.secrets().mask_in_place(&mut preview.text);
        }
        let prompt = self.run.latest_prompt();
        Pending {
            call: self.call.id,
            name: tool.definition.name.clone(),
            arguments: self.call.arguments.clone(),
            cause: Some(cause),
            reason,
            rule,
            prompt: prompt.map(|it| shorten(&self.toolbox.secrets().mask(&it), QUOTED_PROMPT)),
            preview,
            destinations: destinations(tool, self.resolved()),
            tool: tool.identity(),
            repeats: None,
        }
    }
}

impl Toolbox {
    /// Puts what permits a call on record. Returns false if another run that shares this one's
    /// evidence has just taken the rule's last call.
    pub(super) fn use_permit(
        &self,
        permit: &Permit,
        effect: Effect,
        id: CallId,
        run: &mut Run,
    ) -> bool {
        let label = match permit {
            Permit::Standing(call) => format!("the \"always\" about call {call}").into(),
            Permit::Rule(rule) => {
                let is_counted = self.rules().consult(run, |known| {
                    let has_room = has_room(rule, effect, &run.id, id, known);
                    if has_room && rule.limit(effect).is_some() {
                        known.count_use(&rule.label, &run.id, id);
                    }
                    has_room
                });
                if !is_counted {
                    return false;
                }
                rule.label.clone()
            }
        };
        run.note_ruling(id, label);
        true
    }
}

fn question_by_effect(effect: Effect, trust: &Trust) -> Question {
    let (cause, fact) = match effect {
        Effect::Destructive => (AskCause::Destructive, "is destructive"),
        Effect::Write => (AskCause::UntrustedText, "writes"),
        Effect::Read => (AskCause::UntrustedText, "can send data out"),
    };
    let reason = match trust.untrusted_source() {
        Some(source) => format!("the tool {fact}, and the model had seen untrusted text: {source}"),
        None => format!("the tool {fact}"),
    };
    Question::new(cause, reason)
}

/// Says what is no longer as a person approved it, if anything is.
pub(super) fn changes_since(
    approved: &Pending,
    tool: &Tool,
    arguments: Option<&Value>,
) -> Option<Question> {
    let identity = tool.identity();
    let parts = identity.as_object().into_iter().flatten();
    let parts = parts.map(|(part, now)| (part.as_str(), &approved.tool[part], now));
    let changes: Vec<_> = parts
        .chain(arguments.map(|now| ("arguments", &approved.arguments, now)))
        .filter(|(_, then, now)| then != now)
        .map(|(part, then, now)| match (preview(then), preview(now)) {
            (then, now) if then == now => part.to_owned(),
            (then, now) => format!("{part} (from {then} to {now})"),
        })
        .collect();
    if changes.is_empty() {
        return None;
    }
    let reason = format!("changed since it was approved: {}", changes.join(", "));
    Some(Question::new(AskCause::Changed, reason))
}
