use anyhow::Result;
use countersign_controller::{Operator, Options};

use crate::output::start_logging;

pub(super) fn run(options: Options) -> Result<()> {
    start_logging();
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(async {
        let operator = Operator::connect(options).await?;
        Ok(operator.run().await?)
    })
}
