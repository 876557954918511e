//! The tables, and the steps that bring any earlier version of them up to date.

use std::time::Duration;

use sqlx::{AnyConnection, AnyPool, Connection, Executor, Row};

use crate::{Error, Location, lock::Lock};

/// The schema's version is the number of these that have run. Only ever add to the end.
const MIGRATIONS: [&str; 3] = [
    "
    create table haft_runs (
        id text primary key,
        started_at bigint not null,
        format bigint not null,
        nonce text not null,
        setup text not null,
        summary text not null
    );
    create index haft_runs_by_time on haft_runs (started_at);
    create table haft_entries (
        run text not null references haft_runs (id) on delete cascade,
        position bigint not null,
        at bigint not null,
        entries text not null,
        primary key (run, position)
    );
",
    "
    create table haft_writes (count bigint not null);
    insert into haft_writes values (0);
",
    "alter table haft_entries add column format bigint not null default 1;",
];

pub async fn migrate(pool: &AnyPool, location: &Location) -> Result<(), Error> {
    let mut connection = pool.acquire().await?;
    if version(&mut connection).await.is_ok_and(|version| version == MIGRATIONS.len()) {
        return Ok(());
    }
    // Closing this connection releases the lock.
    let mut connection = connection.detach();
    let _lock = loop {
        match Lock::take("schema", location, &mut connection).await? {
            Some(lock) => break lock,
            None => tokio::time::sleep(Duration::from_millis(5)).await,
        }
    };
    if let Location::File(_) = location {
        connection.execute("pragma journal_mode = wal").await?;
    }
    connection
        .execute("create table if not exists haft_schema (version bigint primary key)")
        .await?;
    let done = version(&mut connection).await?;
    for (migration, version) in MIGRATIONS.into_iter().zip(1i64..).skip(done) {
        let mut transaction = connection.begin().await?;
        transaction.execute(sqlx::raw_sql(migration)).await?;
        transaction
            .execute(sqlx::query("insert into haft_schema values ($1)").bind(version))
            .await?;
        transaction.commit().await?;
    }
    Ok(connection.close().await?)
}

async fn version(connection: &mut AnyConnection) -> Result<usize, Error> {
    let row = connection.fetch_one("select coalesce(max(version), 0) from haft_schema").await?;
    let version: i64 = row.try_get(0)?;
    usize::try_from(version)
        .ok()
        .filter(|v| *v <= MIGRATIONS.len())
        .ok_or(Error::SchemaTooNew(version))
}
