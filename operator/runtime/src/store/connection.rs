//! The only place that tells the two engines apart.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_contract::config::RuntimeConfig;
use countersign_upstream::Secret;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, Connection as _, SqlSafeStr};
use tokio::sync::Mutex;
use url::Url;

use super::Error;

/// Append only. A migration only adds, so that the previous release still runs on its result.
const MIGRATIONS: [(&str, &str); 1] = [("state", include_str!("../../migrations/0001_state.sql"))];

/// Thousands of runtimes may share one server.
const POSTGRES_CONNECTIONS: u32 = 4;
const IDLE_TIME: Duration = Duration::from_secs(60);
/// The pool keeps trying a server that refuses connections for this long.
const ACQUIRE_TIME: Duration = Duration::from_secs(5);

enum Engine {
    Sqlite(PathBuf),
    Postgres { secret: Option<Secret>, name: String, key: String },
}

pub(super) struct Connection {
    engine: Engine,
    /// With the URL that it was opened for. A rotated password replaces both.
    open: Mutex<Option<(String, AnyPool)>>,
}

impl Connection {
    pub(super) fn new(config: &RuntimeConfig) -> Option<Self> {
        let postgres = config.serving.store.as_ref().and_then(|store| store.postgres.as_ref());
        let engine = match postgres.map(|postgres| &postgres.secret_ref) {
            Some(reference) => Engine::Postgres {
                secret: config.secrets.get(&reference.name).cloned().map(Secret::at),
                name: reference.name.clone(),
                key: reference.key.clone().unwrap_or_else(|| "url".to_owned()),
            },
            None => Engine::Sqlite(config.sqlite_file.clone()?),
        };
        Some(Self { engine, open: Mutex::default() })
    }

    pub(super) fn may_hold_rows(&self) -> bool {
        match &self.engine {
            Engine::Sqlite(file) => file.metadata().is_ok_and(|file| file.len() > 0),
            Engine::Postgres { .. } => true,
        }
    }

    pub(super) async fn pool(&self) -> Result<AnyPool, Error> {
        let url = self.engine.url()?;
        let mut open = self.open.lock().await;
        if let Some((_, pool)) = open.as_ref().filter(|(opened, _)| *opened == url) {
            return Ok(pool.clone());
        }
        let pool = self.engine.open(&url).await?;
        *open = Some((url, pool.clone()));
        Ok(pool)
    }
}

impl Engine {
    fn url(&self) -> Result<String, Error> {
        match self {
            Self::Sqlite(file) => {
                let file = std::path::absolute(file).map_err(Error::CreateFile)?;
                let url = Url::from_file_path(file).expect("the path is absolute");
                Ok(format!("sqlite://{}", url.path()))
            }
            Self::Postgres { secret, name, key } => secret
                .as_ref()
                .and_then(|secret| String::from_utf8(secret.get(key)?.into()).ok())
                .filter(|url| url.starts_with("postgres://") || url.starts_with("postgresql://"))
                .ok_or_else(|| Error::ReadUrl { secret: name.clone(), key: key.clone() }),
        }
    }

    async fn open(&self, url: &str) -> Result<AnyPool, Error> {
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new().idle_timeout(IDLE_TIME);
        let options = match self {
            Self::Sqlite(file) => {
                // SQLite's migrations take no lock, and two `serve` processes may share a file.
                let _lock = create_and_lock(file).await.map_err(Error::CreateFile)?;
                migrate(url, Some("PRAGMA journal_mode = WAL")).await?;
                options.max_connections(1).test_before_acquire(false)
            }
            Self::Postgres { .. } => {
                migrate(url, None).await?;
                options.max_connections(POSTGRES_CONNECTIONS).acquire_timeout(ACQUIRE_TIME)
            }
        };
        Ok(options.connect_lazy(url)?)
    }
}

/// The lock has a file of its own: closing any handle on a database drops SQLite's locks on it.
async fn create_and_lock(file: &Path) -> io::Result<File> {
    let file = file.to_owned();
    let private = |path: &Path| File::options().append(true).create(true).mode(0o600).open(path);
    tokio::task::spawn_blocking(move || {
        file.parent().map(fs::create_dir_all).transpose()?;
        let lock = private(&file.with_added_extension("lock"))?;
        lock.lock()?;
        if !file.exists() {
            private(&file)?;
        }
        Ok(lock)
    })
    .await?
}

/// On a connection of its own, since a failed migration leaves its advisory lock held.
async fn migrate(url: &str, first: Option<&'static str>) -> Result<(), Error> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.set_ignore_missing(true);
    let mut connection = AnyConnection::connect(url).await?;
    if let Some(statement) = first {
        sqlx::query(statement).execute(&mut connection).await?;
    }
    // `run` does the same, but its future is not `Send`.
    migrator.run_direct(None, &mut connection, false).await?;
    Ok(connection.close().await?)
}
