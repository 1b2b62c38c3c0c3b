CREATE TABLE sign_in_records (
    id TEXT PRIMARY KEY,
    -- Empty for a record that belongs to no customer.
    installation TEXT NOT NULL,
    -- The id of a key, a dot, and the record encrypted under that key.
    sealed TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE INDEX sign_in_records_by_installation ON sign_in_records (installation);
