//! The same tests on SQLite and on PostgreSQL.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

use std::{future::poll_fn, task::Poll, time::Duration};

use haft::{
    Agent, Decision, Effect, Run, Secrets, StopReason, Tool, Value, json,
    model::{Response, Scripted},
};
use haft_journal::{Error, Location, Store};
use haft_testkit::assert_has;

/// A database, and a way to reach past the store into it.
struct Database {
    location: Location,
    _folder: Option<tempfile::TempDir>,
}

impl Database {
    fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            location: Location::File(folder.path().join("new folder/runs ?%20#.db")),
            _folder: Some(folder),
        }
    }

    fn postgres() -> Self {
        Self { location: Location::parse(haft_testkit::fresh_postgres()), _folder: None }
    }

    async fn open(&self) -> Store {
        Store::open(self.location.clone()).await.unwrap()
    }

    fn return_to_the_first_tables(&self) {
        self.sql("drop table haft_writes");
        self.sql("alter table haft_entries drop column format");
        self.sql("delete from haft_schema where version > 1");
    }

    /// The first column of each row, which must be text.
    fn sql(&self, sql: &str) -> String {
        match &self.location {
            Location::Postgres(url) => haft_testkit::psql(url, sql),
            Location::File(path) => {
                let connection = rusqlite::Connection::open(path).unwrap();
                let mut statement = connection.prepare(sql).unwrap();
                statement
                    .query_map([], |row| row.get::<_, String>(0))
                    .unwrap()
                    .map(Result::unwrap)
                    .collect()
            }
        }
    }
}

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() { super::$test(super::Database::sqlite()).await })*
        }
        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $test() { super::$test(super::Database::postgres()).await })*
        }
    };
}

on_both!(
    a_paused_run_resumes_whole_and_only_one_process_holds_it,
    secrets_are_not_stored_and_come_back_only_unchanged,
    runs_are_listed_found_and_deleted,
    stored_size_is_linear,
    stored_size_is_linear_when_a_wrapper_rewrites_the_history,
    a_copy_that_is_ahead_of_the_database_is_not_built_on,
    a_later_schema_or_a_damaged_run_is_refused,
    many_can_create_the_tables_at_once,
    format_1_still_opens,
    a_format_1_call_that_was_searched_for_resumes,
    format_2_still_opens,
    format_3_still_opens,
    a_secret_that_reads_like_the_format_is_concealed_only_in_free_text,
    a_driver_that_is_dropped_at_any_point_leaves_no_write_to_resume,
    the_first_tables_are_brought_up_to_date,
);

fn agent(script: impl IntoIterator<Item = Response>) -> Agent {
    let echo = |name, effect| {
        Tool::new(
            name,
            "Repeats.",
            effect,
            json!({"additionalProperties": true}),
            |arguments, _| async { Ok(arguments) },
        )
    };
    let length = Tool::new(
        "pay",
        "Pays.",
        Effect::Destructive,
        json!({"additionalProperties": true}),
        |arguments, _| async move { Ok(format!("{} characters", arguments.to_string().len())) },
    );
    Agent::builder(Scripted::new(script))
        .tools([echo("look", Effect::Read), length])
        .max_rounds(1000)
        .build()
        .unwrap()
}

async fn stored(
    store: &Store,
    prompt: &str,
    secrets: Secrets,
    script: impl IntoIterator<Item = Response>,
) -> Run {
    let mut run = Run::default();
    run.prompt(prompt);
    let mut journal = store.create(&run, &json!({"app": 1}), secrets).await.unwrap();
    agent(script).drive(&mut run).journal(&mut journal).await;
    journal.close().await;
    run
}

async fn a_paused_run_resumes_whole_and_only_one_process_holds_it(database: Database) {
    let reply = Response::call("look", json!({"odd": "\0 ' \u{2028}"})).and_call("pay", json!({}));
    let paused = stored(&database.open().await, "Pay\0.", Secrets::default(), [reply]).await;

    let (store, other) = (database.open().await, database.open().await);
    let (mut run, mut journal) = store.resume(paused.id(), Secrets::default()).await.unwrap();
    assert_eq!(
        (run.entries(), store.setup(run.id()).await.unwrap()),
        (paused.entries(), json!({"app": 1}))
    );
    assert!(matches!(other.resume(run.id(), Secrets::default()).await, Err(Error::Busy(_))));
    assert!(matches!(other.delete(run.id()).await, Err(Error::Busy(_))));

    assert_eq!(other.delete_idle(Duration::ZERO).await.unwrap(), 0);

    run.decide("1.2".parse().unwrap(), Decision::Approve).unwrap();
    agent([Response::text("Paid.")]).drive(&mut run).journal(&mut journal).await;
    journal.close().await;
    assert_eq!(other.resume(run.id(), Secrets::default()).await.unwrap().0.text(), "Paid.");
}

async fn secrets_are_not_stored_and_come_back_only_unchanged(database: Database) {
    let secrets = |token| {
        Secrets::new([("TOKEN", token), ("PIN", "12345678"), ("MODE", "succeeded")]).unwrap()
    };
    let (store, token) = (database.open().await, "tok\"en-4242");
    let arguments =
        json!({"pin": 12345678, token: [token], "forged": "[masked TOKEN 00000000000000000000]"});
    let script = [Response::call("look", json!({})), Response::call("pay", arguments)];
    let run = stored(&store, &format!("Use {token}."), secrets(token), script).await;

    let everything =
        database.sql("select entries from haft_entries union all select summary from haft_runs");
    assert!(
        !everything.contains("4242\\")
            && !everything.contains("en-4242")
            && !everything.contains(":12345678"),
        "{everything}"
    );
    assert_has!(
        format!("{:?}", store.load(run.id()).await.unwrap().messages()),
        "Use [masked TOKEN]."
    );
    let (resumed, journal) = store.resume(run.id(), secrets(token)).await.unwrap();
    assert_eq!(resumed.entries(), run.entries());
    journal.close().await;
    assert!(matches!(
        store.resume(run.id(), secrets("another-token")).await,
        Err(Error::SecretChanged(_))
    ));
}

async fn runs_are_listed_found_and_deleted(database: Database) {
    let store = database.open().await;
    let first = stored(&store, "First", Secrets::default(), [Response::text("One.")]).await;
    let second =
        stored(&store, "Second", Secrets::default(), [Response::call("pay", json!({}))]).await;
    let listed: Vec<_> = store
        .list(9)
        .await
        .unwrap()
        .into_iter()
        .map(|run| (run.prompt, run.stop, run.rounds))
        .collect();
    assert_eq!(
        listed,
        [
            ("Second".into(), Some(StopReason::Waiting), 1),
            ("First".into(), Some(StopReason::Answered), 0)
        ]
    );
    assert_eq!(store.find(&second.id()[..8].to_uppercase()).await.unwrap(), second.id());
    assert!(matches!(store.find("%").await, Err(Error::NotFound(_))));

    store.delete(first.id()).await.unwrap();
    assert!(matches!(store.load(first.id()).await, Err(Error::NotFound(_))));
    assert_eq!(store.delete_idle(Duration::from_secs(3600)).await.unwrap(), 0);
    assert_eq!(store.delete_idle(Duration::ZERO).await.unwrap(), 1);
    assert_eq!(database.sql("select entries from haft_entries"), "");
}

async fn stored_size_is_linear(database: Database) {
    let (store, mut sizes) = (database.open().await, Vec::new());
    for rounds in [20, 200] {
        let script =
            (0..rounds).map(|n| Response::call("look", json!({"n": n, "text": "x".repeat(500)})));
        let run = stored(&store, "Go.", Secrets::default(), script).await;
        sizes.push(
            database
                .sql(&format!("select entries from haft_entries where run = '{}'", run.id()))
                .len(),
        );
    }
    assert!((9 * sizes[0]..11 * sizes[0]).contains(&sizes[1]), "{sizes:?}");
}

/// Sends the latest three messages, and a new note in place of each earlier one.
struct Forgetful(Scripted);

#[haft::async_trait]
impl haft::Model for Forgetful {
    fn name(&self) -> &str {
        "forgetful"
    }

    async fn respond(
        &self,
        mut request: haft::model::Request,
        observe: haft::model::Observer<'_>,
    ) -> Result<Response, haft::model::ModelError> {
        let (old, latest) = request.messages.split_at(request.messages.len().saturating_sub(3));
        let notes =
            (0..old.len()).map(|n| haft::Message::User([format!("Cut {n}.").into()].into()));
        request.messages = notes.chain(latest.iter().cloned()).collect();
        self.0.respond(request, observe).await
    }
}

async fn stored_size_is_linear_when_a_wrapper_rewrites_the_history(database: Database) {
    let store = database.open().await;
    let mut sizes = Vec::new();
    for turns in [20, 200] {
        let model = Scripted::from_fn(|_| Ok(Response::text("x".repeat(500))));
        let agent = Agent::builder(Forgetful(model)).build().unwrap();
        let mut run = Run::default();
        let mut journal = store.create(&run, &json!({}), Secrets::default()).await.unwrap();
        for _ in 0..turns {
            run.prompt("Go.");
            agent.drive(&mut run).journal(&mut journal).await;
        }
        journal.close().await;
        let select = format!("select entries from haft_entries where run = '{}'", run.id());
        let stored = database.sql(&select);
        assert_has!(stored, "Cut 30.");
        sizes.push(stored.len());
    }
    assert!((9 * sizes[0]..11 * sizes[0]).contains(&sizes[1]), "{sizes:?}");
}

async fn a_later_schema_or_a_damaged_run_is_refused(database: Database) {
    let store = database.open().await;
    let run = stored(&store, "Go.", Secrets::default(), [Response::call("look", json!({}))]).await;
    database.sql("delete from haft_entries where position = 2");
    assert_has!(store.load(run.id()).await.unwrap_err(), "damaged at record 2");
    database.sql("update haft_runs set format = 99");
    assert_has!(store.load(run.id()).await.unwrap_err(), "upgrade Haft");
    database.sql("insert into haft_schema values (99)");
    assert!(matches!(Store::open(database.location.clone()).await, Err(Error::SchemaTooNew(99))));
}

async fn many_can_create_the_tables_at_once(database: Database) {
    let (a, b, c, d) =
        tokio::join!(database.open(), database.open(), database.open(), database.open());
    for store in [a, b, c, d] {
        assert!(store.list(1).await.unwrap().is_empty());
    }
}

async fn a_driver_that_is_dropped_at_any_point_leaves_no_write_to_resume(database: Database) {
    let store = database.open().await;
    for polls in 1.. {
        let write = Tool::new("save", "Saves.", Effect::Write, json!({}), |_, _| async { Ok(()) });
        let reply = Response::call("save", json!({})).and_call("save", json!({}));
        let model = Scripted::from_fn({
            let mut reply = Some(reply);
            move |_| Ok(reply.take().unwrap_or(Response::text("Done.")))
        });
        let agent = Agent::builder(model).tool(write).build().unwrap();
        let mut run = Run::default();
        run.prompt("Go.");
        let mut journal = store.create(&run, &Value::Null, Secrets::default()).await.unwrap();

        let mut driver = agent.drive(&mut run).journal(&mut journal).into_future();
        let mut left = polls;
        let ended = poll_fn(|context| {
            left -= 1;
            match driver.as_mut().poll(context) {
                Poll::Pending if left > 0 => Poll::Pending,
                poll => Poll::Ready(poll.is_ready()),
            }
        });
        let ended = ended.await;
        drop(driver);
        if polls % 2 == 0 {
            let stop = agent.drive(&mut run).journal(&mut journal).await;
            assert_eq!(stop.reason, StopReason::Answered, "{stop}");
        }
        journal.close().await;
        assert_eq!(store.load(run.id()).await.unwrap().entries(), run.entries());
        assert!(run.calls().all(|(.., result)| result.is_some()));
        if ended {
            return assert!(polls > 4);
        }
    }
}

async fn the_first_tables_are_brought_up_to_date(database: Database) {
    let run =
        stored(&database.open().await, "Hi", Secrets::default(), [Response::text("Hi")]).await;
    database.return_to_the_first_tables();
    let store = database.open().await;
    store.count_write().await.unwrap();
    assert_eq!(store.write_count().await.unwrap(), 1);
    assert_eq!(store.load(run.id()).await.unwrap().entries(), run.entries());
}

/// The fixture has every kind of record. Never change it: add another for a new format.
async fn format_1_still_opens(database: Database) {
    database.open().await.close().await;
    database.return_to_the_first_tables();
    let entries: Value = serde_json::from_str(include_str!("format-1.json")).unwrap();
    database.sql(
        "insert into haft_runs values ('00000000000000a1', 0, 1, 'ffffffffffffffff', 'null', '')",
    );
    database
        .sql(&format!("insert into haft_entries values ('00000000000000a1', 0, 0, '{entries}')"));
    let store = database.open().await;
    let run = store.load("00000000000000a1").await.unwrap();
    // The gate's note of a tool's root decides nothing any more.
    let mut expected = entries;
    expected[13]["record"]["finished"]["execution"].as_object_mut().unwrap().remove("root");
    assert_eq!(serde_json::to_value(run.entries()).unwrap(), expected);
    assert_eq!(
        (run.output(), run.calls().count(), run.usage().total()),
        (Some(&json!({"paid": true})), 2, 60)
    );
}

#[tokio::test]
async fn the_file_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let database = Database::sqlite();
    let store = database.open().await;
    let _journal = store.create(&Run::default(), &Value::Null, Secrets::default()).await.unwrap();
    let Location::File(path) = &database.location else { panic!() };
    let folder = path.parent().unwrap();
    let files: Vec<_> = std::fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path())
        .chain([folder.into()])
        .collect();
    assert!(
        files.len() >= 4
            && files.iter().all(|file| file.metadata().unwrap().permissions().mode() & 0o077 == 0),
        "{files:?}"
    );
}

async fn a_copy_that_is_ahead_of_the_database_is_not_built_on(database: Database) {
    let (store, mut run) = (database.open().await, Run::default());
    run.prompt("Go");
    let mut journal = store.create(&run, &json!({}), Secrets::default()).await.unwrap();
    let stored = run.entries().len();
    agent([Response::text("Done.")]).drive(&mut run).journal(&mut journal).await;
    journal.close().await;
    database.sql("delete from haft_entries where position > 0");
    let id = run.id().to_owned();
    let (resumed, _) = store.resume_from(&id, Some(run), Secrets::default()).await.unwrap();
    assert_eq!(resumed.entries().len(), stored);
}

async fn a_format_1_call_that_was_searched_for_resumes(database: Database) {
    const ID: &str = "00000000000000a2";
    database.open().await.close().await;
    database.return_to_the_first_tables();
    let call = json!({"id": "c", "name": "look", "arguments": {"a": 1}, "wrapped": true});
    let entries = json!([
        {"at": 1, "record": {"started": {"run": ID, "caller": {"id": null, "roles": []}}}},
        {"at": 2, "record": {"prompted": [{"text": "Go"}]}},
        {"at": 3, "record": {"replied": {"reply": {"calls": [call]}, "usage": {}}}},
    ]);
    database.sql(&format!(
        "insert into haft_runs values ('{ID}', 0, 1, 'ffffffffffffffff', 'null', '')"
    ));
    database.sql(&format!("insert into haft_entries values ('{ID}', 0, 0, '{entries}')"));

    let store = database.open().await;
    let (mut run, mut journal) = store.resume(ID, Secrets::default()).await.unwrap();
    agent([Response::text("Done.")]).drive(&mut run).journal(&mut journal).await;
    journal.close().await;
    let run = store.load(ID).await.unwrap();
    let (made, result) = run.messages()[1].calls_and_results().next().unwrap();
    assert_eq!(made.name, "call_tool");
    assert_eq!(made.arguments, json!({"name": "look", "arguments": {"a": 1}}));
    assert_eq!(result.text(), r#"{"a":1}"#);
    assert_eq!(run.calls().next().unwrap().1.name, "look");
    assert_eq!(run.text(), "Done.");
}

/// Stores the entries as that format's release did, and checks that they load whole.
async fn load_fixture(database: &Database, store: &Store, format: u32, entries: &str) -> Run {
    let entries: Value = serde_json::from_str(entries).unwrap();
    let id = entries[0]["record"]["started"]["run"].as_str().unwrap();
    database.sql(&format!(
        "insert into haft_runs values ('{id}', 0, {format}, 'ffffffffffffffff', 'null', '')"
    ));
    database.sql(&format!("insert into haft_entries values ('{id}', 0, 0, '{entries}', {format})"));
    let run = store.load(id).await.unwrap();
    assert_eq!(json!(run.entries()), entries);
    run
}

/// The fixture has every kind of record that format 3 added. Never change it.
async fn format_3_still_opens(database: Database) {
    let store = database.open().await;
    let run = load_fixture(&database, &store, 3, include_str!("format-3.json")).await;
    assert_eq!(run.cost(), Some(2.0));
    assert_has!(json!(run.visible_messages()), "Go", "In short");
    assert_has!(json!(run.messages()), "Head and tail");
}

/// The fixture has every kind of record that format 2 added. Never change it.
async fn format_2_still_opens(database: Database) {
    let store = database.open().await;
    let run = load_fixture(&database, &store, 2, include_str!("format-2.json")).await;
    let bodies: Vec<_> = run.attempts().map(|it| it.sent().unwrap().body().unwrap()).collect();
    assert_has!(bodies[0], "Be brief.", "Earlier", "max_tokens", "stream_options", "temperature");
    assert_has!(bodies[1], "In short");
    assert!(!bodies[1].contains("Earlier") && !bodies[1].contains("stream_options"));

    database.sql("update haft_entries set format = 99");
    assert_has!(store.load(run.id()).await.unwrap_err(), "upgrade Haft");
}

async fn a_secret_that_reads_like_the_format_is_concealed_only_in_free_text(database: Database) {
    let secrets = Secrets::new([("A", "succeeded"), ("B", "kind"), ("C", "1.1")]).unwrap();
    let script =
        [Response::call("look", json!({"kind": "zz succeeded 1.1"})), Response::text("Done.")];
    let store = database.open().await;
    let run = stored(&store, "Go", secrets.clone(), script).await;
    let masked = store.load(run.id()).await.unwrap();
    let (_, call, result) = masked.calls().next().unwrap();
    assert_eq!(call.arguments, json!({"[masked B]": "zz [masked A] [masked C]"}));
    assert!(!result.unwrap().is_error());
    assert_eq!(store.resume(run.id(), secrets).await.unwrap().0.entries(), run.entries());
}
