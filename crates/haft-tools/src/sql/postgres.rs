//! PostgreSQL, where a read-only transaction and the role's privileges enforce the rules.

use futures_util::TryStreamExt;
use haft::{Context, ToolError, Value};
use sqlx::{
    AssertSqlSafe, Column, Connection, Either, Executor, PgConnection, Row, SqlSafeStr,
    Statement as _, TypeInfo, ValueRef, postgres::PgRow, query, query_scalar, raw_sql,
};

use super::{Rows, Statement, rows};
use crate::template::as_text;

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

async fn connect(url: &str) -> Result<PgConnection, ToolError> {
    PgConnection::connect(url)
        .await
        .map_err(|error| ToolError::transient(format!("Cannot connect to the database: {error}")))
}

async fn refuse_powerful_role(connection: &mut PgConnection) -> Result<(), ToolError> {
    match query_scalar::<_, String>(POWERS).fetch_optional(connection).await.map_err(failed)? {
        None => Ok(()),
        Some(power) => Err(ToolError::new(format!(
            "the database role {power}, so the model's own SQL could reach the server's files, \
             programs or other sessions; connect as a role that has only the tables it needs"
        ))),
    }
}

pub async fn tables(url: &str) -> Result<String, ToolError> {
    let mut connection = connect(url).await?;
    refuse_powerful_role(&mut connection).await?;
    let tables: Vec<String> =
        query_scalar(TABLES).fetch_all(&mut connection).await.map_err(failed)?;
    let _ = connection.close().await;
    Ok(tables.join("\n"))
}

pub async fn execute(
    url: &str,
    statement: &Statement,
    mut rows: Rows,
    context: &Context,
) -> Result<Rows, ToolError> {
    let mut connection = connect(url).await?;
    if statement.untrusted {
        refuse_powerful_role(&mut connection).await?;
    }
    connection
        .execute(if statement.writes { "begin" } else { "begin read only" })
        .await
        .map_err(failed)?;
    let timeout = context.tool().timeout.as_millis().min(i32::MAX as u128).to_string();
    let backend: i32 =
        query_scalar(BEGIN_CALL).bind(timeout).fetch_one(&mut connection).await.map_err(failed)?;

    let Some(outcome) = context
        .cancellation()
        .run_until_cancelled(collect(&mut connection, statement, &mut rows))
        .await
    else {
        // A statement can trap its own timeout, but not this.
        connect(url)
            .await?
            .execute(query("select pg_terminate_backend($1)").bind(backend))
            .await
            .map_err(failed)?;
        return Err(ToolError::new(()));
    };
    outcome.map_err(failed)?;
    if statement.writes {
        connection.execute("commit").await.map_err(|error| match error {
            sqlx::Error::Database(_) => failed(error),
            _ => ToolError::cut_short(format!("The connection was lost while committing: {error}")),
        })?;
    }
    // Closing rolls back all else, and stops a query that has more rows.
    let _ = connection.close().await;
    Ok(rows)
}

async fn collect(
    connection: &mut PgConnection,
    statement: &Statement,
    rows: &mut Rows,
) -> sqlx::Result<()> {
    let sql = bind(connection, statement).await?;
    // Unlike a prepared statement, this gives values of every type as the server writes them.
    let mut results = connection.fetch_many(raw_sql(AssertSqlSafe(sql)));
    let mut named = false;
    while (statement.writes || !rows.is_full)
        && let Some(result) = results.try_next().await?
    {
        match result {
            Either::Left(done) if statement.writes => rows.changed = Some(done.rows_affected()),
            Either::Left(_) => {}
            Either::Right(row) => {
                if !std::mem::replace(&mut named, true) {
                    rows.name_columns(row.columns().iter().map(Column::name));
                }
                rows.push(
                    (0..row.len())
                        .map(|column| as_json(&row, column).unwrap_or_else(|| "null".into())),
                );
            }
        }
    }
    Ok(())
}

/// Has the server refuse several statements and name each parameter's type. Each value is then
/// bound into a setting, which the returned SQL reads and casts, so no value is ever SQL.
async fn bind(connection: &mut PgConnection, statement: &Statement) -> sqlx::Result<String> {
    let numbered = statement.query.render(|index, after| {
        // `is null` alone gives the server no type to infer.
        let only_tested =
            after.trim_start().get(..3).is_some_and(|word| word.eq_ignore_ascii_case("is "));
        format!("${}{}", index + 1, if only_tested { "::text" } else { "" })
    });
    let prepared = connection.prepare(AssertSqlSafe(numbered).into_sql_str()).await?;
    let types = prepared.parameters().and_then(Either::left).unwrap_or_default();

    let mut expressions = Vec::new();
    for (index, (value, kind)) in statement.values.iter().zip(types).enumerate() {
        let set = query_scalar("select format_type($1, -1), set_config($2, $3, true)");
        let kind: String = set
            .bind(kind.oid())
            .bind(format!("haft.p{index}"))
            .bind(as_text(value))
            .fetch_one(&mut *connection)
            .await?;
        let setting = format!("current_setting('haft.p{index}')");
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

fn as_json(row: &PgRow, column: usize) -> Option<String> {
    let value = row.try_get_raw(column).ok()?;
    let written = value.as_str().ok()?;
    Some(match value.type_info().name() {
        "BOOL" => (written == "t").to_string(),
        "INT2" | "INT4" | "INT8" | "OID" | "FLOAT4" | "FLOAT8" | "NUMERIC" => rows::number(written),
        "JSON" | "JSONB" => written.to_owned(),
        _ => rows::text(written),
    })
}

fn failed(error: sqlx::Error) -> ToolError {
    match error.as_database_error() {
        Some(refusal) => {
            ToolError::new(format!("The query failed, and changed nothing: {}", refusal.message()))
        }
        None => ToolError::transient(format!("The query failed, and changed nothing: {error}")),
    }
}
