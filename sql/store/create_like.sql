-- ClickHouse takes no parameter after AS, so this name, which is one of ours, is put in as text.
CREATE TABLE {copy:Identifier} AS $table
