use anyhow::Result;

use crate::output::print;
use crate::workspace::{Connection, WorkspaceFlags};

#[derive(clap::Args, Debug)]
pub(super) struct Review {
    /// The Installation's name
    customer: String,
    /// How to print the review
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default)]
enum Format {
    #[default]
    #[value(alias = "md")]
    Markdown,
    Html,
}

impl Review {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let loaded = self.workspace.open(connection).await?.load().await?;
        let review =
            countersign_console::Review::of(&loaded.state, &loaded.outcome, &self.customer)?;
        print(&match self.output {
            Format::Markdown => review.markdown(),
            Format::Html => review.html(),
        });
        Ok(())
    }
}
