CREATE TABLE {copy:Identifier} AS {table:Identifier}
