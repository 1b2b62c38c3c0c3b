mod approvals;
mod installations;
mod model;
mod packages;
mod world;
