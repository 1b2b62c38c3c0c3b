//! State in SQL.
