//! The web pages: `console`, `review` and `portal-link`.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use countersign_console::portal::{self, Invitation};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::output::{Output, note, print, say, start_logging};
use crate::workspace::{Connection, Patience, Place};

const BROWSER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args, Debug)]
pub(super) struct Console {
    /// Where to serve; a loopback address, unless --in-cluster
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
    /// Serve everybody from a pod; each visitor signs in with their own Kubernetes token
    #[arg(long)]
    in_cluster: bool,
}

#[derive(clap::Args, Debug)]
pub(super) struct Review {
    /// The Installation's name
    customer: String,
    /// How to print the review
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: ReviewFormat,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default)]
enum ReviewFormat {
    #[default]
    Markdown,
    Html,
}

#[derive(clap::Args, Debug)]
pub(super) struct PortalLink {
    /// The Installation's name
    customer: String,
    /// Who gets the link; a consent through it is recorded in this name
    #[arg(long, value_name = "NAME")]
    to: String,
    /// How long the link lasts [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    expires: Option<Duration>,
    /// Where customers reach the portal [default: the Product's status.portalUrl]
    #[arg(long)]
    url: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Console {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        start_logging();
        let listener = TcpListener::bind(&self.listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", self.listen))?;
        let console = if self.in_cluster {
            countersign_console::Console::shared(listener, kube::Config::incluster()?)?
        } else {
            let config = connection.config().await?;
            let namespace = config.default_namespace.clone();
            countersign_console::Console::local(listener, config, &namespace).await?
        };
        let mut terminate = signal(SignalKind::terminate())?;
        say!("{}", console.url());
        if !self.no_open && !self.in_cluster {
            let mut browser = tokio::process::Command::new(BROWSER);
            // With no browser, the printed URL is enough.
            let _ = browser.arg(console.url()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        }
        tokio::select! {
            stopped = console.serve() => Ok(stopped?),
            _ = terminate.recv() => Ok(()),
        }
    }
}

impl Review {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let view = self.place.open(connection).await?.load().await?;
        let review = countersign_console::Review::of(&view.state, &view.outcome, &self.customer)?;
        print(&match self.output {
            ReviewFormat::Markdown => review.markdown(),
            ReviewFormat::Html => review.html(),
        });
        Ok(())
    }
}

impl PortalLink {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let cluster = connection.open(Patience::default()).await?;
        let invitation = Invitation {
            recipient: self.to,
            lifetime: self.expires.unwrap_or(portal::DEFAULT_LIFETIME),
            portal_url: self.url,
        };
        let link = portal::invite(&cluster.client, &cluster.namespace, &self.customer, &invitation)
            .await?;
        self.output.print(&link, || {
            say!("{}", link.url);
            note!("For {}, until {:.0}", link.recipient, link.expires);
        })
    }
}
