//! Makes the tools that talk to a service: `sql`, `http` and `email`. Each is bound to its
//! settings as they are written, so without secrets.

use haft::{Effect, Tool, Value, json};
use haft_tools::{Database, Email, Http, Sql, template};
use toml::Spanned;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Loader,
    environment::shown,
    fault::{At, Fault},
    format,
    tool::Declaration,
};

impl Loader {
    pub async fn sql(
        &mut self,
        declaration: &Declaration<'_>,
        written: &Spanned<format::Sql>,
    ) -> Result<Tool, Fault> {
        let format::Sql { database: place, query, max_rows } = written.get_ref();
        let mut sql = Sql::new(match Database::parse(&self.expand(place)?) {
            Database::Sqlite(path) => Database::Sqlite(self.folder.join(path)),
            database => database,
        });
        if let Some(rows) = max_rows {
            sql = sql.max_rows(rows.get() as usize);
        }
        let tool = match query {
            Some(query) => {
                let (name, description, effect, parameters) = declaration.own()?;
                sql.query(name, description, effect, parameters, &self.expand(query)?).at(query)?
            }
            None => {
                let (name, description) = declaration.ready()?;
                sql.any_query(name, description, declaration.effect()?).await.at(place)?
            }
        };
        Ok(tool.binding(format!(
            "{} on {}",
            query.as_ref().map_or("any query", |query| query.get_ref()),
            address(place)
        )))
    }

    pub fn http(
        &mut self,
        declaration: &Declaration,
        written: &Spanned<format::Http>,
    ) -> Result<Tool, Fault> {
        let format::Http { method, url, query, headers, body } = written.get_ref();
        let method = method.as_deref().unwrap_or("GET");
        let mut http = Http::new(method, self.expand_template(url)?);
        let mut details = Vec::new();
        for (name, value) in query {
            let value = self.expand_json(value.get_ref()).at(value)?;
            let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
            self.environment.note_field(declaration.name.get_ref(), name, &value);
            http = http.query(name, value);
        }
        for (name, value) in headers {
            let expanded = self.expand_template(value)?;
            self.environment.note_field(declaration.name.get_ref(), name, &expanded);
            http = http.header(name, expanded);
            details.push(json!([name, value.get_ref()]));
        }
        if let Some(body) = body {
            http = http.body(self.expand_json(body.get_ref()).at(body)?);
        }
        details.extend(query.iter().map(|(name, value)| json!([name, value.get_ref()])));
        details.extend(body.iter().map(|body| body.get_ref().clone()));
        let binding = format!(
            "{method} {} with {:016x}",
            address(url),
            xxh3_64(json!(details).to_string().as_bytes())
        );
        let (name, description, effect, parameters) = declaration.own()?;
        Ok(http.into_tool(name, description, effect, parameters).at(written)?.binding(binding))
    }

    pub fn email(
        &mut self,
        declaration: &Declaration,
        written: &Spanned<format::Email>,
    ) -> Result<Tool, Fault> {
        if declaration.effect.is_some_and(|effect| effect != Effect::Destructive) {
            return Err(Fault::new(
                "an email cannot be taken back, so its effect is always \"destructive\"",
                declaration.name,
            ));
        }
        let format::Email { server, from, allow } = written.get_ref();
        let email = Email::new(self.expand(server)?, self.expand(from)?);
        let email = allow
            .iter()
            .try_fold(email, |email, glob| shown(glob).map(|glob| email.allow(glob)))?;
        let (name, description) = declaration.ready()?;
        Ok(email.into_tool(name, description).at(written)?.binding(format!(
            "from {} through {}",
            from.get_ref(),
            address(server)
        )))
    }

    fn expand_json(&mut self, value: &Value) -> Result<Value, String> {
        match value {
            Value::String(text) => {
                self.environment.expand_with(text, template::escape).map(Value::from)
            }
            Value::Array(items) => items.iter().map(|item| self.expand_json(item)).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| Ok((key.clone(), self.expand_json(field)?)))
                .collect(),
            other => Ok(other.clone()),
        }
    }
}

/// An address without what may be a password or a key written out in it.
fn address(written: &format::Text) -> String {
    let (place, query) = written.get_ref().split_once('?').unwrap_or((written.get_ref(), ""));
    let query = if query.is_empty() {
        String::new()
    } else {
        format!("?{:016x}", xxh3_64(query.as_bytes()))
    };
    haft::http::without_credentials(place) + &query
}
