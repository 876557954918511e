//! Reads a run's records.

use haft::{
    Run, Secrets,
    run::{Entry, FORMAT_VERSION, InvalidRun},
};
use sqlx::{AnyConnection, Executor, Row, query};

use crate::{Error, codec::SecretCodec};

pub struct Read {
    pub entries: Vec<Entry>,
    pub codec: SecretCodec,
    /// The labels of the secrets that stay masked.
    pub masked: Vec<String>,
}

/// `from` is how many records the reader has already.
pub async fn read(
    connection: &mut AnyConnection,
    id: &str,
    from: usize,
    secrets: Secrets,
) -> Result<Read, Error> {
    let header = connection
        .fetch_optional(query("select format, nonce from haft_runs where id = $1").bind(id))
        .await?;
    let header = header.ok_or_else(|| Error::NotFound(id.into()))?;
    readable(header.try_get(0)?)?;
    let codec = SecretCodec { secrets, nonce: header.try_get(1)? };

    let select = query(
        "select position, entries, format from haft_entries where run = $1 and position >= $2 order by position",
    );
    let mut entries = Vec::new();
    let mut masked = Vec::new();
    for row in connection.fetch_all(select.bind(id).bind(from as i64)).await? {
        let index = from + entries.len();
        if row.try_get::<i64, _>(0)? != index as i64 {
            return Err(InvalidRun::Damaged { index, reason: "it is missing" }.into());
        }
        entries.extend(codec.decode(readable(row.try_get(2)?)?, row.try_get(1)?, &mut masked)?);
    }
    Ok(Read { entries, codec, masked })
}

/// A run may have been begun by one release and continued by a later, so each row has a format.
fn readable(format: i64) -> Result<u32, InvalidRun> {
    match u32::try_from(format).unwrap_or(u32::MAX) {
        format @ ..=FORMAT_VERSION => Ok(format),
        format => Err(InvalidRun::TooNew(format)),
    }
}

/// Whether the database has all of this copy. Its crash may have lost the last records.
pub async fn is_stored(connection: &mut AnyConnection, copy: &Run) -> Result<bool, Error> {
    let select = query(
        "select at from haft_entries where run = $1 and position < $2 order by position desc limit 1",
    );
    let row =
        connection.fetch_optional(select.bind(copy.id()).bind(copy.entries().len() as i64)).await?;
    let stored: Option<i64> = row.map(|row| row.try_get(0)).transpose()?;
    Ok(stored == copy.entries().last().map(|entry| entry.at.cast_signed()))
}
