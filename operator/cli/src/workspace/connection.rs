//! Finding the cluster, by kubectl's rules.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use countersign_api::resources::Product;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::cluster::{Cluster, WaitFlags};
use super::directory::{Directory, is_dns_label};

/// An API server gives up on a request after a minute, so one that is silent for longer is gone.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Connection {
    /// The product's namespace [default: the context's]
    #[arg(short, long, global = true, value_parser = namespace)]
    pub(crate) namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Act as this user, if you may impersonate them
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// And as a member of this group
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
}

impl Connection {
    pub(crate) async fn open(&self, wait: WaitFlags) -> Result<Cluster> {
        let mut config = self.config().await?;
        config.read_timeout = Some(LONGEST_SILENCE);
        config.reset_reader_on_write = true;
        Cluster::connect(config, wait)
    }

    /// Gives a directory the revocations of the namespace that `-n` names, if it names one.
    pub(crate) async fn inform(&self, directory: &mut Directory) -> Result<()> {
        if self.namespace.is_none() {
            return Ok(());
        }
        let cluster = self.open(WaitFlags::default()).await?;
        // A namespace that the directory has yet to be applied to has revoked nothing.
        if cluster.list::<Product>(None).await?.is_empty() {
            return Ok(());
        }
        directory.add_revocations_of(&cluster.load().await?).await
    }

    /// With `--namespace` as its default namespace.
    pub(crate) async fn config(&self) -> Result<Config> {
        let mut config = self.find().await.map_err(|cause| {
            anyhow!(
                "cannot find a cluster ({cause}); set KUBECONFIG or --context, or work on a \
                 directory with --dir"
            )
        })?;
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        if let Some(user) = &self.as_user {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(config)
    }

    /// Not `Config::infer`, which turns to a pod's own account when a kubeconfig is merely broken.
    async fn find(&self) -> Result<Config> {
        let mut kubeconfig = Kubeconfig::default();
        for file in self.files() {
            kubeconfig = kubeconfig.merge(read(&file)?)?;
        }
        if kubeconfig.contexts.is_empty() && self.context.is_none() && self.kubeconfig.is_none() {
            return Config::incluster().ok().context("no kubeconfig has a context");
        }
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?)
    }

    /// A file in `KUBECONFIG` need not exist.
    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        let mut files = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).collect(),
            None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        };
        files.retain(|file| file.exists());
        files
    }
}

/// It goes into the path of each request, and an unset shell variable must not pass for the default.
fn namespace(name: &str) -> Result<String> {
    ensure!(is_dns_label(name), "a namespace's name is lower-case letters, digits and dashes");
    Ok(name.to_owned())
}

fn read(file: &Path) -> Result<Kubeconfig> {
    Kubeconfig::read_from(file).map_err(|error| match error {
        KubeconfigError::ReadConfig(cause, _) => anyhow!("{}: {cause}", file.display()),
        // The parser would quote the lines around the fault, and they may hold a credential.
        _ => {
            anyhow!("{} is not a valid kubeconfig; `kubectl config view` says why", file.display())
        }
    })
}
