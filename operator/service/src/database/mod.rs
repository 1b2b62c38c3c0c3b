//! A pool for SQLite or PostgreSQL. This is the only place that tells the two engines apart.

mod tls;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_contract::config::SecretKeyRef;
use countersign_upstream::Secret;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, Connection as _, SqlSafeStr};
use tokio::sync::Mutex;
use url::Url;

/// A version, a name and the SQL of each.
pub type Migrations = &'static [(i64, &'static str, &'static str)];

/// Thousands of runtimes may share one server.
const POSTGRES_CONNECTIONS: u32 = 4;
const IDLE_TIME: Duration = Duration::from_secs(60);
/// The pool keeps trying a server that refuses connections for this long.
const ACQUIRE_TIME: Duration = Duration::from_secs(5);
/// The server would otherwise keep a dead replica's locks, and its waiters, for hours.
const SESSION_LIMITS: &str =
    "SELECT set_config('idle_in_transaction_session_timeout', '10s', false),
                                     set_config('lock_timeout', '10s', false)";
const PING_TIME: Duration = Duration::from_secs(2);
const CA_KEY: &str = "ca.crt";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the key {key:?} of the Secret {secret:?} must hold a postgres:// URL")]
    ReadUrl { secret: String, key: String },
    #[error("the store's file could not be created: {0}")]
    CreateFile(#[source] std::io::Error),
    #[error("the store's tables could not be created or upgraded: {0}")]
    Migrate(#[from] sqlx::migrate::MigrateError),
    #[error("the store did not take a query: {0}")]
    Connect(#[from] sqlx::Error),
}

enum Engine {
    Sqlite(PathBuf),
    Postgres(Postgres),
}

/// The Secret that says how to reach the server.
struct Postgres {
    secret: Option<Secret>,
    /// Where it is mounted, unless one file stands for it.
    directory: Option<PathBuf>,
    name: String,
    key: String,
}

/// It connects, and migrates, when it is first asked for its pool.
pub struct Database {
    engine: Engine,
    migrations: Migrations,
    /// With the URL that it was opened for. A rotated password replaces both.
    open: Mutex<Option<(String, AnyPool)>>,
}

impl Database {
    pub fn sqlite(file: PathBuf, migrations: Migrations) -> Self {
        Self { engine: Engine::Sqlite(file), migrations, open: Mutex::default() }
    }

    /// `mounts` says where each Secret is.
    pub fn postgres(
        reference: &SecretKeyRef,
        mounts: &BTreeMap<String, PathBuf>,
        migrations: Migrations,
    ) -> Self {
        let path = mounts.get(&reference.name).cloned();
        let engine = Engine::Postgres(Postgres {
            secret: path.clone().map(Secret::at),
            directory: path.filter(|path| path.is_dir()),
            name: reference.name.clone(),
            key: reference.key.clone().unwrap_or_else(|| "url".to_owned()),
        });
        Self { engine, migrations, open: Mutex::default() }
    }

    pub fn may_hold_rows(&self) -> bool {
        match &self.engine {
            Engine::Sqlite(file) => file.metadata().is_ok_and(|file| file.len() > 0),
            Engine::Postgres(_) => true,
        }
    }

    pub async fn pool(&self) -> Result<AnyPool, Error> {
        let url = self.engine.url()?;
        let mut open = self.open.lock().await;
        if let Some((_, pool)) = open.as_ref().filter(|(opened, _)| *opened == url) {
            return Ok(pool.clone());
        }
        let pool = self.engine.open(&url, self.migrations).await?;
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
            Self::Postgres(postgres) => postgres.url(),
        }
    }

    async fn open(&self, url: &str, migrations: Migrations) -> Result<AnyPool, Error> {
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new().idle_timeout(IDLE_TIME);
        let options = match self {
            Self::Sqlite(file) => {
                // SQLite's migrations take no lock, and two `serve` processes may share a file.
                let _lock = create_and_lock(file).await.map_err(Error::CreateFile)?;
                migrate(url, migrations, Some("PRAGMA journal_mode = WAL")).await?;
                options.max_connections(1).test_before_acquire(false)
            }
            Self::Postgres(_) => {
                migrate(url, migrations, None).await?;
                options
                    .max_connections(POSTGRES_CONNECTIONS)
                    .acquire_timeout(ACQUIRE_TIME)
                    .after_connect(|connection, _| Box::pin(limit_session(connection)))
                    .after_release(|connection, _| Box::pin(check_released(connection)))
            }
        };
        Ok(options.connect_lazy(url)?)
    }
}

impl Postgres {
    fn url(&self) -> Result<String, Error> {
        let value = |key| self.secret.as_ref()?.get(key);
        let url = value(&self.key)
            .and_then(|bytes| Url::parse(str::from_utf8(&bytes).ok()?).ok())
            .filter(|url| matches!(url.scheme(), "postgres" | "postgresql"))
            .ok_or_else(|| Error::ReadUrl { secret: self.name.clone(), key: self.key.clone() })?;
        let directory = self.directory.as_ref().filter(|_| value(CA_KEY).is_some());
        Ok(tls::secured(url, directory.map(|path| path.join(CA_KEY)).as_deref()).into())
    }
}

async fn limit_session(connection: &mut AnyConnection) -> sqlx::Result<()> {
    sqlx::query(SESSION_LIMITS).execute(connection).await.map(drop)
}

/// The pool's own check has no time limit, so after a failover it would wait on the old server
/// with every connection that it may open.
async fn check_released(connection: &mut AnyConnection) -> sqlx::Result<bool> {
    let ping = tokio::time::timeout(PING_TIME, connection.ping()).await;
    ping.map_err(io::Error::from)??;
    // One large result would otherwise stay resident.
    connection.shrink_buffers();
    Ok(true)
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
async fn migrate(
    url: &str,
    migrations: Migrations,
    first: Option<&'static str>,
) -> Result<(), Error> {
    let migrations = migrations.iter().map(|&(version, name, sql)| {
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
