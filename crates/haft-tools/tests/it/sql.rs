use std::time::Duration;

use haft::{Effect, json};
use haft_testkit::{assert_has, eventually, fresh_postgres, psql};
use haft_tools::{Database, Sql};

use crate::*;

const SHOP: &str = "create table orders (id bigint primary key, owner text, note text);
    insert into orders values (9007199254740993, 'alex', 'a'), (2, 'blake', null), (3, 'alex', 'c');";
const ENDLESS: &str = "with recursive n(i) as (select 1 union all select i + 1 from n)";

fn sqlite(folder: &Path) -> Sql {
    rusqlite::Connection::open(folder.join("shop.db")).unwrap().execute_batch(SHOP).unwrap();
    Sql::new(Database::Sqlite(folder.join("shop.db")))
}

/// The shop as an ordinary role sees it, the superuser's URL, and the role's name.
fn postgres() -> (Sql, String, String) {
    let url = fresh_postgres();
    let role = url.rsplit('/').next().unwrap().to_owned();
    psql(&url, &format!("{SHOP} create role {role} login; grant all on orders to {role}"));
    (Sql::new(Database::parse(&url.replace("postgres@", &format!("{role}@")))), url, role)
}

fn fixed(sql: &Sql, effect: Effect, query: &str) -> Tool {
    sql.clone()
        .query("t", "Queries.", effect, json!({"properties": {"id": {}, "note": {}}}), query)
        .unwrap()
}

async fn own(sql: &Sql, effect: Effect, query: &str) -> ToolResult {
    let tool = sql.clone().any_query("t", "", effect).await.unwrap();
    call_tool(&tool.timeout(Duration::from_secs(2)), json!({"query": query})).await
}

async fn behaves_alike(sql: Sql) {
    let mine = fixed(
        &sql,
        Effect::Read,
        "select id, ':x' as \":y\" from orders -- :z\n where owner = {caller.id} and (:note is null or note = :note) order by id",
    );
    assert_eq!(
        success(call_tool(&mine, json!({})).await),
        r#"{"rows":[{"id":3,":y":":x"},{"id":9007199254740993,":y":":x"}]}"#
    );
    assert_eq!(success(call_tool(&mine, json!({"note": "x' or '1'='1"})).await), r#"{"rows":[]}"#);

    let update =
        fixed(&sql, Effect::Write, "update orders set note = :note where id = :id returning note");
    assert_eq!(
        success(call_tool(&update, json!({"id": 9007199254740993u64, "note": "'; --"})).await),
        r#"{"rows":[{"note":"'; --"}],"changed":1}"#
    );

    let described = sql.clone().any_query("t", "The shop.", Effect::Read).await.unwrap();
    assert_has!(described.definition().description, "The shop.", "orders", "owner text");
    assert!(sql.clone().any_query("t", "", Effect::Write).await.is_err());
    for query in [
        "delete from orders",
        "select 1; delete from orders",
        "commit; delete from orders",
        "with gone as (select 1) delete from orders",
        "create temp table t (a int)",
    ] {
        failure(own(&sql, Effect::Read, query).await);
    }
    failure(own(&sql, Effect::Destructive, "delete from orders; select 1").await);
    failure(own(&sql, Effect::Destructive, "update orders set id = 1").await);
    assert_eq!(
        success(own(&sql, Effect::Read, "select count(*) as n, min(id) as n from orders;").await),
        r#"{"rows":[{"n":3,"n_2":2}]}"#
    );

    let capped: Value = serde_json::from_str(&success(
        own(&sql.clone().max_rows(5), Effect::Read, &format!("{ENDLESS} select i from n")).await,
    ))
    .unwrap();
    assert_eq!(
        (capped["rows"].as_array().unwrap().len(), capped["truncated"].is_string()),
        (5, true)
    );
    assert_has!(
        failure(own(&sql, Effect::Read, &format!("{ENDLESS} select count(*) from n")).await),
        "timed out"
    );
    assert_has!(
        success(
            own(&sql.max_rows(1), Effect::Destructive, "delete from orders returning id").await
        ),
        r#""changed":3"#
    );
}

#[tokio::test]
async fn sqlite_binds_caps_and_stops() {
    behaves_alike(sqlite(tempfile::tempdir().unwrap().path())).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_binds_caps_and_stops() {
    behaves_alike(postgres().0).await;
}

#[tokio::test]
async fn sqlite_reaches_no_other_file_and_changes_no_setting() {
    let folder = tempfile::tempdir().unwrap();
    let (sql, other) =
        (sqlite(folder.path()), folder.path().join("other.db").display().to_string());
    for effect in [Effect::Read, Effect::Destructive] {
        for query in [
            &format!("attach '{other}' as o"),
            &format!("vacuum into '{other}'"),
            "pragma query_only = 0",
            "pragma user_version = 1",
            "pragma writable_schema = 1",
            "select load_extension('x')",
            "commit",
        ] {
            failure(own(&sql, effect, query).await);
        }
    }
    assert_has!(
        success(own(&sql, Effect::Read, "select name from pragma_table_info('orders')").await),
        "owner"
    );
    assert_eq!(
        success(own(&sql, Effect::Read, "select 0.1 a, 1e999 b, x'00ff' c").await),
        r#"{"rows":[{"a":0.1,"b":"inf","c":"\\x00ff"}]}"#
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    for (query, message) in [
        ("select :idd", "did you mean `:id`"),
        ("select '{id}'", "without quotes or braces"),
        ("delete from orders", "this query writes"),
        ("selec 1", "syntax error"),
    ] {
        assert_has!(
            sql.clone()
                .query("t", "", Effect::Read, json!({"properties": {"id": {}}}), query)
                .unwrap_err(),
            message
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_infers_types_keeps_numbers_exact_and_really_stops() {
    let (sql, admin, role) = postgres();
    let typed = fixed(
        &sql,
        Effect::Read,
        "select date '2027-01-02' > :note as late, 3 = any(:id) as has, $a$:b$a$ || e'\\':c' as text",
    );
    assert_eq!(
        success(call_tool(&typed, json!({"note": "2026-12-31", "id": [2, 3]})).await),
        r#"{"rows":[{"late":true,"has":true,"text":":b':c"}]}"#
    );
    let exact =
        own(&sql, Effect::Read, "select 12345678901234567890.10 a, 'NaN'::float b, '[1]'::jsonb c")
            .await;
    assert_eq!(success(exact), r#"{"rows":[{"a":12345678901234567890.10,"b":"NaN","c":[1]}]}"#);

    failure(
        own(
            &sql,
            Effect::Read,
            "do $$ begin set transaction read write; delete from orders; end $$",
        )
        .await,
    );
    success(own(&sql, Effect::Destructive, "set search_path = nowhere").await);
    success(own(&sql, Effect::Read, "select * from orders").await);

    let stubborn = "do $$ begin loop begin perform pg_sleep(9); exception when query_canceled then null; end; end loop; end $$";
    assert_has!(failure(own(&sql, Effect::Read, stubborn).await), "timed out");
    let sessions = format!("select count(*) from pg_stat_activity where usename = '{role}'");
    // On another thread, so that this one can close the connections meanwhile.
    let stopped = move || eventually("the query has stopped", || psql(&admin, &sessions) == "0");
    tokio::task::spawn_blocking(stopped).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_models_own_sql_is_refused_a_powerful_role() {
    for grant in [
        "alter role {} superuser",
        "grant pg_read_server_files to {}",
        "grant pg_execute_server_program to {}",
        "grant pg_signal_backend to {}",
        "grant execute on function pg_read_file(text) to {}",
    ] {
        let (sql, admin, role) = postgres();
        let made_before = sql.clone().any_query("t", "", Effect::Read).await.unwrap();
        psql(&admin, &grant.replace("{}", &role));
        assert_has!(sql.any_query("t", "", Effect::Read).await.unwrap_err(), "the database role");
        assert_has!(
            failure(call_tool(&made_before, json!({"query": "select 1"})).await),
            "the database role"
        );
    }
}

#[tokio::test]
async fn sqlite_reads_see_other_writers_and_a_file_that_was_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let count = fixed(&sqlite(folder.path()), Effect::Read, "select count(*) as n from orders");
    let run = |file, sql| rusqlite::Connection::open(folder.path().join(file))?.execute_batch(sql);
    assert_has!(success(call_tool(&count, json!({})).await), r#""n":3"#);
    run("shop.db", "delete from orders where id = 2").unwrap();
    assert_has!(success(call_tool(&count, json!({})).await), r#""n":2"#);
    run("new.db", "create table orders (id)").unwrap();
    std::fs::rename(folder.path().join("new.db"), folder.path().join("shop.db")).unwrap();
    assert_has!(success(call_tool(&count, json!({})).await), r#""n":0"#);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_answers_as_psql_does_and_bounds_a_row() {
    let (sql, url, role) = postgres();
    psql(&url, &format!("alter role {role} set timezone = 'Asia/Tokyo'"));
    let day = own(&sql, Effect::Read, "select '2031-03-01 08:00+09'::timestamptz::date as day");
    assert_has!(success(day.await), "2031-03-01");
    assert_has!(failure(own(&sql, Effect::Read, "select ownr from orders").await), "HINT", "owner");
    let huge = fixed(&sql, Effect::Read, "select repeat('x', 70000000)");
    assert_has!(failure(call_tool(&huge, json!({})).await), "64 MiB");
}

#[tokio::test]
#[ignore = "needs PostgreSQL with TLS, and PgBouncer"]
async fn postgres_is_reached_through_tls_and_a_pooler() {
    let [url, certificate, pooler] =
        ["HAFT_TEST_POSTGRES", "HAFT_TEST_POSTGRES_CERTIFICATE", "HAFT_TEST_PGBOUNCER"]
            .map(haft_testkit::service);
    let is_encrypted = async |url: String| {
        let query = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
        let tool = fixed(&Sql::new(Database::parse(&url)), Effect::Read, query);
        call_tool(&tool, json!({})).await.text().into_owned()
    };
    let by_name = url.replace("127.0.0.1", "localhost");
    for (url, expected) in [
        (url.clone(), "true"),
        (format!("{url}?sslmode=disable"), "false"),
        (format!("{url}?sslmode=verify-ca"), "Cannot connect"),
        (format!("{url}?sslmode=verify-ca&sslrootcert={certificate}"), "true"),
        (format!("{url}?sslmode=verify-full&sslrootcert={certificate}"), "Cannot connect"),
        (format!("{by_name}?sslmode=verify-full&sslrootcert={certificate}"), "true"),
        (pooler, "rows"),
    ] {
        assert_has!(is_encrypted(url).await, expected);
    }
}

#[tokio::test]
async fn sqlite_bounds_a_row_of_many_large_values() {
    let folder = tempfile::tempdir().unwrap();
    let wide =
        format!("select {} from (select zeroblob(1000000) x)", vec!["hex(x)"; 200].join(","));
    assert_has!(failure(own(&sqlite(folder.path()), Effect::Read, &wide).await), "128 MiB");
}
