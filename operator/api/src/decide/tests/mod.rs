mod approvals;
mod history;
mod installations;
mod model;
mod packages;
mod sign_in;
mod world;
