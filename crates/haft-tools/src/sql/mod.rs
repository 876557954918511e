//! SQL on SQLite and PostgreSQL.

mod idle;
mod postgres;
mod query;
mod rows;
mod sqlite;

use std::{fmt, path::PathBuf, sync::Arc};

use haft::{Context, Effect, Output, Tool, ToolError, Value, json, text::shorten};

use crate::Error;
use query::Query;
use rows::Rows;

const DEFAULT_MAX_ROWS: usize = 200;
/// How much of the tables' description the model is given, in characters.
const MAX_TABLES: usize = 12_000;

/// A database to query.
#[derive(Clone)]
pub enum Database {
    /// A SQLite file, which must exist.
    Sqlite(PathBuf),
    /// A `postgres://` URL.
    Postgres(String),
}

/// Makes tools that run SQL. Each call has a transaction of its own, and
/// returns `{"rows": [...]}` with exact numbers. The database itself enforces `read`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sql {
    database: Database,
    max_rows: usize,
    idle: Arc<idle::Idle>,
}

/// One call's work.
struct Statement {
    query: Arc<Query>,
    values: Vec<Value>,
    writes: bool,
    /// Whether the model wrote the SQL.
    untrusted: bool,
}

impl Sql {
    /// Tools for this database.
    pub fn new(database: Database) -> Self {
        Self { database, max_rows: DEFAULT_MAX_ROWS, idle: Arc::default() }
    }

    /// The most rows that a call returns. The default is 200.
    pub fn max_rows(self, max_rows: usize) -> Self {
        Self { max_rows, ..self }
    }

    /// A tool that runs one fixed statement. `:name` is bound to that argument, or to null if it
    /// is absent, and `{caller.id}` to the run's caller.
    pub fn query(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        effect: Effect,
        parameters: Value,
        sql: &str,
    ) -> Result<Tool, Error> {
        let query = Arc::new(Query::parse(sql, &parameters)?);
        if let Database::Sqlite(path) = &self.database {
            sqlite::check(path, &query, effect != Effect::Read)?;
        }
        let tool = Tool::new(name, description, effect, parameters, move |arguments, context| {
            let sql = self.clone();
            let query = query.clone();
            async move {
                let values = query.values(&arguments, context.caller())?;
                sql.execute(
                    Statement { query, values, writes: effect != Effect::Read, untrusted: false },
                    context,
                )
                .await
            }
        });
        Ok(tool.binding(sql))
    }

    /// A tool that runs the model's own SQL, one statement to a call. The database's tables are
    /// added to `description`. The effect must be `read` or `destructive`, and a PostgreSQL
    /// role must not reach the server's files, programs or other backends.
    pub async fn any_query(
        self,
        name: impl Into<String>,
        description: &str,
        effect: Effect,
    ) -> Result<Tool, Error> {
        if effect == Effect::Write {
            return Err(Error::Unsafe("the model's own SQL can drop a table, so its effect is \"read\" or \"destructive\"".into()));
        }
        let (dialect, tables) = match &self.database {
            Database::Sqlite(path) => ("SQLite", sqlite::tables(path)?),
            Database::Postgres(url) => (
                "PostgreSQL",
                postgres::tables(url)
                    .await
                    .map_err(|error| Error::Invalid(error.message().into()))?,
            ),
        };
        let kind = if effect == Effect::Read { "read-only " } else { "" };
        let description = format!(
            "{description}\n\nRuns one {kind}{dialect} statement. Returns up to {} rows as JSON, or an empty \
             list, so select only what you need and let SQL do any counting. The tables:\n{}",
            self.max_rows,
            shorten(&tables, MAX_TABLES),
        );
        let parameters = json!({"properties": {"query": {"type": "string", "description": "One SQL statement."}}, "required": ["query"]});
        let tool = Tool::new(
            name,
            description.trim_start(),
            effect,
            parameters,
            move |arguments, context| {
                let query =
                    Arc::new(Query::verbatim(arguments["query"].as_str().unwrap_or_default()));
                self.clone().execute(
                    Statement {
                        query,
                        values: Vec::new(),
                        writes: effect != Effect::Read,
                        untrusted: true,
                    },
                    context,
                )
            },
        );
        Ok(tool)
    }

    async fn execute(self, statement: Statement, context: Context) -> Result<Output, ToolError> {
        let rows = Rows::new(self.max_rows, &context);
        let rows = match self.database {
            Database::Sqlite(path) => {
                sqlite::execute(path, self.idle, statement, rows, &context).await?
            }
            Database::Postgres(url) => postgres::execute(&url, &statement, rows, &context).await?,
        };
        Ok(if context.cancellation().is_cancelled() { Output::default() } else { rows.finish() })
    }
}

impl Database {
    /// A PostgreSQL URL, or else the path of a SQLite file.
    pub fn parse(text: &str) -> Self {
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Self::Postgres(text.into()),
            _ => Self::Sqlite(text.into()),
        }
    }
}

// A URL may hold a password.
impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.fmt(f),
            Self::Postgres(_) => f.write_str("PostgreSQL"),
        }
    }
}
