CREATE TABLE IF NOT EXISTS migrations (
    version UInt32,
    applied_at DateTime('UTC') DEFAULT now()
) ENGINE = MergeTree
ORDER BY version
COMMENT 'The highest version is the format of this database'
