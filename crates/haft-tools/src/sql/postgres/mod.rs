//! PostgreSQL, where a read-only transaction and the role's privileges enforce the rules.

mod connection;
mod tls;

use std::pin::pin;

use futures_util::TryStreamExt;
use haft::{Context, ToolError, Value, text::with_causes};
use tokio_postgres::{Client, Error, SimpleQueryMessage, types::Type};

use super::{Rows, Statement, rows::Cell};
use crate::template::as_text;
use connection::{Connection, MAX_BYTES};

/// What the connected role can do, or can become, that reaches outside the database.
const POWERS: &str = "
    with mine as (select * from pg_roles where pg_has_role(session_user, oid, 'member'))
    select 'is a superuser' from mine where rolsuper
    union all select 'can create roles or replicate' from mine where rolcreaterole or rolreplication
    union all select 'is a member of ' || rolname from mine where rolname in
        ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend')
    union all select 'can call ' || proname from pg_proc, mine
        where proname in ('pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'lo_import', 'lo_export', 'dblink', 'dblink_exec', 'dblink_connect')
        and has_function_privilege(mine.oid, pg_proc.oid, 'execute')
    limit 1";
const TABLES: &str = "
    select format('%s(%s)', c.oid::regclass, string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' order by attnum))
        || coalesce((select ' ' || string_agg(pg_get_constraintdef(k.oid), ' ' order by conname) from pg_constraint k where conrelid = c.oid and contype in ('p', 'f')), '')
    from pg_class c join pg_namespace n on n.oid = relnamespace join pg_attribute on attrelid = c.oid
    where relkind in ('r', 'v', 'm', 'p', 'f') and not relispartition and attnum > 0 and not attisdropped
        and nspname not in ('pg_catalog', 'information_schema') and has_column_privilege(c.oid, attnum, 'select')
    group by c.oid order by 1";
/// As the first query it also fixes the transaction's mode. The second setting, where the server
/// has it, ends the query if Haft dies.
const BEGIN_CALL: &str = "
    select pg_backend_pid(), set_config('statement_timeout', $1, true), (
        select set_config(name, '500', false) from pg_settings
        where name = 'client_connection_check_interval' and version() like '%linux%')";

async fn connect(url: &str) -> Result<Connection, ToolError> {
    Connection::open(url).await.map_err(|error| {
        ToolError::transient(format!("Cannot connect to the database: {}", with_causes(&*error)))
    })
}

/// The first column of a query's rows.
async fn texts(client: &Client, sql: &str) -> Result<Vec<String>, ToolError> {
    let rows = client.query_typed(sql, &[]).await.map_err(failed)?;
    rows.iter().map(|row| row.try_get(0).map_err(failed)).collect()
}

async fn refuse_powerful_role(client: &Client) -> Result<(), ToolError> {
    match texts(client, POWERS).await?.first() {
        None => Ok(()),
        Some(power) => Err(ToolError::new(format!(
            "the database role {power}, so the model's own SQL could reach the server's files, \
             programs or other sessions; connect as a role that has only the tables it needs"
        ))),
    }
}

pub async fn tables(url: &str) -> Result<String, ToolError> {
    let connection = connect(url).await?;
    refuse_powerful_role(&connection.client).await?;
    Ok(texts(&connection.client, TABLES).await?.join("\n"))
}

pub async fn execute(
    url: &str,
    statement: &Statement,
    mut rows: Rows,
    context: &Context,
) -> Result<Rows, ToolError> {
    let connection = connect(url).await?;
    let client = &connection.client;
    if statement.untrusted {
        refuse_powerful_role(client).await?;
    }
    let begin = if statement.writes { "begin" } else { "begin read only" };
    client.batch_execute(begin).await.map_err(failed)?;
    let timeout = context.tool().timeout.as_millis().min(i32::MAX as u128).to_string();
    let begun = client.query_one(BEGIN_CALL, &[&timeout]).await;
    let backend: i32 = begun.and_then(|row| row.try_get(0)).map_err(failed)?;

    let collecting = collect(client, statement, &mut rows);
    let Some(outcome) = context.cancellation().run_until_cancelled(collecting).await else {
        // A statement can trap its own timeout, but not this.
        let terminate = format!("select pg_terminate_backend({backend})");
        connect(url).await?.client.batch_execute(&terminate).await.map_err(failed)?;
        return Err(ToolError::new(()));
    };
    if outcome.is_err() && connection.is_exhausted() {
        return Err(ToolError::new(format!(
            "The query failed, and changed nothing: its rows have more than {} MiB. Select less.",
            MAX_BYTES >> 20
        )));
    }
    outcome.map_err(failed)?;
    if statement.writes {
        client.batch_execute("commit").await.map_err(|error| match error.as_db_error() {
            Some(_) => failed(error),
            None => {
                ToolError::cut_short(format!("The connection was lost while committing: {error}"))
            }
        })?;
    }
    Ok(rows)
}

async fn collect(client: &Client, statement: &Statement, rows: &mut Rows) -> Result<(), Error> {
    let numbered = statement.query.render(|index, after| {
        // `is null` alone gives the server no type to infer.
        let only_tested =
            after.trim_start().get(..3).is_some_and(|word| word.eq_ignore_ascii_case("is "));
        format!("${}{}", index + 1, if only_tested { "::text" } else { "" })
    });
    // This has the server refuse several statements, and name the types.
    let prepared = client.prepare(&numbered).await?;
    rows.name_columns(prepared.columns().iter().map(|column| column.name()));
    let sql = bind(client, statement, prepared.params()).await?;

    // Unlike a prepared statement, this gives values of every type as the server writes them.
    let mut results = pin!(client.simple_query_raw(&sql).await?);
    while (statement.writes || !rows.is_full)
        && let Some(result) = results.try_next().await?
    {
        match result {
            SimpleQueryMessage::CommandComplete(count) if statement.writes => {
                rows.changed = Some(count)
            }
            SimpleQueryMessage::Row(row) => {
                let columns = prepared.columns().iter().enumerate();
                rows.push(
                    columns
                        .map(|(at, column)| cell(row.try_get(at).ok().flatten(), column.type_())),
                );
            }
            _ => {}
        }
    }
    Ok(())
}

/// Binds each value into a setting, which the returned SQL reads and casts, so no value is ever SQL.
async fn bind(client: &Client, statement: &Statement, types: &[Type]) -> Result<String, Error> {
    let mut expressions = Vec::new();
    for (index, (value, kind)) in statement.values.iter().zip(types).enumerate() {
        let name = format!("haft.p{index}");
        let set = "select format_type($1, -1), set_config($2, $3, true)";
        let row = client.query_one(set, &[&kind.oid(), &name, &as_text(value)]).await?;
        let kind: String = row.try_get(0)?;
        let setting = format!("current_setting('{name}')");
        expressions.push(match value {
            Value::Null => format!("(null::{kind})"),
            Value::Array(_) if kind.ends_with("[]") => {
                format!("(array(select json_array_elements_text({setting}::json))::{kind})")
            }
            _ => format!("({setting}::{kind})"),
        });
    }
    Ok(statement.query.render(|index, _| expressions.get(index).cloned().unwrap_or_default()))
}

fn cell<'a>(written: Option<&'a str>, kind: &Type) -> Cell<'a> {
    let Some(written) = written else { return Cell::Json("null") };
    match kind.name() {
        "bool" => Cell::Json(if written == "t" { "true" } else { "false" }),
        "int2" | "int4" | "int8" | "oid" | "float4" | "float8" | "numeric" => {
            Cell::Number(written.into())
        }
        "json" | "jsonb" => Cell::Json(written),
        _ => Cell::Text(written.into()),
    }
}

fn failed(error: Error) -> ToolError {
    const START: &str = "The query failed, and changed nothing";
    let Some(refusal) = error.as_db_error() else {
        return ToolError::transient(format!("{START}: {}", with_causes(&error)));
    };
    let mut text = format!("{START}: {}", refusal.message());
    for (label, more) in [("DETAIL", refusal.detail()), ("HINT", refusal.hint())] {
        text.extend(more.map(|more| format!("\n{label}: {more}")));
    }
    ToolError::new(text)
}
