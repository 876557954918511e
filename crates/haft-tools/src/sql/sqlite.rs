//! SQLite, where the connection's mode and its authoriser enforce the rules.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use haft::{Context, ToolError, Value};
use rusqlite::{
    Connection, ErrorCode, OpenFlags,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    params_from_iter,
    types::{Value as SqlValue, ValueRef},
};

use super::{
    Query, Rows, Statement,
    idle::{Idle, version_of},
    rows::Cell,
};
use crate::Error;

/// Pragmas that only describe. Full-text tables use the last themselves.
const DESCRIBING_PRAGMAS: [&str; 7] = [
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "index_info",
    "foreign_key_list",
    "data_version",
];
const MAX_VALUE_BYTES: i32 = 16 << 20;
const MAX_ROW_BYTES: i32 = 128 << 20;
/// How many of SQLite's instructions run between looks at the cancellation signal.
const STEPS_BETWEEN_CHECKS: i32 = 1000;

fn open(path: &Path, writes: bool) -> rusqlite::Result<Connection> {
    let mode =
        if writes { OpenFlags::SQLITE_OPEN_READ_WRITE } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
    let connection = Connection::open_with_flags(path, mode)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, true)?;
    // This also stops `VACUUM INTO`, which writes a file even from a read-only connection.
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    connection.pragma_update(None, "query_only", !writes)?;
    Ok(connection)
}

fn authorise(context: AuthContext) -> Authorization {
    match context.action {
        AuthAction::Pragma { pragma_name, .. }
            if DESCRIBING_PRAGMAS.iter().any(|name| name.eq_ignore_ascii_case(pragma_name)) =>
        {
            Authorization::Allow
        }
        AuthAction::Pragma { .. }
        | AuthAction::Attach { .. }
        | AuthAction::Detach { .. }
        | AuthAction::Transaction { .. }
        | AuthAction::Unknown { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }
}

fn numbered(query: &Query) -> String {
    query.render(|index, _| format!("?{}", index + 1))
}

fn unusable(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
    move |error| Error::Invalid(format!("{}: {error}", path.display()))
}

/// Compiles a fixed query, so that its author hears of a slip before the model does. The file
/// itself may be made later.
pub fn check(path: &Path, query: &Query, writes: bool) -> Result<(), Error> {
    let Ok(connection) = open(path, false) else { return Ok(()) };
    match connection.prepare(&numbered(query)).map(|statement| statement.readonly()) {
        Ok(false) if !writes => {
            Err(Error::Invalid("this query writes, so its effect cannot be \"read\"".into()))
        }
        Err(
            error @ (rusqlite::Error::MultipleStatement | rusqlite::Error::SqlInputError { .. }),
        ) => Err(unusable(path)(error)),
        _ => Ok(()),
    }
}

pub fn tables(path: &Path) -> Result<String, Error> {
    let select = "select coalesce(group_concat(sql, char(10)), '') from sqlite_schema \
        where type in ('table', 'view') and name not like 'sqlite\\_%' escape '\\'";
    open(path, false)
        .and_then(|connection| connection.query_row(select, [], |row| row.get(0)))
        .map_err(unusable(path))
}

pub async fn execute(
    path: PathBuf,
    idle: Arc<Idle>,
    statement: Statement,
    mut rows: Rows,
    context: &Context,
) -> Result<Rows, ToolError> {
    let cancellation = context.cancellation().clone();
    let is_cancelled = move || cancellation.is_cancelled();
    let work = move || {
        let version = version_of(&path);
        let kept = if statement.writes { None } else { idle.take(version) };
        let mut connection = kept.map_or_else(|| open(&path, statement.writes), Ok)?;
        connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(is_cancelled.clone()))?;
        connection.execute_batch(if statement.writes { "begin immediate" } else { "begin" })?;
        connection.authorizer(Some(authorise))?;
        collect(&connection, &statement, &mut rows)?;
        connection.authorizer(None::<fn(AuthContext) -> Authorization>)?;
        rows.changed = statement.writes.then(|| connection.changes());
        // The deadline may have passed while this waited for another writer.
        connection.execute_batch(if is_cancelled() { "rollback" } else { "commit" })?;
        if !statement.writes {
            connection.progress_handler(0, None::<fn() -> bool>)?;
            idle.keep(version, connection);
        }
        Ok(rows)
    };
    let outcome: rusqlite::Result<_> = tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| ToolError::cut_short("The tool crashed."))?;
    outcome.map_err(|error| match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => ToolError::transient("The database is busy. Try again."),
        Some(ErrorCode::OperationInterrupted) => ToolError::new(()),
        Some(ErrorCode::AuthorizationForStatementDenied) => {
            ToolError::new("ATTACH, PRAGMA and transaction control are not allowed here.")
        }
        Some(ErrorCode::TooBig) => ToolError::new(format!(
            "The query failed, and changed nothing: a value may have {} MiB, and the columns of \
             a row share {} MiB equally. Select less.",
            MAX_VALUE_BYTES >> 20,
            MAX_ROW_BYTES >> 20
        )),
        _ => ToolError::new(format!("The query failed, and changed nothing: {error}")),
    })
}

fn collect(
    connection: &Connection,
    statement: &Statement,
    rows: &mut Rows,
) -> rusqlite::Result<()> {
    let mut prepared = connection.prepare(&numbered(&statement.query))?;
    rows.name_columns(prepared.column_names());
    let columns = prepared.column_count();
    let only_reads = prepared.readonly();
    // SQLite holds a whole row at once, and has a limit only for each value. For a write it also
    // bounds the row that is stored.
    let share = MAX_ROW_BYTES / if only_reads { columns.max(1) as i32 } else { 1 };
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, share.min(MAX_VALUE_BYTES))?;
    let mut cursor = prepared.query(params_from_iter(statement.values.iter().map(bound)))?;
    while !(rows.is_full && only_reads)
        && let Some(row) = cursor.next()?
    {
        rows.push((0..columns).map(|column| cell(row.get_ref(column).unwrap_or(ValueRef::Null))));
    }
    Ok(())
}

fn bound(value: &Value) -> SqlValue {
    match value {
        Value::Null => SqlValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) if let Some(integer) = number.as_i64() => integer.into(),
        Value::Number(number) if number.is_f64() => number.as_f64().into(),
        other => crate::template::as_text(other).into_owned().into(),
    }
}

fn cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => Cell::Json("null"),
        ValueRef::Integer(integer) => Cell::Number(integer.to_string().into()),
        ValueRef::Real(real) => Cell::Number(format!("{real:?}").into()),
        ValueRef::Text(bytes) => Cell::Text(String::from_utf8_lossy(bytes)),
        ValueRef::Blob(bytes) => Cell::Bytes(bytes),
    }
}
